import type { Command } from "commander";
import { parseConfig } from "../../lib/config/config.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import { budgetOf } from "../../lib/features/budget.ts";
import { declaredFeatures } from "../../lib/features/managed-sources.ts";
import { readTextFile } from "../../lib/json/yaml-file.ts";
import { findServer } from "../../lib/project/running-server.ts";
import { roughDuration } from "../../lib/time/duration.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";
import type { Budget, TextFile } from "../../schemas/types/api.ts";
import { folderHasStore, withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { report, table } from "../output.ts";

interface StoreFindings {
  /** A message for each built version that the file changes. */
  conflicts: string[];
  /** Lag in milliseconds by feature, where a running server has measured a longer one than was planned. */
  lags: Map<string, number>;
}

/** Undefined where there is no store yet. */
async function askStore(options: SharedOptions, config: TextFile): Promise<StoreFindings | undefined> {
  const isServed = Boolean(process.env.JOINERY_URL || (await findServer(options.data)));
  if (!isServed && !folderHasStore(options)) return undefined;
  return withBackend(options, async (backend) => {
    const { conflicts } = await backend.call("POST /v1/datasets/checks", { body: { config } });
    const { features } = isServed ? await backend.call("GET /v1/features") : { features: [] };
    const measured = features.filter(({ budget }) => budget.lag_is === "measured");
    return { conflicts, lags: new Map(measured.map(({ name, budget }) => [name, budget.lag_ms])) };
  }).catch((error) => {
    const problem = `${config.name} has no mistake of its own, but could not be compared with what is built.`;
    throw new UserError("unavailable", `${problem} ${messageOf(error)}`);
  });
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

const OVER_BUDGET = "A feature would be stale before its next refresh. Refresh it more often, or raise its target.";

export function addCheck(program: Command): void {
  addCommand(program, "check", "validate the configuration against itself and the versions that are built").action(
    async (options: SharedOptions) => {
      const file = readTextFile(options.config);
      const config = parseConfig(file);
      const { conflicts = [], lags } = (await askStore(options, file)) ?? {};
      const budgets = Object.fromEntries(
        declaredFeatures(config).map(({ name, entry }) => [name, budgetOf(entry, lags?.get(name))]),
      );
      const problems = [...conflicts, ...(Object.values(budgets).every(({ met }) => met) ? [] : [OVER_BUDGET])];
      const [datasets, valid] = [config.datasets.map(datasetKey), problems.length === 0];
      const verdict = valid ? [`${options.config} is valid. Datasets: ${datasets.join(", ") || "none"}`] : problems;
      report(options, { valid, datasets, budgets, conflicts }, () =>
        [...describeBudgets(budgets), ...verdict].join("\n\n"),
      );
      if (!valid) process.exitCode = 1;
    },
  );
}
