import type { Command } from "commander";
import { byteSize, count, plural, retentionRows } from "../../lib/figures.ts";
import type { RetentionPlan, StorageReport } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, commandLine, type SharedOptions } from "../options.ts";
import { report, table } from "../output.ts";

function describePlan(plan: RetentionPlan, due: string, options: SharedOptions): string {
  const headings = ["", "kept for", due, ...(plan.shorter ? ["configured", "would go"] : [])];
  const advice = `The configuration has a shorter period. It holds once you run \`${commandLine(options, "retention apply --accept-shorter")}\`.`;
  return [
    table([headings, ...retentionRows(plan)]),
    ...(plan.shorter ? [advice] : []),
    ...(plan.waits ? [plan.waits] : []),
  ].join("\n\n");
}

/** With fewer events than this, the tables' fixed overhead dominates, and the projection is too high. */
const FEW_EVENTS = 100_000;

function describeStorage({
  tables,
  events,
  bytes,
  bytes_per_event,
  events_per_day,
  bytes_in_a_year,
}: StorageReport): string {
  const perEvent = (size: number | null): string => size?.toFixed(1) ?? "-";
  const rows = tables.map((one) => [one.table, count(one.rows), byteSize(one.bytes), perEvent(one.bytes_per_event)]);
  const caveat = events < FEW_EVENTS ? " With so few events stored, expect much less." : "";
  return [
    table([
      ["table", "rows", "size", "bytes an event"],
      ...rows,
      [plural(events, "event"), "", byteSize(bytes), perEvent(bytes_per_event)],
    ]),
    events_per_day
      ? `At ${count(Math.round(events_per_day))} events a day, it will hold ${byteSize(Number(bytes_in_a_year))} in a year.${caveat}`
      : "No event was received in the last week, so there is no rate to project a year from.",
  ].join("\n\n");
}

export function addRetention(program: Command): void {
  const group = program.command("retention").description("show and apply the periods for which things are kept");

  addCommand(group, "show", "show what is past its period, and what a shorter one would remove", {
    isDefault: true,
  }).action(async (options: SharedOptions) => {
    const plan = await withBackend(options, (backend) => backend.call("GET /v1/retention"));
    report(options, plan, () => describePlan(plan, "due", options));
  });

  addCommand(group, "apply", "remove it now, as a server does every six hours")
    .option("--accept-shorter", "take the configuration's periods, also where they are shorter than those in force")
    .action(async (options: SharedOptions & { acceptShorter?: boolean }) => {
      const plan = await withBackend(options, (backend, onProgress) =>
        backend.call("POST /v1/retention/runs", { body: { accept_shorter: options.acceptShorter }, onProgress }),
      );
      report(options, plan, () => describePlan(plan, "expired", options));
    });

  addCommand(program, "storage", "show bytes by table and by event, and project a year").action(
    async (options: SharedOptions) => {
      report(options, await withBackend(options, (backend) => backend.call("GET /v1/storage")), describeStorage);
    },
  );
}
