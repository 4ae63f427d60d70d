import { anyOf, identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { SAMPLE_SUFFIX } from "../../lib/datasets/examples.ts";
import { IS_REVISION } from "../../lib/datasets/revisions.ts";
import { hasAnyTombstone, isSubjectOf, type Persons, subjectHash } from "../../lib/erasure/subjects.ts";
import { isAttribute, type Source, withSubstitutes } from "../../lib/features/definition.ts";
import { withoutPrefix } from "../../lib/features/inheritance.ts";
import type { Rewrite } from "../../lib/store/remove.ts";
import type { Manifest } from "../../schemas/types/api.ts";

// A feature such as an item's last viewers puts one person's id into other people's examples. Those examples stay, and
// lose the id.

/** What a source's values are, if they are the ids of users or of sessions. */
export function kindOfIds(source: Source): "user" | "session" | undefined {
  if (isAttribute(source) || !["list", "last"].includes(source.aggregate)) return undefined;
  return (["user", "session"] as const).find((kind) => withoutPrefix(source.of ?? "") === `${kind}_id`);
}

export interface Mentions extends Rewrite {
  /** An array of the subject hashes of all the users and sessions that an example's features name. */
  marks: Sql;
}

/** A manifest that describes the columns of a table of examples, or of its long-term sample. */
async function manifestOf(db: Db, table: string): Promise<Manifest | undefined> {
  const [manifest] = await db.column<string>(sql`
    SELECT JSONExtractRaw(value, 'manifest') FROM ledger
    WHERE ${IS_REVISION} AND ${table} IN (JSONExtractString(value, 'table'), concat(JSONExtractString(value, 'table'), ${SAMPLE_SUFFIX}))
    ORDER BY number DESC LIMIT 1`);
  return manifest ? JSON.parse(manifest) : undefined;
}

/** How to take the persons' ids out of a table of examples. Nothing if none of its features holds ids. */
export async function findMentions(db: Db, table: string, persons: Persons): Promise<Mentions | undefined> {
  const manifest = await manifestOf(db, table);
  const marks: Sql[] = [];
  const values: Rewrite["values"] = {};
  for (const { name, type } of manifest?.columns ?? []) {
    const feature = Object.entries(manifest?.definition.features ?? {}).find(([known]) => known === name)?.[1];
    const kinds = feature ? withSubstitutes(feature).flatMap(({ source }) => kindOfIds(source) ?? []) : [];
    if (kinds.length === 0 || !type.startsWith("text")) continue;
    const column = identifier(name);
    const ids = type === "text" ? sql`[ifNull(${column}, '')]` : column;
    const isErased = (id: Sql): Sql => anyOf(kinds.map((kind) => isSubjectOf(subjectHash(kind, id), persons)));
    marks.push(...kinds.map((kind) => sql`arrayMap(one_id -> ${subjectHash(kind, sql`one_id`)}, ${ids})`));
    values[name] =
      type === "text"
        ? sql`if(${isErased(sql`ifNull(${column}, '')`)}, NULL, ${column})`
        : sql`arrayFilter(one_id -> NOT ${isErased(sql`one_id`)}, ${column})`;
  }
  if (marks.length === 0) return undefined;
  const all = sql`arrayConcat(${list(marks)})`;
  return { marks: all, where: hasAnyTombstone(all, persons), values };
}
