import type { ExclusionEntry } from "../../schemas/types/config.ts";
import type { Column } from "../config/columns.ts";
import type { Definition } from "../config/dataset.ts";

/** Why an impression is not an example. It is counted under the first reason that holds. */
export const LEFT_OUT = {
  no_consent: "without consent",
  where: "outside the dataset's where",
  excluded: "excluded",
  not_visible: "not visible",
  expired: "past retention, or in need of events that are",
  immature: "still waiting for their window and grace",
  log_cut_short:
    "from an imported log that ends before their window does (import it again with --ends-at if it runs later, or --complete if it is whole)",
  sampled: "negatives dropped by keep_negatives",
} as const;

export type LeftOutReason = keyof typeof LEFT_OUT;
export type Counts = Record<string, number>;

export interface ManifestAlert {
  id: string;
  rule: string;
  summary: string;
  from: string;
  /** Null if it was still firing. */
  to: string | null;
  /** The dataset's `exclude` keeps its impressions out. */
  excluded: boolean;
}

export interface Alteration {
  by: "erasure" | "retention";
  /** When rows were last removed. `rows_removed` is the total of all times. */
  at: string;
  rows_removed: number;
  /** The id of the last erasure. */
  erasure?: string;
}

export interface Manifest {
  dataset: string;
  version: number;
  revision: number;
  owner: string;
  as_of: string;
  /** The last batch of events that it sees. */
  position: number;
  built_at: string;
  rows: number;
  positives: Counts;
  left_out: Record<LeftOutReason, number>;
  /** Examples of the revision before whose label has changed. */
  labels_changed: Counts;
  /** Examples in which a feature is null because its value had another type. */
  mistyped_values: Counts;
  /** The first and last `shown_at`. */
  span: { from: string; to: string } | null;
  next_matures_at: string | null;
  empty_because: string | null;
  /** A warning for a clock that is in doubt, each label without a positive, and each feature that is null or 0 in every row. */
  warnings: string[];
  outcome_match_rate: number | null;
  prediction_match_rate: number | null;
  /** Alerts over its span. */
  alerts: ManifestAlert[];
  /** Hours of impressions that this build worked on, and that it took from the revision before. */
  hours: { computed: number; shared: number };
  /** Why it could take no hour from the revision before. */
  rebuilt_because: string | null;
  checksum: string;
  /** What has removed rows since it was built. The counts, the span and the checksum are of those that are left. */
  altered: Alteration[];
  /** When the revision was removed, which happens if it was never pulled and has been superseded or corrected. */
  expired_at: string | null;
  definition_hash: string;
  definition: Definition;
  exclude: ExclusionEntry[];
  columns: Column[];
}
