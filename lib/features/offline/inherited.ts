import type { EventType } from "../../../schemas/index.ts";
import { anyOf, identifier, type Sql, sql } from "../../clickhouse/sql.ts";
import type { Db } from "../../clickhouse/store.ts";
import { whereSql } from "../../events/where-sql.ts";
import { findLinked } from "../../store/lookups.ts";
import { inHours } from "../../store/read-view.ts";
import { type AggregateSource, fieldsOf, idOf, isAttribute, type Source } from "../definition.ts";
import { originOf, withoutPrefix } from "../inheritance.ts";

// An outcome inherits from its impression any field that a feature needs and the outcome does not have. What a feature
// needs of a field is a term: a part of a key, a value, or whether a condition holds. Terms are computed on the
// impressions before they are joined to their outcomes, so that the join carries small results and never an
// impression's whole `properties`.

export interface Term {
  field: string;
  /** The term's expression on an event of this type. `field` comes without the prefix `impression.`. */
  read(type: EventType, field: string): Sql;
  /** The result where there is no such field. */
  absent: "" | boolean;
}

/** Gives a term's expression on an enriched event. */
export type ReadTerm = (term: Term) => Sql;

export const onImpression = ({ field, read }: Term): Sql => read("impression", withoutPrefix(field));
const inheritedColumn = (term: Term): Sql => identifier(`inherited_${idOf([onImpression(term).text])}`);

/** Columns with the results of some terms on an impression, each distinct one once. */
export function termColumns(terms: Term[], nameOf: (term: Term) => Sql, read: ReadTerm): Sql[] {
  // The cast drops `LowCardinality`, which the engine does not allow on a table's Bool column.
  const columns = terms.map(
    (term) => sql`CAST(${read(term)}, ${term.absent === "" ? "String" : "Bool"}) AS ${nameOf(term)}`,
  );
  return [...new Map(columns.map((column) => [column.text, column])).values()];
}

/** The columns that an impression passes on to its outcomes. */
export function inheritedColumns(terms: Term[]): Sql[] {
  const inherited = terms.filter(({ field }) => originOf("outcome", field) !== "own");
  return termColumns(inherited, inheritedColumn, onImpression);
}

/** A condition for the outcomes that name one of these impression ids. Undefined if no outcome does. */
export async function outcomesNaming(db: Db, ids: Sql): Promise<Sql | undefined> {
  const { hours } = await findLinked(db, "outcome", ids);
  return hours.length ? sql`${inHours(hours)} AND impression_id IN (${ids})` : undefined;
}

/** A condition on stored events: this one names an impression, and inherits this field from it. */
export function inherits(from: EventType, field: string): Sql {
  const origin = originOf(from, field);
  if (origin === "own") return sql`false`;
  const isMissing = origin === "impression" || whereSql(from, { [field]: { exists: false } });
  return sql`(impression_id != '' AND ${isMissing})`;
}

/** Without `isJoined`, the events have not been joined to impressions, and none of them inherits anything. */
export const termReader =
  (from: EventType, isJoined: boolean): ReadTerm =>
  (term) => {
    const origin = originOf(from, term.field);
    const own = origin === "impression" ? sql`${term.absent}` : term.read(from, withoutPrefix(term.field));
    return origin === "own" || !isJoined
      ? own
      : sql`if(${inherits(from, term.field)}, ${inheritedColumn(term)}, ${own})`;
  };

const inheritableFields = (source: AggregateSource): string[] =>
  fieldsOf(source).filter((field) => originOf(source.from, field) !== "own");

/** Whether some of a source's events may need a field from their impression. */
export const mayInherit = (source: Source): boolean => !isAttribute(source) && inheritableFields(source).length > 0;

/** A condition on stored events: this one cannot contribute to the source until its impression has come. */
export const needsImpression = (source: Source): Sql =>
  isAttribute(source) ? sql`false` : anyOf(inheritableFields(source).map((field) => inherits(source.from, field)));
