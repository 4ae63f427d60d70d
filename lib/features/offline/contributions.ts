import type { EventType } from "../../../schemas/index.ts";
import {
  allOf,
  anyOf,
  identifier,
  list,
  type Relation,
  type Sql,
  sql,
  subquery,
  unionAll,
} from "../../clickhouse/sql.ts";
import { findField } from "../../events/fields.ts";
import { passes, testsOf } from "../../events/where.ts";
import { fieldText, jsonMember, numberOf, typedValue, whereSql } from "../../events/where-sql.ts";
import { KNOWN_AT } from "../../store/event-columns.ts";
import { IS_SNAPSHOT_WRITE } from "../../store/loads.ts";
import { IS_RETAINED } from "../../store/read-view.ts";
import { FAR_FUTURE } from "../../time/instant.ts";
import {
  type AggregateSource,
  type AttributeSource,
  fieldOf,
  idOf,
  isAttribute,
  type KeyPart,
  type Source,
} from "../definition.ts";
import { findAggregateField, originOf } from "../inheritance.ts";
import { shortKeySql, shortValueSql } from "../long-text.ts";
import { REGISTER_BITS, type Span, spanOf } from "../span.ts";
import { inherits, mayInherit, needsImpression, type ReadTerm, type Term, termReader } from "./inherited.ts";
import { isPredicted, mayTakeFromPrediction, readsPredictions, withPredicted } from "./predicted.ts";

// A contribution is what one event gives to a feature: a key, a value as JSON text, and the moment from which both are
// known. Datasets and the online store both start from these expressions, which is why they agree. Unless a comment
// says "stored events", an expression reads the columns of events that have been through `enrich`.

/** Sums are fixed-point integers scaled by this, so that their order does not matter and they subtract exactly. */
export const FIXED_POINT_SCALE = 2 ** 64;
/** Larger numbers are skipped, because a fixed-point sum of them could overflow. */
const MAX_NUMBER = 1e20;

export const eventTypeOf = (source: Source): EventType => (isAttribute(source) ? "attribute" : source.from);
export const groupingsOf = (source: Source): AttributeSource[] =>
  isAttribute(source) ? [] : source.by.filter(isAttribute);
export const groupingName = (attribute: AttributeSource): string => `group_${idOf(attribute)}`;

/** A field as a part of a key. Only a member of `properties` or the like can be too long for one. */
export function keyText(type: EventType, field: string): Sql {
  // An attribute event has no field `item_id`, but `enrich` fills in that column for an item's attributes.
  if (field === "item_id") return sql`item_id`;
  return findField(type, field)?.kind === "json" ? shortKeySql(fieldText(type, field)) : fieldText(type, field);
}

export const keyTerm = (part: KeyPart): Term => ({ field: fieldOf(part), read: keyText, absent: "" });

const conditionTerms = ({ where }: AggregateSource): Term[] =>
  Object.entries(where).map(([field, condition]) => ({
    field,
    read: (type, name) => whereSql(type, { [name]: condition }),
    absent: testsOf(condition).every((test) => passes(undefined, test)),
  }));

const valueTerms = (source: AggregateSource): Term[] =>
  source.of === null ? [] : [{ field: source.of, read: (type, name) => jsonOf(source, type, name), absent: "" }];

/** Whether an aggregate's keys or values can be free-form text, which can make a slice too large for memory. */
export const holdsFreeText = (source: AggregateSource): boolean =>
  [...source.by.map(fieldOf), ...(source.as === "text" ? [source.of ?? ""] : [])].some(
    (field) => findAggregateField(source.from, field)?.kind === "json",
  );

/** Every term that a source reads from an event: its key parts, its value and its conditions. */
export const termsOf = (source: Source): Term[] =>
  isAttribute(source) ? [] : [...source.by.map(keyTerm), ...valueTerms(source), ...conditionTerms(source)];

/** A condition on stored events: what an event must meet besides the source's own `where`. */
const isEligible = ({ from, since }: AggregateSource): Sql =>
  allOf([
    sql`consent`,
    ...(since ? [sql`event_time >= ${since}`] : []),
    // Retained attribute events are already in the expired aggregate state, and a snapshot's rows are counted through
    // `snapshotRows`. Either would count twice here.
    ...(from === "attribute" ? [sql`NOT ${IS_RETAINED} AND NOT ${IS_SNAPSHOT_WRITE}`] : []),
  ]);

