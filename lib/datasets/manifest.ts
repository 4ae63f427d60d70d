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
