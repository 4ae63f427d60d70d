import { type Command, Option } from "commander";
import { count, percent } from "../../lib/figures.ts";
import { durationOrDash } from "../../lib/time/duration.ts";
import type { Comparison, FeatureReport } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { report, table } from "../output.ts";

const HEADINGS = [
  "feature",
  "status",
  "owner",
  "target",
  "age p95",
  "lag p95",
  "coverage",
  "reads",
  "stale",
  "fell back",
  "differ offline",
];

export function describeFeatures({ features }: FeatureReport): string {
  const rows = features.map(({ name, status, owner, definition, health }) => [
    ...[
      name,
      status.replace("_", " "),
      owner,
      definition.freshness.target,
      durationOrDash(health?.age_ms.p95),
      durationOrDash(health?.lag_ms.p95),
    ],
    ...[percent(health?.coverage ?? null), count(health?.reads ?? 0), percent(health?.stale_share ?? null)],
    ...[
      percent(health?.fallback_rate ?? null),
      health?.parity.checked ? `${health.parity.differing} of ${health.parity.checked}` : "-",
    ],
  ]);
  if (rows.length === 0) return "No feature is declared. docs/features.md says how.";
  const reasons = features.flatMap(({ name, status, status_reason }) =>
    status === "fresh" ? [] : `${name}: ${status_reason}`,
  );
  return [table([HEADINGS, ...rows], 3), reasons.join("\n")].join("\n\n").trimEnd();
}

function describeStalenessImpact({ comparisons }: { comparisons: Comparison[] }): string {
  const rows = comparisons.map(({ feature, label, examples, rate, comparable_examples, comparable_rate }) => [
    ...[feature, label, count(examples), percent(rate), count(comparable_examples), percent(comparable_rate)],
  ]);
  if (rows.length === 0)
    return "There is nothing to compare. It takes reads with a request_id, some stale and some not.";
  return table([["feature", "label", "stale examples", "rate", "comparable", "rate"], ...rows], 2);
}

export function addFeatures(program: Command): void {
  addCommand(program, "features", "check each feature's freshness, and its parity between serving and training")
    .option("--worth <dataset>", "instead: label rates of requests that fell back, beside comparable ones")
    .addOption(new Option("--reload", "instead: have the online store load itself again").conflicts("worth"))
    .action(async ({ worth, reload, ...options }: SharedOptions & { worth?: string; reload?: boolean }) => {
      const describe = await withBackend(options, async (backend, onProgress) => {
        if (reload) {
          const result = await backend.call("POST /v1/features/reloads");
          return () =>
            report(options, result, () => "The online store is loading again. It serves its old values meanwhile.");
        }
        if (worth !== undefined) {
          const result = await backend.call("GET /v1/features/worth", { query: { dataset: worth } });
          return () => report(options, result, describeStalenessImpact);
        }
        const result = await backend.call("POST /v1/features/runs", { onProgress });
        return () => report(options, result, describeFeatures);
      });
      describe();
    });
}
