import type { Db } from "../../lib/clickhouse/store.ts";
import type { Dataset } from "../../lib/config/dataset.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { mostLinkLookups } from "../../lib/store/hashes.ts";
import type { TimedSnapshot } from "../../lib/store/snapshot.ts";
import { openReader } from "../features/reader.ts";
import type { Join } from "./context.ts";
import { readLogPeriods } from "./log-ends.ts";
import { longestWindow } from "./windows.ts";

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
    logs: await readLogPeriods(db, snapshot, longestWindow(definition), definition),
    sessionMax: dataset.sessionMax,
    exclude: dataset.exclude,
    expiry: snapshot.expiry,
  };
  return { ...openReader(db, snapshot, now), definition, cutoffs, mostLookups: await mostLinkLookups(db) };
}
