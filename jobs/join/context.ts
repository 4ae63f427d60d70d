import type { Db } from "../../lib/clickhouse/store.ts";
import type { Definition } from "../../lib/config/dataset.ts";
import type { Snapshot } from "../../lib/store/snapshot.ts";
import type { ExclusionEntry } from "../../schemas/types/config.ts";

/** What decides which impressions may become examples, apart from the definition. */
export interface Cutoffs {
  asOf: number;
  /** The latest event time in the store. */
  horizon: number;
  exclude: ExclusionEntry[];
}

/** What every step of one build works with. */
export interface Join {
  db: Db;
  snapshot: Snapshot;
  definition: Definition;
  cutoffs: Cutoffs;
  sliceRows: number;
  /** The UTC day on which its rows are stored. */
  today: string;
}
