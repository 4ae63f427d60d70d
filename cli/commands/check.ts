import type { Command } from "commander";
import type { FeatureReport } from "../../jobs/features/monitor.ts";
import { parseConfig } from "../../lib/config/config.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import { readTextFile } from "../../lib/config/yaml-file.ts";
import { type Budget, budgetOf } from "../../lib/features/budget.ts";
import { declaredFeatures } from "../../lib/features/feeds.ts";
import { findServer } from "../../lib/project/running-server.ts";
import { messageOf } from "../../lib/refusal.ts";
import { roughDuration } from "../../lib/time/duration.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { report, table, warn } from "../output.ts";

/** Only a running server is asked: checking a file should not open a store. */
async function measuredLags(options: SharedOptions): Promise<Map<string, number>> {
  if (!process.env.JOINERY_URL && !(await findServer(options.data))) return new Map();
  const { features } = await withBackend(options, (backend) => backend.get<FeatureReport>("/v1/features")).catch(
    (error) => {
      warn(`Only planned lags are used. ${messageOf(error)}`);
      return { features: [] };
    },
  );
  return new Map(features.flatMap(({ name, budget }) => (budget.lag_is === "measured" ? [[name, budget.lag_ms]] : [])));
}

function describeBudgets(budgets: Record<string, Budget>): string[] {
  const rows = Object.entries(budgets).map(([name, { refresh_ms, lag_ms, lag_is, target_ms, met }]) => [
    name,
    `${roughDuration(refresh_ms)} + ${roughDuration(lag_ms)} ${lag_is}`,
    roughDuration(target_ms),
    met ? "met" : "cannot be met",
  ]);
  return rows.length ? [table([["feature", "refresh + lag", "target", ""], ...rows], 4)] : [];
}

export function addCheck(program: Command): void {
  addCommand(program, "check", "validate the configuration, and each feature's staleness budget").action(
    async (options: SharedOptions) => {
      const config = parseConfig(readTextFile(options.config));
      const lags = config.features.length ? await measuredLags(options) : new Map();
      const budgets = Object.fromEntries(
        declaredFeatures(config).map(({ name, entry }) => [name, budgetOf(entry, lags.get(name))]),
      );
      const [datasets, valid] = [config.datasets.map(datasetKey), Object.values(budgets).every(({ met }) => met)];
      const verdict = valid
        ? `${options.config} is valid. Datasets: ${datasets.join(", ") || "none"}`
        : "A feature would be stale before its next refresh. Refresh it more often, or raise its target.";
      report(options, { valid, datasets, budgets }, () => [...describeBudgets(budgets), verdict].join("\n\n"));
      if (!valid) process.exitCode = 1;
    },
  );
}
