import type { ServedFeature } from "../../lib/features/definition.ts";
import { timelineOf } from "../../lib/features/offline/timeline.ts";
import { count, percent, plural } from "../../lib/figures.ts";
import { MINUTE, parseDuration, roughDuration } from "../../lib/time/duration.ts";
import type { FeatureHealth, FeatureStatus } from "../../schemas/types/api.ts";

const DEFAULT_COVERAGE = 0.9;
/** The time of three checks by a server. An older check no longer says how the feature is doing. */
const CHECK_LIFETIME = 15 * MINUTE;

function describeCoverage({ name, entry }: ServedFeature, health: FeatureHealth): string {
  const entities = `${count(health.entities - health.never_known)} ${health.sampled_from === "feed" ? "known" : "active"} entities`;
  const unknown = health.never_known ? ` Another ${count(health.never_known)} have none.` : "";
  return `${percent(health.coverage)} of ${entities} have a value of ${name} younger than ${entry.freshness.target}.${unknown}`;
}

/** Why a feature is stale, if it is. A share is judged only on a sample of at least the size in `minimum`. */
export function staleBecause(
  feature: ServedFeature,
  health: FeatureHealth,
  minimum: { entities: number; reads: number },
): string | undefined {
  const { name, entry } = feature;
  const { coverage, entities, never_known, behind_ms, reads, stale_share } = health;
  const { target, coverage: { threshold = DEFAULT_COVERAGE } = {} } = entry.freshness;
  if (coverage !== null && entities - never_known >= minimum.entities && coverage < threshold)
    return `Only ${describeCoverage(feature, health)}`;
  if (Number(behind_ms) > parseDuration(target))
    return `The online ${name} is ${roughDuration(Number(behind_ms))} behind, and its target is ${target}.`;
  if (reads < minimum.reads || Number(stale_share) <= 1 - threshold) return undefined;
  return `${percent(stale_share)} of ${plural(reads, "read")} of ${name} in the last 15 minutes were stale.`;
}

/** What a read gives for an entity without events, as JSON text. Empty if it gives no value. */
const valueWithoutEvents = ({ source }: ServedFeature): string => timelineOf(source).empty;

function noDataBecause(feature: ServedFeature, { entities, sampled_from, window }: FeatureHealth): string {
  if (sampled_from === "feed") return "No entity has a value.";
  if (entities === 0) return `No impression of the last ${window} has its key, so there is nothing to measure.`;
  const empty = valueWithoutEvents(feature);
  const missing = empty ? `an event that counts, so reads give ${empty} with no age` : "a value";
  return `Of the entities shown in the last ${window}, ${count(entities)} were looked at and none has ${missing}.`;
}

export function statusOf(feature: ServedFeature, health: FeatureHealth | null, now: number): FeatureStatus {
  const is = (status: FeatureStatus["status"], status_reason: string): FeatureStatus => ({ status, status_reason });
  if (!health) return is("not_checked", "It has not been checked as it is now defined.");
  if (Math.abs(now - Date.parse(health.checked_at)) > CHECK_LIFETIME)
    return is("not_checked", `It was last checked at ${health.checked_at}, which does not tell how it is now.`);
  const staleness = staleBecause(feature, health, { entities: 1, reads: 1 });
  // A count of 0 is a value, and can go stale too. With no entity to sample, staleness is all that is known.
  const isStaleAnyway = staleness && (health.entities === 0 || valueWithoutEvents(feature));
  if (health.entities === health.never_known && !isStaleAnyway) return is("no_data", noDataBecause(feature, health));
  if (staleness) return is("stale", staleness);
  if (health.coverage !== null) return is("fresh", describeCoverage(feature, health));
  return health.behind_ms === null
    ? is("not_checked", "Its freshness is that of the online store, and none was loaded where it was checked.")
    : is(
        "fresh",
        `The online store is ${roughDuration(health.behind_ms)} behind, within ${feature.entry.freshness.target}.`,
      );
}
