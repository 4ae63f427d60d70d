import { isFiring } from "../../lib/alerts/alert.ts";
import type { ServedFeature } from "../../lib/features/definition.ts";
import { count, percent, plural } from "../../lib/figures.ts";
import { parseDuration, roughDuration } from "../../lib/time/duration.ts";
import type { FeatureHealth } from "../features/monitor.ts";
import type { Verdicts, Watch } from "./investigate.ts";

type Rule = (feature: ServedFeature, health: FeatureHealth, watch: Watch) => string | undefined;

const DEFAULT_COVERAGE = 0.9;

export const FEATURE_RULES = {
  feature_stale({ name, entry }, { coverage, entities, never_known, behind_ms, reads, stale_share }, { tuning }) {
    const { target, coverage: { threshold = DEFAULT_COVERAGE } = {} } = entry.freshness;
    const known = entities - never_known;
    if (coverage !== null && known >= tuning.min_sample && coverage < threshold) {
      return `Only ${percent(coverage)} of ${count(known)} active entities have a ${name} younger than ${target}.`;
    }
    if (Number(behind_ms) > parseDuration(target))
      return `The online ${name} is ${roughDuration(Number(behind_ms))} behind, and its target is ${target}.`;
    if (reads < 10 * tuning.min_sample || Number(stale_share) <= 1 - threshold) return undefined;
    return `${percent(stale_share)} of ${plural(reads, "read")} of ${name} in the last 15 minutes were stale.`;
  },
  parity_broken({ name }, { parity: { checked, differing } }, { tuning }) {
    if (checked < tuning.min_sample || differing / checked < tuning.change) return undefined;
    return `${count(differing)} of ${plural(checked, "served value")} of ${name} are not what a dataset would have.`;
  },
} satisfies Record<string, Rule>;

export function watchFeatures(rule: Rule, features: ServedFeature[], checks: FeatureHealth[], watch: Watch): Verdicts {
  const troubles = new Map(
    features.flatMap((feature) => {
      const health = checks.find(({ id }) => id === feature.name);
      const isIgnored = watch.tuning.ignore.some((slice) => slice.feature === feature.name);
      return health && !isIgnored ? [[feature.name, rule(feature, health, watch)] as const] : [];
    }),
  );
  const firing = watch.alerts.filter(isFiring);
  return {
    found: [...troubles].flatMap(([feature, summary]) =>
      summary && !firing.some(({ slice }) => slice.feature === feature)
        ? { rule: watch.rule, slice: { feature }, from: watch.now, new_release: false, summary }
        : [],
    ),
    ended: firing.flatMap((alert): Verdicts["ended"] => {
      const { feature = "" } = alert.slice;
      return troubles.get(feature) ? [] : [[alert, troubles.has(feature) ? "recovered" : "dropped"]];
    }),
  };
}
