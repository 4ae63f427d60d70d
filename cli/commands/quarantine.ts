import type { Command } from "commander";
import { COUNTED_BY, replayLines } from "../../jobs/quarantine/words.ts";
import { count } from "../../lib/figures.ts";
import type { BodyOf } from "../../schemas/api/calls.ts";
import type { QuarantineReport, RejectionCounts } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions, wholeNumber } from "../options.ts";
import { report, table } from "../output.ts";

type FilterQuery = Omit<BodyOf<"POST /v1/quarantine/replays">, "dry_run">;
type Options = SharedOptions & FilterQuery & { appVersion?: string };

const withFilters = (command: Command): Command =>
  command
    .option("--reason <code>", "such as team_schema, schema, consent or time")
    .option("--field <name>", "the field at fault")
    .option("--producer <name>", "the key that sent them")
    .option("--owner <team>", "the owner of the schema")
    .option("--type <type>", "the type of event")
    .option("--app-version <version>", "the app version, or (none)")
    .option("--platform <name>", "the platform, or (none)")
    .option("--from <time>", "only those received at or after this date or time")
    .option("--to <time>", "only those received before it");

const filterOf = ({ reason, field, producer, owner, type, appVersion, platform, from, to }: Options): FilterQuery => ({
  reason,
  field,
  producer,
  owner,
  type,
  app_version: appVersion,
  platform,
  from,
  to,
});

function describeQuarantine({ totals, groups, events }: QuarantineReport): string {
  if (groups.length === 0) return "No rejected event matches.";
  const figures = ({ events, recovered }: RejectionCounts): string[] => [count(events - recovered), count(recovered)];
  const rows = groups.map((group) => [
    ...[group.reason, group.type, group.field, group.producer, group.owner],
    ...figures(group),
  ]);
  const total = totals.groups > groups.length ? `total of ${count(totals.groups)} groups` : "total";
  const newest = events.map(
    ({ received_at, type, id, state, message }) =>
      `${received_at} ${type} ${id} (${state === "stored" ? "recovered" : state}): ${message}`,
  );
  const headings = ["reason", "type", "field", "producer", "owner", "rejected", "recovered"];
  return [table([headings, ...rows, [total, "", "", "", "", ...figures(totals)]], 5), newest.join("\n")].join("\n\n");
}

export function addQuarantine(program: Command): void {
  const group = program.command("quarantine").description("list and replay rejected events");

  withFilters(
    addCommand(group, "list", "show rejected events by reason, producer and schema owner", { isDefault: true }),
  )
    .option("--limit <number>", "how many of the newest to show; --json has their payloads", wholeNumber(0, 200), 20)
    .action(async (options: Options & { limit: number }) => {
      const query = { ...filterOf(options), limit: options.limit };
      report(
        options,
        await withBackend(options, (backend) => backend.call("GET /v1/quarantine", { query })),
        (listing) => `${describeQuarantine(listing)}\n\n${COUNTED_BY.quarantine}`,
      );
    });

  withFilters(addCommand(group, "replay", "store the rejected events that now pass the team schemas"))
    .option("--dry-run", "count them, and store nothing")
    .action(async (options: Options & { dryRun?: boolean }) => {
      const body = { ...filterOf(options), dry_run: options.dryRun };
      const replay = await withBackend(options, (backend, onProgress) =>
        backend.call("POST /v1/quarantine/replays", { body, onProgress }),
      );
      report(options, replay, () => replayLines(replay, options.dryRun).join("\n"));
    });
}
