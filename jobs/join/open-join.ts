import type { Db } from "../../lib/clickhouse/store.ts";
import type { Dataset } from "../../lib/config/dataset.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { openReader } from "../../lib/features/offline/open-reader.ts";
import { maxLinkLookups } from "../../lib/store/lookups.ts";
import type { TimedReadView } from "../../lib/store/read-view.ts";
import type { JoinContext } from "./context.ts";
import { readLogPeriods } from "./log-ends.ts";
import { longestWindow } from "./windows.ts";

/** A version that has been built keeps its stored definition, whose order the columns follow. */
export async function openJoin(
  db: Db,
  view: TimedReadView,
  dataset: Dataset,
  latest: Revision | undefined,
  now: number,
): Promise<JoinContext> {
  const { definition } = latest?.manifest ?? dataset;
  const cutoffs = {
    asOf: view.asOf,
    logs: await readLogPeriods(db, view, longestWindow(definition), definition),
    sessionMax: dataset.sessionMax,
    exclude: dataset.exclude,
    expiry: view.expiry,
  };
  return { ...openReader(db, view, now), definition, cutoffs, maxLookups: await maxLinkLookups(db) };
}