/** A condition on stored events that rules out those which cannot contribute, whatever `enrich` adds to them. */
export function mayContribute(source: Source): Sql {
  if (isAttribute(source)) return sql`entity = ${source.entity}`;
  const own = termReader(source.from, false);
  const mayPass = (term: Term): Sql => {
    if (originOf(source.from, term.field) !== "own") return anyOf([own(term), inherits(source.from, term.field)]);
    return isPredicted(term.field) ? anyOf([own(term), mayTakeFromPrediction(term.field)]) : own(term);
  };
  return allOf([isEligible(source), ...conditionTerms(source).map(mayPass)]);
}

/**
 * Joins key parts into one key, which is empty if any part is. Each part is prefixed by its length, to be unambiguous.
 */
export function joinKey(parts: Sql[]): Sql {
  if (parts.length === 1) return sql`${list(parts)}`;
  const sized = parts.map((part) => sql`toString(length(${part})), ':', ${part}`);
  return sql`if(${allOf(parts.map((part) => sql`${part} != ''`))}, concat(${list(sized)}), '')`;
}

/** An attribute's value as a part of a key. */
export const groupOf = (json: Sql): Sql => shortKeySql(sql`ifNull(${typedValue(json, "text")}, '')`);

/** A condition on attribute events: this one sets the grouping attribute itself, and so counts under the new value. */
export const setsGroupingAttribute = ({ entity, attribute }: AttributeSource): Sql =>
  sql`(entity = ${entity} AND ${jsonMember(sql`values`, [attribute])} != '')`;

function partOf({ from }: AggregateSource, part: KeyPart, read: ReadTerm): Sql {
  if (!isAttribute(part)) return read(keyTerm(part));
  const known = identifier(`${groupingName(part)}_json`);
  if (from !== "attribute") return groupOf(known);
  return groupOf(sql`if(${setsGroupingAttribute(part)}, ${jsonMember(sql`values`, [part.attribute])}, ${known})`);
}

/** HyperLogLog's register and rank, as `register:rank`. */
function sketchOf(text: Sql): Sql {
  const hash = sql`sipHash64(${text})`;
  const rest = sql`bitOr(bitShiftRight(${hash}, ${REGISTER_BITS}), bitShiftLeft(toUInt64(1), 40))`;
  return sql`concat(toString(${hash} % ${2 ** REGISTER_BITS}), ':', toString(bitCount(bitXor(${rest}, toUInt64(${rest} - 1)))))`;
}

export const numberJson = (number: Sql): Sql =>
  sql`ifNull(if(abs(${number}) <= ${MAX_NUMBER}, toString(${number}), ''), '')`;

function jsonOf({ aggregate, as }: AggregateSource, type: EventType, field: string): Sql {
  if (as === "number") return numberJson(numberOf(type, field));
  const text = fieldText(type, field);
  const given = (json: Sql): Sql => sql`if(${text} = '', '', ${json})`;
  if (aggregate === "count") return given(sql`'1'`);
  if (aggregate === "approximate_distinct") return given(sketchOf(text));
  return given(sql`toJSONString(${aggregate === "distinct" ? keyText(type, field) : shortValueSql(text)})`);
}

export interface Contribution {
  /** Empty if the event gives nothing. */
  key: Sql;
  json: Sql;
  knownAt: Sql;
  batch: Sql;
  /** It is an outcome whose impression has not come. */
  isWaiting: Sql;
  /**
   * The negative contribution that cancels this one, for an event that counted until a late prediction ruled it out.
   */
  retraction?: Contribution;
}

/** `isSelfContained` says that the events need no impression or prediction, and so have not been joined to any. */
export function contributionOf(source: Source, isSelfContained = false): Contribution {
  if (isAttribute(source)) {
    const json = jsonMember(sql`values`, [source.attribute]);
    return {
      key: sql`if(${mayContribute(source)} AND ${json} != '', key, '')`,
      json,
      knownAt: KNOWN_AT,
      batch: sql`batch`,
      isWaiting: sql`false`,
    };
  }
  const mayWait = mayInherit(source) && !isSelfContained;
  const read = termReader(source.from, mayWait);
  const isWaiting = mayWait ? sql`(${needsImpression(source)} AND impression_known_at = 0)` : sql`false`;
  const given = (readTerm: ReadTerm): { key: Sql; json: Sql } => {
    const [json = sql`'1'`] = valueTerms(source).map(readTerm);
    const counts = sql`${isEligible(source)} AND ${allOf(conditionTerms(source).map(readTerm))} AND NOT ${isWaiting} AND ${json} != ''`;
    return { key: sql`if(${counts}, ${joinKey(source.by.map((part) => partOf(source, part, readTerm)))}, '')`, json };
  };
  const later = (own: Sql, impressions: Sql): Sql =>
    mayWait ? sql`if(${needsImpression(source)}, greatest(${own}, ${impressions}), ${own})` : own;
  const asSent = {
    ...given(read),
    knownAt: later(KNOWN_AT, sql`impression_known_at`),
    batch: later(sql`batch`, sql`impression_batch`),
    isWaiting,
  };
  return isSelfContained || !readsPredictions(source)
    ? asSent
    : withPrediction(source, asSent, given(withPredicted(read)));
}

