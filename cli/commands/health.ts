import type { Command } from "commander";
import { DIMENSIONS } from "../../jobs/health/counts.ts";
import type { HealthCounts, HealthReport } from "../../jobs/health/report.ts";
import type { Range } from "../backend/backend.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { count, percent, report, table, withProgress } from "../output.ts";

const HEADINGS = ["impressions", "predicted", "outcomes", "matched", "no id", "duplicates", "conflicts", "rejected"];

const rowOf = (name: string, counts: HealthCounts): string[] => [
  name,
  count(counts.impressions),
  percent(counts.prediction_match_rate),
  count(counts.outcomes),
  percent(counts.outcome_match_rate),
  ...[counts.outcomes_without_id, counts.duplicates, counts.conflicts, counts.rejected].map(count),
];

export function describeHealth({ totals, days, by, slices = [] }: HealthReport): string {
  const byDay = table([
    ["day received", ...HEADINGS],
    ...days.map((day) => rowOf(day.day, day)),
    rowOf("total", totals),
  ]);
  if (!by) return byDay;
  return `${byDay}\n\n${table([[by, ...HEADINGS], ...slices.map((slice) => rowOf(slice.value ?? "(none)", slice))])}`;
}

export function addHealth(program: Command): void {
  addCommand(program, "health", "show match rates, duplicates and rejections")
    .option("--from <time>", "only events received at or after this date or time")
    .option("--to <time>", "only events received before it")
    .option("--by <field>", `also slice by one of ${DIMENSIONS.join(", ")}`)
    .action(async ({ from, to, by, ...options }: SharedOptions & Range & { by?: string }) => {
      const health = await withBackend(options, (backend) =>
        withProgress((onProgress) => backend.health({ from, to, by }, onProgress)),
      );
      report(options, health, describeHealth);
    });
}
