import { identifier, type Relation, relation, type Sql, sql } from "../../clickhouse/sql.ts";
import { columnsOf, loadsOf } from "../../store/loads.ts";
import type { AttributeSource } from "../definition.ts";
import type { Reader } from "./reader.ts";

// A load writes only the values that changed, and confirms the rest: a value that an earlier load wrote counts as if
// the load in force had written it again. Its age therefore runs from that load, and a posted event replaces it only if
// it is newer than that load. A rollback restores an earlier load's time, so posted events newer than that count again.
// lib/features/online/entry.ts has the same rule for online reads.

/** A table of the load that is in force from each `load_at`, or undefined if the attribute has never been loaded. */
export async function stageConfirmations(
  { db, view }: Reader,
  source: AttributeSource,
  stage: string,
  knownAt: Sql,
): Promise<Relation | undefined> {
  const loads = loadsOf(view, columnsOf(source));
  if ((await db.rows(sql`SELECT 1 FROM ${loads} LIMIT 1`)).length === 0) return undefined;
  return db.stage(
    `${stage}_loads`,
    sql`
      SELECT true AS load_confirms, load_at, latest.1 AS load_known_at, latest.2 AS load_as_of
      FROM (SELECT ${knownAt} + 1 AS load_at, max((known_at, as_of)) OVER (ORDER BY load_at) AS latest FROM ${loads})`,
  );
}

/**
 * Chooses between an attribute's loaded and posted values. `rows` has the columns of a lookup named `loaded` and, with
 * `hasPosted`, of one named `posted`. They are replaced by those of the winning value, under `name`.
 */
export function withConfirmedValue(
  rows: Relation,
  hasPosted: boolean,
  loads: Relation,
  moment: Sql,
  name: string,
): Relation {
  const isConfirmed = sql`load_at > 0`;
  const loaded = {
    json: sql`loaded_json`,
    dated: sql`if(${isConfirmed}, load_as_of, loaded_dated)`,
    arrived: sql`if(${isConfirmed}, load_known_at, loaded_arrived)`,
  };
  const isReplaced = sql`(posted_dated, posted_arrived) >=
    if(loaded_arrived <= load_known_at, (load_as_of, load_known_at), (loaded_dated, loaded_arrived))`;
  const column = (part: keyof typeof loaded): Sql => {
    const value = hasPosted ? sql`if(${isReplaced}, ${identifier(`posted_${part}`)}, ${loaded[part]})` : loaded[part];
    return sql`${value} AS ${identifier(`${name}_${part}`)}`;
  };
  return relation`
    SELECT * EXCEPT ('^(load|loaded|posted)_(json|dated|arrived|is_confirmed|confirms|at|known_at|as_of)$'),
      ${column("json")}, ${column("dated")}, ${column("arrived")}
    FROM ${rows} ASOF LEFT JOIN ${loads} ON loaded_is_confirmed = load_confirms AND ${moment} >= load_at`;
}
