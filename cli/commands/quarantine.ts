import type { Command } from "commander";
import type { QuarantineReport } from "../../jobs/quarantine/browse.ts";
import type { ReplayReport } from "../../jobs/quarantine/replay.ts";
import { count, plural } from "../../lib/figures.ts";
import type { FilterQuery } from "../../services/api/quarantine.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions, wholeNumber } from "../options.ts";
import { report, table } from "../output.ts";

type Options = SharedOptions & FilterQuery & { appVersion?: string };

const withFilters = (command: Command): Command =>
  command
    .option("--reason <code>", "such as team_schema, schema, consent or time")
    .option("--field <name>", "the field at fault")
    .option("--producer <name>", "the key that sent them")
    .option("--owner <team>", "the owner of the schema")
    .option("--type <type>", "the type of event")
    .option("--app-version <version>", "the app version")
    .option("--from <time>", "only those received at or after this date or time")
    .option("--to <time>", "only those received before it");

const filterOf = ({ reason, field, producer, owner, type, appVersion, from, to }: Options): FilterQuery => ({
  reason,
  field,
  producer,
  owner,
  type,
  app_version: appVersion,
  from,
  to,
});

function describeQuarantine({ groups, events }: QuarantineReport): string {
  if (groups.length === 0) return "No rejected event matches.";
  const rows = groups.map(({ reason, type, field, producer, owner, events }) => [
    reason,
    type,
    field,
    producer,
    owner,
    count(events),
  ]);
  const newest = events.map(
    ({ received_at, type, id, state, message }) => `${received_at} ${type} ${id} (${state}): ${message}`,
  );
  return [table([["reason", "type", "field", "producer", "owner", "events"], ...rows], 5), newest.join("\n")].join(
    "\n\n",
  );
}

function describeReplay(
  { id, replayed, already_stored, still_rejected, message, not_replayable }: ReplayReport,
  dryRun?: boolean,
): string {
  return [
    `${dryRun ? "Would replay" : "Replayed"} ${plural(replayed, "event")}${id === null ? "" : `, as import ${id}`}.`,
    already_stored && `${count(already_stored)} had been stored already.`,
    still_rejected &&
      `${count(still_rejected)} are still rejected: ${message}. A server reads the schemas at its start.`,
    not_replayable &&
      `${count(not_replayable)} cannot be replayed: they broke more than a team's schema, came from a file, or lost fields for want of consent.`,
  ]
    .filter(Boolean)
    .join("\n");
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
        await withBackend(options, (backend) => backend.get<QuarantineReport>("/v1/quarantine", query)),
        describeQuarantine,
      );
    });

  withFilters(addCommand(group, "replay", "store the rejected events that now pass the team schemas"))
    .option("--dry-run", "count them, and store nothing")
    .action(async (options: Options & { dryRun?: boolean }) => {
      const body = { ...filterOf(options), dry_run: options.dryRun };
      const replay = await withBackend(options, (backend, onProgress) =>
        backend.post<ReplayReport>("/v1/quarantine/replays", body, {}, onProgress),
      );
      report(options, replay, () => describeReplay(replay, options.dryRun));
    });
}
