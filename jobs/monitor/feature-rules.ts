import { isFiring } from "../../lib/alerts/alert.ts";
import type { ServedFeature } from "../../lib/features/definition.ts";
import { count, plural } from "../../lib/figures.ts";
import type { Project } from "../../lib/project/project.ts";
import type { FeatureHealth } from "../../schemas/types/api.ts";
import { evaluate, watchersOf } from "../alerts/evaluate.ts";
import type { Verdicts, Watch } from "../alerts/verdicts.ts";
import { staleBecause } from "./feature-status.ts";

type Rule = (feature: ServedFeature, health: FeatureHealth, watch: Watch) => string | undefined;

const FEATURE_RULES = {
  // A feature that no impression has needed lately harms no request, so its coverage raises no alert.
  feature_stale: (feature, health, { tuning: { min_sample } }) =>
    staleBecause(feature, health, {
      entities: health.sampled_from === "feed" ? Infinity : min_sample,
      reads: 10 * min_sample,
    }),
  parity_broken({ name }, { parity: { checked, differing } }, { tuning }) {
    if (checked < tuning.min_sample || differing / checked < tuning.change) return undefined;
    return `${count(differing)} of ${plural(checked, "served value")} of ${name} are not what a dataset would have.`;
  },
} satisfies Record<string, Rule>;

function watchFeatures(rule: Rule, features: ServedFeature[], checks: FeatureHealth[], watch: Watch): Verdicts {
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

export const evaluateFeatures = (project: Project, checks: FeatureHealth[], now: number): Promise<void> =>
  evaluate(project, now, async () =>
    watchersOf(FEATURE_RULES, (rule, watch) => watchFeatures(rule, project.config.features, checks, watch)),
  );
