import { ALERTS, type Alert } from "../../lib/alerts/alert.ts";
import { RULES } from "../../lib/alerts/settings.ts";
import { OTHER } from "../../lib/alerts/slice.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { type Dataset, datasetKey } from "../../lib/config/dataset.ts";
import { passes, type Test, testsOf } from "../../lib/events/where.ts";
import { isAttribute, sourcesOf } from "../../lib/features/definition.ts";
import { formatTime, parseTimeRange } from "../../lib/time/instant.ts";
import type { ManifestAlert } from "../../schemas/types/api.ts";
import type { Condition, ExclusionEntry } from "../../schemas/types/config.ts";
import { windowLength } from "../join/windows.ts";
import { countsWithheld } from "./alert-limit.ts";

// Which examples an alert casts doubt on.

/**
 * Some alerts leave examples sound: duplicates count once, a failing job only delays examples, and a dataset has its
 * own column for a stale feature.
 */
const castsDoubtOnExamples = ({ rule, slice, mended }: Alert): boolean =>
  !mended && rule !== "duplicates_rose" && !slice.job && !slice.feature && !slice.source;

function concernsAction({ slice, besides }: Alert, action: string): boolean {
  const name = slice.action === undefined && slice.type === "outcome" ? "kind" : "action";
  return slice[name] === OTHER ? !besides?.[name]?.includes(action) : action === (slice[name] ?? action);
}

/**
 * One field of an impression, and the alert's value for it. If that is `OTHER`, `besides` lists the values it excludes.
 */
interface Blame {
  field: string;
  value: string;
  besides?: string[];
}

const IMPRESSION_FIELDS = {
  app_version: "context.app_version",
  platform: "context.platform",
  surface: "context.surface",
  model_version: "model_version",
};

/**
 * The alert's slice, as fields of an impression. `OTHER` is skipped without `besides`, which format 7 did not store.
 */
const blamesOf = (alert: Alert): Blame[] =>
  Object.entries(IMPRESSION_FIELDS).flatMap(([name, field]) => {
    const [value, besides] = [alert.slice[name], alert.besides?.[name]];
    if (alert.outcomes_only?.includes(name)) return [];
    return value === undefined || (value === OTHER && !besides?.length) ? [] : { field, value, besides };
  });

function conditionFor({ value, besides }: Blame): Condition {
  if (!besides) return value === "" ? { exists: false } : value;
  const named = besides.filter(Boolean);
  return { ...(besides.includes("") && { exists: true }), ...(named.length > 0 && { not: named }) } as Condition;
}

/** Whether every event that has the blamed value meets the condition. */
function alwaysMeets(condition: Condition, { value, besides }: Blame): boolean {
  return testsOf(condition).every(({ operator, values }) => {
    const test = { operator, values: values.map(String) } as Test;
    if (!besides) return passes(value || undefined, test);
    if (operator === "exists") return besides.includes("");
    return operator === "not" && values.every((listed) => besides.includes(String(listed)));
  });
}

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
  // An outcome that has no value for a field may belong to an impression that has one, so only a named value can rule a
  // dataset out.
  const named = blamesOf(alert).filter(({ value, besides }) => value && !besides);
  return (
    Object.values(labels).some(({ action }) => concernsAction(alert, action)) &&
    named.every((blame) => alwaysMeets(where[blame.field] ?? {}, blame))
  );
}

/** When the first doubtful example was shown. A lost outcome can belong to an impression up to a window before it. */
export function firstDoubtfulTime(alert: Alert, datasets: Dataset[]): number {
  const { rule, slice, from, new_release } = alert;
  const sparesOutcomes = rule === "predictions_missing" || (slice.type ?? "outcome") !== "outcome";
  if (new_release || sparesOutcomes || !castsDoubtOnExamples(alert)) return from;
  const windows = datasets.flatMap(({ definition }) =>
    Object.values(definition.labels)
      .filter(({ action }) => concernsAction(alert, action))
      .map((label) => windowLength(label, definition)),
  );
  return from - Math.max(0, ...windows);
}

/** The entry of `exclude` that keeps an alert's doubtful examples out of `datasets`. */
export function exclusionFor(alert: Alert, datasets: Dataset[]): ExclusionEntry | null {
  if (!castsDoubtOnExamples(alert) || countsWithheld(alert)) return null;
  const where = Object.fromEntries(blamesOf(alert).map((blame) => [blame.field, conditionFor(blame)]));
  const isNarrow = Object.keys(where).length > 0;
  const isSinceRelease = alert.new_release && alert.slice.app_version !== OTHER;
  // A release that was always broken is excluded for good, since a few phones never update.
  const isPermanent = isSinceRelease && alert.resolution !== "recovered";
  return {
    ...(!isSinceRelease && { from: formatTime(firstDoubtfulTime(alert, datasets)) }),
    ...(alert.resolved_at !== null && !isPermanent && { to: formatTime(Math.max(alert.resolved_at, alert.from + 1)) }),
    ...(isNarrow && { where }),
    reason: `${RULES[alert.rule].title} (alert ${alert.id})${isNarrow ? "" : ". Covers all traffic"}`,
  };
}

/** A warning for an entry without a condition, which would leave out every example of its time span. */
export function warningFor({ from, to, where }: ExclusionEntry): string | null {
  if (where) return null;
  const span = to ? `from ${from} to ${to}` : `from ${from} on, until you add a "to"`;
  return `This entry covers everything: it leaves out every example ${span}. The alert blames nothing that tells impressions apart.`;
}

function isExcluded(alert: Alert, dataset: Dataset, lastShown: number): boolean {
  const blames = blamesOf(alert);
  return dataset.exclude.some((entry) => {
    const { from = -Infinity, to = Infinity } = parseTimeRange(entry);
    const isWideEnough = Object.entries(entry.where ?? {}).every(([field, condition]) =>
      blames.some((blame) => blame.field === field && alwaysMeets(condition, blame)),
    );
    return (
      isWideEnough &&
      from <= firstDoubtfulTime(alert, [dataset]) &&
      to >= Math.min(alert.resolved_at ?? Infinity, lastShown)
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
    .filter(
      (alert) =>
        castsDoubtOnExamples(alert) && affects(alert, dataset) && firstDoubtfulTime(alert, [dataset]) <= lastShown,
    )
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
