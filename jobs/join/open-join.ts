import { sql, unionAll } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Dataset } from "../../lib/config/dataset.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { mostLinkLookups } from "../../lib/store/hashes.ts";
import { eventsOf, type Snapshot, type TimedSnapshot } from "../../lib/store/snapshot.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import { openReader } from "../features/reader.ts";
import type { Join } from "./context.ts";
import { readLogPeriods } from "./log-ends.ts";
import { longestWindow } from "./windows.ts";

async function latestEventTime(db: Db, snapshot: Snapshot): Promise<number> {
  const perType = EVENT_TYPES.map(
    (type) => sql`(SELECT event_time FROM ${eventsOf(snapshot, type)} ORDER BY hour DESC, event_time DESC LIMIT 1)`,
  );
  return (await db.one<{ time: number }>(sql`SELECT max(event_time) AS time FROM (${unionAll(perType)})`)).time;
}

/** A version that has been built keeps its stored definition, whose order the columns follow. */
export async function openJoin(
  db: Db,
  snapshot: TimedSnapshot,
  dataset: Dataset,
  latest: Revision | undefined,
  now: number,
): Promise<Join> {
  const { definition } = latest?.manifest ?? dataset;
  const cutoffs = {
    asOf: snapshot.asOf,
    horizon: await latestEventTime(db, snapshot),
    logs: await readLogPeriods(db, snapshot, longestWindow(definition)),
    sessionMax: dataset.sessionMax,
    exclude: dataset.exclude,
    expiry: snapshot.expiry,
  };
  return { ...openReader(db, snapshot, now), definition, cutoffs, mostLookups: await mostLinkLookups(db) };
}
