import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { CONTENT_HASH, ID_HIGH } from "../../lib/store/hashes.ts";
import { IMPORT_BUCKETS } from "../../lib/store/inbox.ts";
import { committed, currentView } from "../../lib/store/read-view.ts";

/** For one type of event: the share that have the id of another event, in this import or in the store, but other fields. */
export interface Conflicts {
  type: string;
  share: number;
}

const SAMPLED_EVENTS = 20_000;

/** Measures the `events` waiting in `source` of the inbox. A large import is sampled by bucket, so that all copies of an id are sampled together. */
export async function measureConflicts(db: Db, source: string, events: number): Promise<Conflicts[]> {
  const sample = await db.stage(
    "sampled",
    sql`
      SELECT toString(type) AS kind, ${ID_HIGH} AS id_high, ${CONTENT_HASH} AS content FROM inbox
      WHERE source = ${source} AND bucket < ${Math.ceil((IMPORT_BUCKETS * SAMPLED_EVENTS) / events)} AND type != 'rejected'`,
  );
  return db.rows(sql`
    SELECT kind AS type, sum(new_versions - if(was_stored, 0, 1)) / sum(arrivals) AS share
    FROM (
      SELECT max(kind) AS kind, sum(arrivals) AS arrivals, max(is_stored) AS was_stored, countIf(NOT is_stored) AS new_versions
      FROM (
        SELECT id_high, max(kind) AS kind, countIf(NOT stored) AS arrivals, max(stored) AS is_stored
        FROM (
          SELECT kind, id_high, content, false AS stored FROM ${sample}
          UNION ALL
          SELECT '', id_high, content, true FROM deliveries
          PREWHERE id_high IN (SELECT id_high FROM ${sample}) WHERE ${committed(await currentView(db))})
        GROUP BY id_high, content)
      GROUP BY id_high)
    GROUP BY kind ORDER BY kind`);
}