/**
 * A prediction only fills gaps, so it never changes the key or the value of an event that counts as it was sent. It can
 * make an event count, or rule one out that passed a condition such as `not` for lack of the field.
 */
function withPrediction(source: AggregateSource, asSent: Contribution, joined: { key: Sql; json: Sql }): Contribution {
  const cameLater = sql`prediction_known_at > ${asSent.knownAt}`;
  const countsAsSent = sql`(${asSent.key} != '' AND (${cameLater} OR ${joined.key} != ''))`;
  const knownAt = sql`greatest(${asSent.knownAt}, prediction_known_at)`;
  const batch = sql`greatest(${asSent.batch}, prediction_batch)`;
  const mayRuleOut = conditionTerms(source).some(({ field, absent }) => isPredicted(field) && absent);
  const retraction = {
    key: sql`if(${cameLater} AND ${joined.key} = '', ${asSent.key}, '')`,
    json: sql`toString(-toFloat64OrZero(${asSent.json}))`,
    ...{ knownAt, batch, isWaiting: sql`false` },
  };
  return {
    key: sql`if(${countsAsSent}, ${asSent.key}, ${joined.key})`,
    json: joined.json,
    knownAt: sql`if(${countsAsSent}, ${asSent.knownAt}, ${knownAt})`,
    batch: sql`if(${countsAsSent}, ${asSent.batch}, ${batch})`,
    isWaiting: asSent.isWaiting,
    ...(mayRuleOut && isSummed(source) && { retraction }),
  };
}

/** An event's contribution and its retraction, if there can be one, each with the number of events that it adds. */
export function signedContributions(source: Source, isSelfContained = false): (Contribution & { n: number })[] {
  const { retraction, ...contribution } = contributionOf(source, isSelfContained);
  return [{ ...contribution, n: 1 }, ...(retraction ? [{ ...retraction, n: -1 }] : [])];
}

export const floorTo = (time: Sql, unit: number): Sql => sql`(intDiv(${time}, ${unit}) * ${unit})`;

/** `expiryOf`, in SQL. */
export function expiry({ step, length, decayEpoch }: Span, time: Sql = sql`event_time`): Sql {
  const limits = [
    step && sql`${floorTo(time, step)} + ${step + length}`,
    decayEpoch && sql`${floorTo(time, decayEpoch)} + ${2 * decayEpoch}`,
  ];
  return sql`toInt64(least(${list([FAR_FUTURE, ...limits.flatMap((limit) => limit || [])])}))`;
}

export const isSummed = (source: Source): boolean =>
  !isAttribute(source) && ["count", "sum", "avg"].includes(source.aggregate);

/**
 * Decayed amounts are stored as they would weigh at the start of their epoch. This is the factor that scales to that.
 */
export function decayScale({ decayEpoch, halfLife }: Span, time: Sql = sql`event_time`): Sql {
  return decayEpoch && halfLife ? sql`exp2(${time} % ${decayEpoch} / ${halfLife})` : sql`1`;
}

/** A row's fixed-point amount in a sum, from its columns `json` and `event_time`. */
export const amountOf = (source: Source): Sql =>
  isSummed(source)
    ? sql`toInt256(toFloat64OrZero(json) * ${decayScale(spanOf(source))} * ${FIXED_POINT_SCALE})`
    : sql`toInt256(0)`;

/** The contributions of enriched events, with `ROW_COLUMNS`, `known_at`, `batch` and `is_waiting`. */
export function contributionRows(source: Source, enriched: Relation, more: Sql[] = []): Relation {
  const parts = signedContributions(source).map(({ key, json, knownAt, batch, isWaiting, n }) => {
    const columns = [sql`${knownAt} AS known_at`, sql`${batch} AS batch`, sql`${isWaiting} AS is_waiting`, ...more];
    return sql`
      SELECT *, toInt64(${n}) AS n, ${amountOf(source)} AS amount
      FROM (SELECT ${key} AS key, event_time, received_at, id, ${json} AS json, ${list(columns)} FROM ${enriched})`;
  });
  return subquery(unionAll(parts));
}
