import { type Command, InvalidArgumentError, Option } from "commander";
import { DIMENSIONS } from "../../jobs/health/counts.ts";
import { FIELD_SLICES } from "../../jobs/health/field-report.ts";
import { COUNTED_BY } from "../../jobs/quarantine/words.ts";
import { NONE, OTHER } from "../../lib/alerts/slice.ts";
import { count, percent, plural } from "../../lib/figures.ts";
import { roughDuration } from "../../lib/time/duration.ts";
import type { DelayReport, Distribution, FieldReport, HealthCounts, HealthReport } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type Range, type SharedOptions } from "../options.ts";
import { report, table } from "../output.ts";
import { describeAlerts } from "./alerts.ts";

interface Options extends SharedOptions, Range {
  by?: string;
  show?: string;
  where?: Record<string, string>;
  hours?: boolean;
  check?: boolean;
  fields?: boolean;
  delays?: string;
}

const HEADINGS = [
  "impressions",
  "predicted",
  "outcomes",
  "matched",
  "no id",
  "duplicates",
  "conflicts",
  "rejected",
  "recovered",
  "placeholders",
];

const rowOf = (name: string, counts: HealthCounts): string[] => [
  name,
  count(counts.impressions),
  percent(counts.prediction_match_rate),
  count(counts.outcomes),
  percent(counts.outcome_match_rate),
  ...[
    counts.outcomes_without_id,
    counts.duplicates,
    counts.conflicts,
    counts.rejected,
    counts.recovered,
    counts.placeholder_ids,
  ].map(count),
];

export function describeHealth({ totals, days, hours, by, slices = [], pooled_values }: HealthReport): string {
  const history = hours?.map((hour) => rowOf(hour.hour, hour)) ?? days.map((day) => rowOf(day.day, day));
  return [
    table([[hours ? "hour received" : "day received", ...HEADINGS], ...history, rowOf("total", totals)]),
    ...(by ? [table([[by, ...HEADINGS], ...slices.map((slice) => rowOf(slice.value ?? NONE, slice))])] : []),
    ...(pooled_values
      ? [`${OTHER} stands for ${plural(pooled_values, "less busy value")}. --show VALUE lists one of them.`]
      : []),
    ...(totals.rejected + totals.recovered ? [COUNTED_BY.health] : []),
    ...(totals.outcomes_waiting
      ? [`Still waiting for their impression: ${plural(totals.outcomes_waiting, "outcome")}.`]
      : []),
  ].join("\n\n");
}

function describeFields({ from, to, fields, fields_left_out, arrival_delay, clock_skew }: FieldReport): string {
  const spread = (name: string, { slice, p50, p90, p99 }: Distribution): string[] => [
    `${name} ${slice ?? ""}`,
    ...[p50, p90, p99].map((ms) => roughDuration(ms ?? 0)),
  ];
  const times = [
    ...arrival_delay.map((each) => spread("arrival delay", each)),
    ...clock_skew.map((each) => spread("clock skew", each)),
  ];
  const rows = fields.map(({ type, kind, field, slice, sampled, missing, p50, p90, drift }) => [
    `${kind ?? ""} ${type}`.trim(),
    field,
    slice ?? "",
    count(sampled),
    percent(missing),
    ...[p50, p90].map((value) => String(value ?? "-")),
    percent(drift),
  ]);
  return [
    `Received from ${from} to ${to}`,
    table([["", "median", "p90", "p99"], ...times]),
    table([["events", "field", "", "sampled", "missing", "median", "p90", "drift"], ...rows], 3),
    ...(fields_left_out ? [`Not listed: ${plural(fields_left_out, "rarer field")}.`] : []),
  ].join("\n\n");
}

function describeDelays({ sampled, from, to, labels }: DelayReport): string {
  const parts = Object.entries(labels).map(([name, { window, grace, positives, curve, outcomes, after_grace }]) => {
    const rows = curve.map((step) => [step.window, percent(step.share), step.window === window ? "now" : ""]);
    const late = `${count(after_grace)} of ${plural(outcomes, "outcome")} in the window came after the ${grace} grace.`;
    return `${name}: ${plural(positives, "eventual positive")}. ${late}\n${table([["window", "catches", ""], ...rows])}`;
  });
  return [`Among ${plural(sampled, "impression")} shown from ${from} to ${to}`, ...parts].join("\n\n");
}

async function showCounts({ from, to, by, show, where, hours, check, ...options }: Options): Promise<void> {
  const { health, alerts } = await withBackend(options, async (backend, onProgress) => ({
    alerts: (await backend.call("POST /v1/health/runs", { body: { notify: check }, onProgress })).alerts.filter(
      ({ status }) => status === "firing",
    ),
    health: await backend.call("GET /v1/health", { query: { ...where, from, to, by, show, hours }, onProgress }),
  }));
  report(options, { ...health, alerts }, () => `${describeHealth(health)}\n\n${describeAlerts(alerts)}`);
  if (check && alerts.length > 0) process.exitCode = 1;
}

async function showFields({ from, to, by, ...options }: Options): Promise<void> {
  const fields = await withBackend(options, (backend, onProgress) =>
    backend.call("GET /v1/health/fields", { query: { from, to, by }, onProgress }),
  );
  report(options, fields, describeFields);
}

async function showDelays(dataset: string, { from, to, ...options }: Options): Promise<void> {
  const delays = await withBackend(options, (backend) =>
    backend.call("GET /v1/datasets/:dataset/delays", { params: { dataset }, query: { from, to } }),
  );
  report(options, delays, describeDelays);
}

function addFilter(text: string, earlier: Options["where"]): Options["where"] {
  const name = DIMENSIONS.find((known) => text.startsWith(`${known}=`));
  if (!name) throw new InvalidArgumentError(`It must be FIELD=VALUE, with one of ${DIMENSIONS.join(", ")}.`);
  return { ...earlier, [name]: text.slice(name.length + 1) || NONE };
}

export function addHealth(program: Command): void {
  addCommand(program, "health", "run the health job, and show match rates, duplicates, rejections and alerts")
    .option("--from <time>", "only events received at or after this date or time")
    .option("--to <time>", "only events received before it")
    .option("--by <field>", `also slice by one of ${DIMENSIONS.join(", ")}`)
    .option("--show <value>", "list this value of --by first, however small it is")
    .option(
      "--where <field=value>",
      `only events with this value of such a field, or ${NONE}; may be repeated`,
      addFilter,
    )
    .option("--hours", "history by the hour")
    .option("--check", "tell the receivers, and exit with 1 while an alert fires")
    .addOption(
      new Option(
        "--fields",
        `instead: missing values, drift, arrival delay and clock skew, --by ${FIELD_SLICES.join(", ")}`,
      ).conflicts(["check", "hours", "show", "where"]),
    )
    .addOption(
      new Option("--delays <dataset>", "instead: the share of positives that each window would catch").conflicts([
        "check",
        "hours",
        "fields",
        "by",
        "show",
        "where",
      ]),
    )
    .action((options: Options) => {
      if (options.delays !== undefined) return showDelays(options.delays, options);
      return options.fields ? showFields(options) : showCounts(options);
    });
}
