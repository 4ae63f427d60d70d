import type { EventType } from "../../../schemas/index.ts";
import { anyOf, identifier, type Sql, sql } from "../../clickhouse/sql.ts";
import type { Db } from "../../clickhouse/store.ts";
import { whereSql } from "../../events/where-sql.ts";
import { findLinked } from "../../store/hashes.ts";
import { inHours } from "../../store/read-view.ts";
import { type AggregateSource, fieldsOf, idOf, isAttribute, type Source } from "../definition.ts";
import { originOf, withoutPrefix } from "../inheritance.ts";

// An outcome takes from its impression whatever a feature needs and it lacks. What a feature needs of a field is a term:
// a part of a key, a value, or whether a condition holds. Terms are computed on the impressions before they are joined to
// their outcomes, so that the join carries small results and never an impression's whole `properties`.

export interface Term {
  field: string;
  /** Over the columns of an event of this type. `field` comes without its prefix. */
  read(type: EventType, field: string): Sql;
  /** The result where there is no such field. */
  absent: "" | boolean;
}

/** Gives a term's result for an event, over the columns that `enrich` has given it. */
export type ReadTerm = (term: Term) => Sql;

export const onImpression = ({ field, read }: Term): Sql => read("impression", withoutPrefix(field));
const inheritedColumn = (term: Term): Sql => identifier(`inherited_${idOf([onImpression(term).text])}`);

/** Over an impression: the results of some terms, each once. */
export function termColumns(terms: Term[], nameOf: (term: Term) => Sql, read: ReadTerm): Sql[] {
  // The cast drops `LowCardinality`, which a table cannot have for a condition.
  const columns = terms.map(
    (term) => sql`CAST(${read(term)}, ${term.absent === "" ? "String" : "Bool"}) AS ${nameOf(term)}`,
  );
  return [...new Map(columns.map((column) => [column.text, column])).values()];
}

/** Over an impression: the columns that it hands to its outcomes. */
export function inheritedColumns(terms: Term[]): Sql[] {
  const inherited = terms.filter(({ field }) => originOf("outcome", field) !== "own");
  return termColumns(inherited, inheritedColumn, onImpression);
}

/** Holds for the outcomes that name some impressions. Undefined if there is none. */
export async function outcomesNaming(db: Db, ids: Sql): Promise<Sql | undefined> {
  const { hours } = await findLinked(db, "outcome", ids);
  return hours.length ? sql`${inHours(hours)} AND impression_id IN (${ids})` : undefined;
}

/** Over an event as stored: it names an impression, and takes this field from it. */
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

/** Whether some of its events may need their impression. */
export const mayInherit = (source: Source): boolean => !isAttribute(source) && inheritableFields(source).length > 0;

/** Over an event as stored: it has to wait for its impression. */
export const needsImpression = (source: Source): Sql =>
  isAttribute(source) ? sql`false` : anyOf(inheritableFields(source).map((field) => inherits(source.from, field)));
