import type { Definition } from "../../lib/config/dataset.ts";
import { type Counts, LEFT_OUT } from "../../lib/datasets/manifest.ts";
import { formatTime } from "../../lib/time/instant.ts";
import type { Manifest } from "../../schemas/types/api.ts";
import { countOf, type HourStats } from "../join/hour-stats.ts";

type Summary = Pick<
  Manifest,
  | "rows"
  | "positives"
  | "left_out"
  | "labels_changed"
  | "mistyped_values"
  | "span"
  | "next_matures_at"
  | "empty_because"
  | "checksum"
>;

const withZeros = (names: object, counts: Counts): Counts =>
  Object.fromEntries(Object.keys(names).map((name) => [name, countOf(counts, name)]));

function explainEmpty({ leftOut, nextMaturesAt }: HourStats): string {
  const reasons = Object.entries(LEFT_OUT).flatMap(([reason, words]) =>
    countOf(leftOut, reason) ? `${countOf(leftOut, reason)} ${words}` : [],
  );
  if (reasons.length === 0) return "No impression had been received by as_of.";
  const next = nextMaturesAt === undefined ? "" : ` The first example matures at ${formatTime(nextMaturesAt)}.`;
  return `Every impression was left out: ${reasons.join("; ")}.${next}`;
}

export function describeRows(
  definition: Definition,
  total: HourStats,
): Pick<Manifest, "rows" | "positives" | "mistyped_values" | "span" | "checksum"> {
  const { firstShownAt, lastShownAt = 0 } = total;
  return {
    rows: total.rows,
    positives: withZeros(definition.labels, total.positives),
    mistyped_values: withZeros(definition.features, total.mistyped),
    span: firstShownAt === undefined ? null : { from: formatTime(firstShownAt), to: formatTime(lastShownAt) },
    checksum: BigInt(total.checksum).toString(16).padStart(16, "0"),
  };
}

/** The part of a manifest that comes from the stats of its hours. */
export function summarise(definition: Definition, total: HourStats, labelsChanged: Counts): Summary {
  return {
    ...describeRows(definition, total),
    left_out: withZeros(LEFT_OUT, total.leftOut) as Manifest["left_out"],
    labels_changed: withZeros(definition.labels, labelsChanged),
    next_matures_at: total.nextMaturesAt === undefined ? null : formatTime(total.nextMaturesAt),
    empty_because: total.rows === 0 ? explainEmpty(total) : null,
  };
}
