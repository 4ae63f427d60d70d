import { allOf, anyOf, identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { fieldText, jsonMember, numberOf, typedValue, whereSql } from "../../lib/events/where-sql.ts";
import {
  type AggregateSource,
  type AttributeSource,
  fieldOf,
  idOf,
  isAttribute,
  type KeyPart,
  type Source,
} from "../../lib/features/definition.ts";
import { REGISTER_BITS, type Span, spanOf } from "../../lib/features/span.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { IS_CARRIED } from "../../lib/store/snapshot.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import type { EventType } from "../../schemas/index.ts";

// What one event gives to a feature: a key, a value as JSON text, and the moment from which that is known. Datasets and
// the online store both start from these expressions, over the columns of an event that has been through `enrich`.

/** Sums are kept as integers of this many parts in one, so that they depend on no order and subtract exactly. */
export const ONE = 2 ** 64;
/** Beyond it those integers could overflow. */
const LARGEST = 1e20;
const LENT_FIELDS = ["user_id", "item_id"] as const;

export const eventTypeOf = (source: Source): EventType => (isAttribute(source) ? "attribute" : source.from);
export const groupingsOf = (source: Source): AttributeSource[] =>
  isAttribute(source) ? [] : source.by.filter(isAttribute);
export const groupingName = (attribute: AttributeSource): string => `group_${idOf(attribute)}`;

/** The fields that it needs, and that an outcome may take from its impression. */
function borrowedBy(source: Source): string[] {
  if (isAttribute(source) || source.from !== "outcome") return [];
  const needed = [...source.by.map(fieldOf), source.of, ...Object.keys(source.where)];
  return LENT_FIELDS.filter((field) => needed.includes(field));
}

export const borrows = (source: Source): boolean => borrowedBy(source).length > 0;

/** Over an event as stored: it has to wait for its impression. */
export const lacks = (source: Source): Sql =>
  sql`(impression_id != '' AND ${anyOf(borrowedBy(source).map((field) => sql`${identifier(field)} = ''`))})`;

const waits = (source: Source): Sql => anyOf(borrowedBy(source).map((field) => identifier(`borrows_${field}`)));

/** Over an event as stored: what it must meet, as far as that can be told before it is enriched. */
export function mayContribute(source: Source): Sql {
  if (isAttribute(source)) return sql`entity = ${source.entity}`;
  const own = Object.entries(source.where).filter(([field]) => !borrowedBy(source).includes(field));
  const isRecent = source.since ? sql` AND event_time >= ${source.since}` : sql``;
  // What an attribute event gave before it expired is in the remains.
  const isCounted = source.from === "attribute" ? sql` AND NOT ${IS_CARRIED}` : sql``;
  return sql`(consent AND ${whereSql(source.from, Object.fromEntries(own))}${isRecent}${isCounted})`;
}

/** Empty if any part is. Several parts are told apart by their lengths. */
export function joinKey(parts: Sql[]): Sql {
  if (parts.length === 1) return sql`${list(parts)}`;
  const sized = parts.map((part) => sql`toString(length(${part})), ':', ${part}`);
  return sql`if(${allOf(parts.map((part) => sql`${part} != ''`))}, concat(${list(sized)}), '')`;
}

export const textOf = (json: Sql): Sql => sql`ifNull(${typedValue(json, "text")}, '')`;

function partOf({ from }: AggregateSource, part: KeyPart): Sql {
  if (!isAttribute(part)) return part === "item_id" ? sql`item_id` : fieldText(from, part);
  const known = identifier(`${groupingName(part)}_json`);
  if (from !== "attribute") return textOf(known);
  // An event that states the attribute itself belongs to the group that it states.
  const own = jsonMember(sql`values`, [part.attribute]);
  return textOf(sql`if(entity = ${part.entity} AND ${own} != '', ${own}, ${known})`);
}

/** HyperLogLog's register and rank, as `register:rank`. */
function sketchOf(text: Sql): Sql {
  const hash = sql`sipHash64(${text})`;
  const rest = sql`bitOr(bitShiftRight(${hash}, ${REGISTER_BITS}), bitShiftLeft(toUInt64(1), 40))`;
  return sql`concat(toString(${hash} % ${2 ** REGISTER_BITS}), ':', toString(bitCount(bitXor(${rest}, toUInt64(${rest} - 1)))))`;
}

export const numberJson = (number: Sql): Sql =>
  sql`ifNull(if(abs(${number}) <= ${LARGEST}, toString(${number}), ''), '')`;

function jsonOf({ from, aggregate, of, as }: AggregateSource): Sql {
  if (of === null) return sql`'1'`;
  if (as === "number") return numberJson(numberOf(from, of));
  const text = fieldText(from, of);
  const json =
    aggregate === "count"
      ? sql`'1'`
      : aggregate === "approximate_distinct"
        ? sketchOf(text)
        : sql`toJSONString(${text})`;
  return sql`if(${text} = '', '', ${json})`;
}

export interface Contribution {
  /** Empty if the event gives nothing. */
  key: Sql;
  json: Sql;
  knownAt: Sql;
  batch: Sql;
  /** It is an outcome whose impression has not come. */
  isWaiting: Sql;
}

/** `isWhole` says that the event lacks nothing, and has not been through the join with its impression. */
export function contributionOf(source: Source, isWhole = false): Contribution {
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
  const json = jsonOf(source);
  const mayWait = borrows(source) && !isWhole;
  const isWaiting = mayWait ? sql`(${waits(source)} AND lent_at = 0)` : sql`false`;
  const counts = sql`consent AND ${whereSql(source.from, source.where)} AND NOT ${isWaiting} AND ${json} != ''`;
  const later = (own: Sql, lent: Sql): Sql =>
    mayWait ? sql`if(${waits(source)}, greatest(${own}, ${lent}), ${own})` : own;
  return {
    key: sql`if(${counts}, ${joinKey(source.by.map((part) => partOf(source, part)))}, '')`,
    json,
    knownAt: later(KNOWN_AT, sql`lent_at`),
    batch: later(sql`batch`, sql`lent_batch`),
    isWaiting,
  };
}

export const floorTo = (time: Sql, unit: number): Sql => sql`(intDiv(${time}, ${unit}) * ${unit})`;

/** `expiryOf`, in SQL. */
export function expiry({ step, length, era }: Span, time: Sql = sql`event_time`): Sql {
  const limits = [
    step && sql`${floorTo(time, step)} + ${step + length}`,
    era && sql`${floorTo(time, era)} + ${2 * era}`,
  ];
  return sql`toInt64(least(${list([FAR_FUTURE, ...limits.flatMap((limit) => limit || [])])}))`;
}

export const isSummed = (source: Source): boolean =>
  !isAttribute(source) && ["count", "sum", "avg"].includes(source.aggregate);

/** With decay, an amount is as it would weigh at the start of its era. This gives how much more that is. */
export function growth({ era, halfLife }: Span, time: Sql = sql`event_time`): Sql {
  return era && halfLife ? sql`exp2(${time} % ${era} / ${halfLife})` : sql`1`;
}

/** Over `json` and `event_time`. */
export const amountOf = (source: Source): Sql =>
  isSummed(source) ? sql`toInt256(toFloat64OrZero(json) * ${growth(spanOf(source))} * ${ONE})` : sql`toInt256(0)`;
