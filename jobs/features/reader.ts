import type { Db } from "../../lib/clickhouse/store.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import { isPurgedSince, type Snapshot } from "../../lib/store/snapshot.ts";
import { formatDay } from "../../lib/time/instant.ts";

/** What features are computed from. */
export interface Reader {
  db: Db;
  snapshot: Snapshot;
  sliceRows: number;
  /** The UTC day on which its rows are stored. */
  today: string;
  /** Later batches are read event by event, and never through a baseline. */
  baselinesUpTo?: number;
  /** Whether events have been removed since the snapshot. Only the first node knows. */
  isPurged(): Promise<boolean>;
}

export const openReader = (db: Db, snapshot: Snapshot, now: number): Reader => ({
  db,
  snapshot,
  sliceRows: SLICE_ROWS,
  today: formatDay(now),
  isPurged: () => isPurgedSince(db, snapshot),
});
