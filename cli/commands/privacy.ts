import type { Command } from "commander";
import { count, plural } from "../../lib/figures.ts";
import { sumOf } from "../../lib/groups.ts";
import type { Download, Receipt } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { requireStore, writeWhole } from "../files.ts";
import { addCommand, commandLine, type SharedOptions, wholeNumber } from "../options.ts";
import { report, table, warn } from "../output.ts";
import { spellingsOf } from "../pasted.ts";

function describeDownload({ dataset, revision, sample, pulled_by, last_pulled_at, held_them }: Download): string {
  const pulled = last_pulled_at
    ? `pulled by ${pulled_by.join(", ")}, last at ${last_pulled_at}`
    : "older than the record of pulls";
  return `  ${dataset} revision ${revision}${sample ? " with its sample" : ""}, ${pulled}${held_them ? "" : " (it may hold them)"}`;
}

function describeReceipt(
  { id, matched, verified_at, removed, downloads, backups, warnings }: Receipt,
  options: SharedOptions,
): string {
  if (!verified_at) {
    return `Recorded as ${id}. They are no longer served. A server applies it within minutes, and so does \`${commandLine(options, "erasures apply")}\`.`;
  }
  const rows = Object.entries(removed).map(([name, number]) => [`  ${name}`, count(number)]);
  return [
    ...(matched === 0
      ? [`Erasure ${id} removed nothing.`]
      : [`Erasure ${id} was verified at ${verified_at}.`, `Rows removed:\n${table(rows)}`]),
    ...(downloads.length + backups.length ? ["Tell the holders of these copies:"] : []),
    ...downloads.map(describeDownload),
    ...backups.map(({ at, actor }) => `  the backup that ${actor} took at ${at}`),
    ...warnings.map((warning) => `Warning: ${warning}`),
  ].join("\n");
}

function describeReceipts(receipts: Receipt[]): string {
  if (receipts.length === 0) return "No erasure has been requested.";
  const rows = receipts.map(({ id, requested_at, requested_by, verified_at, people, matched, removed }) => [
    ...[id, requested_at, requested_by, verified_at ? (matched === 0 ? "nobody matched" : verified_at) : "pending"],
    ...[count(people), matched === null ? "" : count(matched), count(sumOf(Object.values(removed), Number))],
  ]);
  return table([["id", "requested", "by", "verified", "people", "matched", "rows"], ...rows], 4);
}

function addErasures(program: Command): void {
  const group = program.command("erasures").description("list and apply erasures, and save their ledger");

  addCommand(group, "list", "show the receipts, newest first; --json has them whole", { isDefault: true })
    .option("--limit <number>", "how many", wholeNumber(1, 9999), 100)
    .action(async (options: SharedOptions & { limit: number }) => {
      const { erasures } = await withBackend(options, (backend) =>
        backend.call("GET /v1/erasures", { query: { limit: options.limit } }),
      );
      report(options, erasures, describeReceipts);
    });

  addCommand(group, "apply", "apply those that are pending, in one pass").action(async (options: SharedOptions) => {
    requireStore(options);
    const result = await withBackend(options, (backend, onProgress) =>
      backend.call("POST /v1/erasures/runs", { onProgress }),
    );
    report(options, result, () => "No erasure is pending.");
  });

  addCommand(group, "save <file>", "write the ledger that a restore needs").action(
    async (file: string, options: SharedOptions) => {
      requireStore(options);
      const marks = await withBackend(options, (backend, onProgress) =>
        writeWhole(file, 0o600, (open) => backend.download("GET /v1/erasures/ledger", { open, onProgress })),
      );
      report(options, { file, marks }, () => `Wrote ${plural(marks, "mark")} to ${file}.`);
    },
  );
}

export function addPrivacy(program: Command): void {
  addCommand(program, "erase", "remove people everywhere, and return when that is verified")
    .requiredOption("--user <id...>", "your own id of the user, or of several")
    .option("--no-wait", "only record the request")
    .action(async (options: SharedOptions & { user: string[]; wait: boolean }) => {
      requireStore(options);
      const user_ids = options.user.flatMap(spellingsOf);
      if (user_ids.length > options.user.length)
        warn("An id with spaces around it is erased both with and without them, and counts as two ids.");
      const receipt = await withBackend(options, (backend, onProgress) =>
        backend.call("POST /v1/erasures", { body: { user_ids, wait: options.wait }, onProgress }),
      );
      report(options, receipt, () => describeReceipt(receipt, options));
    });

  addErasures(program);

  addCommand(program, "access", "write all that is held about a person to an NDJSON file")
    .requiredOption("--user <id>", "your own id of the user")
    .requiredOption("-o, --output <file>", "the file")
    .action(async (options: SharedOptions & { user: string; output: string }) => {
      requireStore(options);
      const { user, output: file } = options;
      const rows = await withBackend(options, async (backend, onProgress) => {
        for (const user_id of spellingsOf(user)) {
          const held = await writeWhole(file, 0o600, (open) =>
            backend.download("POST /v1/access", { body: { user_id }, open, onProgress }),
          );
          if (held > 0) return held;
        }
        return 0;
      });
      report(options, { file, rows }, () => `Wrote ${plural(rows, "row")} to ${file}.`);
    });
}
