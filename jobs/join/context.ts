import type { Definition } from "../../lib/config/dataset.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import type { Expiry } from "../../lib/store/read-view.ts";
import type { ExclusionEntry } from "../../schemas/types/config.ts";
import type { LogPeriod } from "./log-ends.ts";

/** What decides a build's examples, apart from the definition and the events. */
export interface Cutoffs {
  asOf: number;
  /** The periods that imported logs cover. */
  logs: LogPeriod[];
  sessionMax: number;
  exclude: ExclusionEntry[];
  expiry?: Expiry;
}

/** What every step of one build works with. */
export interface JoinContext extends Reader {
  definition: Definition;
  cutoffs: Cutoffs;
  /** With more ids than this, the table `links` is scanned instead of searched. */
  maxLookups: number;
}
