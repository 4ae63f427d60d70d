import { type Relation, relation, type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Vector } from "../../lib/features/managed-sources.ts";
import { contentOf, LOAD_ID_PREFIXES, type Load, rowsOf } from "../../lib/store/loads.ts";
import type { ReadView } from "../../lib/store/read-view.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { clearedValues, stageOnDisk } from "./switch.ts";

// A run confirms that every vector whose inputs have not changed is still fresh. If a vector's inputs have changed and
// it was not computed again, it is rewritten with the id prefix `held`, so that later runs do not confirm it and it
// goes stale.

export interface Computed {
  view: ReadView;
  vector: Vector;
  kind: Load["kind"];
  /** When the inputs were read. */
  moment: number;
  /** Tables of `key` and `hash` for the entities at that moment, and of `key` and `values` for the new vectors. */
  entities: Relation;
  rows: Relation;
  previous?: Load;
  changesModel: boolean;
}

export interface VectorCounts {
  keys: number;
  changed: number;
  removed: number;
  renewed: number;
  /** How many entities would lose their vector, because the model changes and they got no new one. */
  left: number;
  oldest: number;
}

/** Extends a load to include the vectors that new entities have got since. */
export const untilNow = (load: Load): Load => ({ ...load, known_at: FAR_FUTURE });

/**
 * The `as_of` of a run's load. Partial runs go on during a rebuild and may have confirmed a later time, which the
 * rebuild keeps unless it changes the model.
 */
export const asOfAfter = ({ kind, moment, previous, changesModel }: Computed): number =>
  kind === "new" || changesModel ? moment : Math.max(moment, previous?.as_of ?? 0);

export async function writeVectors(db: Db, computed: Computed, writes: Relation): Promise<VectorCounts> {
  const { view, vector, kind, moment, entities, rows, previous, changesModel } = computed;
  const isOvertaken = asOfAfter(computed) > moment;
  const sides = [
    sql`SELECT key, 'entity' AS side, hash, '' AS row_id, toInt64(0) AS at FROM ${entities}`,
    sql`SELECT key, 'computed', '', '', 0 FROM ${rows}`,
  ];
  if (previous && kind !== "new")
    sides.push(
      sql`SELECT key, 'old', kept, row_id, written_at FROM ${contentOf(view, untilNow(previous), sql`inputs_ref`, sql`true`)}`,
    );
  const verdicts = await stageOnDisk(
    db,
    "verdicts",
    sql`
      SELECT key, old_id, exists, had, if(is_computed, new_hash, old_hash) AS hash,
        ${kind !== "new"} AND (NOT ${isOvertaken} OR new_hash = old_hash AND startsWith(old_id, ${LOAD_ID_PREFIXES.confirmed})) AS is_current,
        multiIf(
          had AND written_at > ${moment} AND NOT ${changesModel}, 'kept', is_computed, 'changed', NOT had, 'none',
          NOT exists OR ${changesModel}, 'removed',
          ${isOvertaken} OR (new_hash = old_hash) = startsWith(old_id, ${LOAD_ID_PREFIXES.confirmed}), 'kept',
          new_hash = old_hash, 'renewed', 'held') AS verdict,
        greatest(written_at, multiIf(verdict = 'kept', 0, verdict = 'held', ${previous?.as_of ?? 0}, ${moment})) AS dated
      FROM (
        SELECT key, max(side = 'entity') AS exists, max(side = 'computed') AS is_computed, max(side = 'old') AS had,
          maxIf(hash, side = 'entity') AS new_hash, maxIf(hash, side = 'old') AS old_hash, max(row_id) AS old_id, max(at) AS written_at
        FROM (${unionAll(sides)}) GROUP BY key)`,
  );
  const write = (values: Sql | string, idPrefix: Sql | string, from: Relation): Promise<void> =>
    db.run(
      sql`INSERT INTO ${writes} (key, values, id_prefix, event_time, inputs_ref) SELECT key, ${values}, ${idPrefix}, dated, hash FROM ${from}`,
    );
  const those = (...kinds: string[]): Relation => relation`SELECT * FROM ${verdicts} WHERE has(${kinds}, verdict)`;
  await write(
    sql`values`,
    sql`if(is_current, ${LOAD_ID_PREFIXES.confirmed}, ${LOAD_ID_PREFIXES.held})`,
    relation`SELECT * FROM ${rows} JOIN ${those("changed")} USING key`,
  );
  if (previous && kind !== "new") {
    await write(clearedValues(vector), LOAD_ID_PREFIXES.removed, those("removed"));
    const old = await stageOnDisk(
      db,
      "old",
      sql`
        SELECT key, values FROM ${rowsOf(view, untilNow(previous))}
        WHERE id GLOBAL IN (SELECT old_id FROM ${those("held", "renewed")})`,
    );
    await write(
      sql`values`,
      sql`if(verdict = 'held', ${LOAD_ID_PREFIXES.held}, ${LOAD_ID_PREFIXES.confirmed})`,
      relation`SELECT * FROM ${old} JOIN ${those("held", "renewed")} USING key`,
    );
  }
  return db.one(sql`
    SELECT countIf(verdict NOT IN ('none', 'removed')) AS keys, countIf(verdict = 'changed') AS changed, countIf(verdict = 'removed') AS removed,
      countIf(verdict IN ('renewed', 'held')) AS renewed, countIf(verdict = 'removed' AND exists) AS left,
      least(${moment}, ifNull(minOrNullIf(dated, verdict NOT IN ('none', 'removed')), ${moment})) AS oldest
    FROM ${verdicts}`);
}
