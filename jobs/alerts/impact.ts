import { ALERTS, type Alert } from "../../lib/alerts/alert.ts";
import { RULES } from "../../lib/alerts/settings.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { type Dataset, datasetKey } from "../../lib/config/dataset.ts";
import type { ManifestAlert } from "../../lib/datasets/manifest.ts";
import { passes, type Test, testsOf } from "../../lib/events/where.ts";
import { isAttribute, sourcesOf } from "../../lib/features/definition.ts";
import { formatTime, parseTimeRange } from "../../lib/time/instant.ts";
import type { Condition, ExclusionEntry } from "../../schemas/types/config.ts";
import { windowLength } from "../join/windows.ts";
import { OTHER } from "./cells.ts";

// Which examples an alert casts doubt on.

/** Duplicates count once, a failing job only delays examples, and a dataset says itself where a feature was stale. */
const spoilsExamples = ({ rule, slice }: Alert): boolean =>
  rule !== "duplicates_rose" && !slice.job && !slice.feature && !slice.source;
const actionOf = ({ slice }: Alert): string | undefined =>
  slice.action ?? (slice.type === "outcome" ? slice.kind : undefined);

/** The alert's slice, in the fields of an impression. */
function blamedImpressions({ slice }: Alert): Record<string, string> {
  const fields = {
    app_version: "context.app_version",
    platform: "context.platform",
    surface: "context.surface",
    model_version: "model_version",
  };
  return Object.fromEntries(
    Object.entries(fields).flatMap(([name, field]) =>
      slice[name] && slice[name] !== OTHER ? [[field, slice[name]]] : [],
    ),
  );
}

const holds = (condition: Condition, value: string): boolean =>
  testsOf(condition).every(({ operator, values }) => passes(value, { operator, values: values.map(String) } as Test));

export function affects(alert: Alert, dataset: Dataset): boolean {
  const { where, labels, features } = dataset.definition;
  const { job, feature, source, type, kind } = alert.slice;
  if (source !== undefined) return false;
  if (job !== undefined) return job === `build ${datasetKey(dataset)}`;
  if (feature !== undefined) return Object.hasOwn(features, feature);
  if (type === "attribute") {
    const attributes = Object.values(features).flatMap(sourcesOf).filter(isAttribute);
    return attributes.some(({ entity }) => entity === (kind ?? entity));
  }
  const action = actionOf(alert);
  return (
    Object.values(labels).some((label) => label.action === (action ?? label.action)) &&
    Object.entries(blamedImpressions(alert)).every(
      ([field, value]) => where[field] === undefined || holds(where[field], value),
    )
  );
}

/** A lost outcome spoils an impression from up to a window before it. */
export function firstSpoilt(alert: Alert, datasets: Dataset[]): number {
  const { rule, slice, from, new_release } = alert;
  const sparesOutcomes = rule === "predictions_missing" || (slice.type ?? "outcome") !== "outcome";
  if (new_release || sparesOutcomes || !spoilsExamples(alert)) return from;
  const windows = datasets.flatMap(({ definition }) =>
    Object.values(definition.labels)
      .filter(({ action }) => action === (actionOf(alert) ?? action))
      .map((label) => windowLength(label, definition)),
  );
  return from - Math.max(0, ...windows);
}

/** The entry of `exclude` that keeps those examples out of `datasets`. */
export function exclusionFor(alert: Alert, datasets: Dataset[]): ExclusionEntry | null {
  if (!spoilsExamples(alert)) return null;
  const where = blamedImpressions(alert);
  // A release that was always broken is excluded for good, since a few phones never update.
  const isForGood = alert.new_release && alert.resolution !== "recovered";
  return {
    ...(!alert.new_release && { from: formatTime(firstSpoilt(alert, datasets)) }),
    ...(alert.resolved_at !== null && !isForGood && { to: formatTime(alert.resolved_at) }),
    ...(Object.keys(where).length > 0 && { where }),
    reason: `${RULES[alert.rule].title} (alert ${alert.id})`,
  };
}

function isExcluded(alert: Alert, dataset: Dataset, lastShown: number): boolean {
  const blamed = blamedImpressions(alert);
  return dataset.exclude.some((entry) => {
    const { from = -Infinity, to = Infinity } = parseTimeRange(entry);
    const isWideEnough = Object.entries(entry.where ?? {}).every(
      ([field, condition]) => blamed[field] && holds(condition, blamed[field]),
    );
    return (
      isWideEnough && from <= firstSpoilt(alert, [dataset]) && to >= Math.min(alert.resolved_at ?? Infinity, lastShown)
    );
  });
}

/** The alerts that cast doubt on a dataset's examples from `firstShown` to `lastShown`. */
export async function alertsOver(
  db: Db,
  dataset: Dataset,
  firstShown: number,
  lastShown: number,
): Promise<ManifestAlert[]> {
  return (await ALERTS.read(db, firstShown))
    .filter((alert) => spoilsExamples(alert) && affects(alert, dataset) && firstSpoilt(alert, [dataset]) <= lastShown)
    .sort((a, b) => a.from - b.from)
    .map((alert) => ({
      id: alert.id,
      rule: alert.rule,
      summary: alert.summary,
      from: formatTime(alert.from),
      to: alert.resolved_at === null ? null : formatTime(alert.resolved_at),
      excluded: isExcluded(alert, dataset, lastShown),
    }));
}
