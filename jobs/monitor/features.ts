import { budgetOf } from "../../lib/features/budget.ts";
import { idOf, isAttribute, type ServedFeature } from "../../lib/features/definition.ts";
import { declaredFeatures } from "../../lib/features/managed-sources.ts";
import { checkpoint } from "../../lib/features/offline/history.ts";
import { openReader } from "../../lib/features/offline/open-reader.ts";
import { layOut, readServed } from "../../lib/features/online/tables.ts";
import { groupBy } from "../../lib/groups.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { defineRecords, type Records } from "../../lib/store/records.ts";
import { formatTime } from "../../lib/time/instant.ts";
import type { FeatureHealth, FeatureReport } from "../../schemas/types/api.ts";
import { CHECKPOINT_LAG } from "../online/reload.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { evaluateFeatures } from "./feature-rules.ts";
import { statusOf } from "./feature-status.ts";
import { countReads, coverageWindow, measureFreshness, stageActive } from "./freshness.ts";
import { checkParity } from "./parity.ts";

const CHECKS: Records<FeatureHealth> = defineRecords("feature", () => null);

const definitionId = ({ source, key, delay, stale_after }: ServedFeature): string =>
  idOf({ source, key, delay, stale_after });

/** For each feature, how many milliseconds its online tables are behind. Null if they have not been loaded. */
export async function behindBy(
  { config, online, clock }: Project,
  features: ServedFeature[],
): Promise<(number | null)[]> {
  const { tableOf } = layOut(config);
  return Promise.all(
    features.map(async ({ source, delay, key }) => {
      const tables = [tableOf(source, delay), ...key.filter(isAttribute).map((part) => tableOf(part))];
      const found = await readServed(
        online,
        tables.map((table) => ({ table, keys: [] })),
      ).catch(() => []);
      const wholeUpTo = Math.min(...tables.map((_, index) => found[index]?.cursor?.served?.wholeUpTo ?? Number.NaN));
      return Number.isNaN(wholeUpTo) ? null : Math.max(0, clock() - wholeUpTo);
    }),
  );
}

/** Measures each feature's freshness and parity, and raises their alerts. It also keeps the checkpoints recent. */
export function checkFeatureHealth(project: Project, onProgress: OnProgress = () => {}): Promise<void> {
  const { store, config } = project;
  return store.withMutex("check features", async () => {
    const { asOf: now, ...view } = await settleUpToNow(project);
    const behind = await behindBy(project, config.features);
    const checks: FeatureHealth[] = [];
    await store.use("features", async (db) => {
      const reader = openReader(db, view, now);
      for (const { source, delay } of layOut(config).tableGroups.flatMap(({ tables }) => tables))
        await checkpoint(reader, source, now - delay - CHECKPOINT_LAG);
      for (const [window, features] of groupBy(declaredFeatures(config), coverageWindow)) {
        await db.withScope(async () => {
          const active = await stageActive(reader, features, window, now);
          for (const feature of features) {
            onProgress({ step: "Checking features", done: checks.length, total: config.features.length });
            checks.push({
              id: feature.name,
              definition_id: definitionId(feature),
              checked_at: formatTime(now),
              window,
              behind_ms: behind[config.features.indexOf(feature)] ?? null,
              ...(await db.withScope(() => measureFreshness(reader, feature, active, now))),
              ...(await countReads(reader, feature, now)),
              parity: await db.withScope(() => checkParity(reader, feature, now)),
            });
          }
        });
      }
      await CHECKS.write(db, checks);
    });
    await evaluateFeatures(project, checks, now);
  });
}

/**
 * An attribute's lag is that of its values. An aggregate's is the pipeline's, since its events may come late from
 * phones that were offline, which is nobody's fault.
 */
const measuredLag = ({ source }: ServedFeature, health: FeatureHealth | null): number | null =>
  (isAttribute(source) ? health?.lag_ms.p95 : health?.behind_ms) ?? null;

export async function featureReport({ store, config, clock }: Project): Promise<FeatureReport> {
  const checks = await store.use("features", (db) => CHECKS.read(db, 0));
  const features = declaredFeatures(config).map((feature) => {
    const { name, entry } = feature;
    const health =
      checks.find(({ id, definition_id }) => id === name && definition_id === definitionId(feature)) ?? null;
    return {
      name,
      owner: entry.owner,
      ...statusOf(feature, health, clock()),
      definition: entry,
      budget: budgetOf(entry, measuredLag(feature, health)),
      health,
    };
  });
  return { features, groups: config.featureGroups };
}
