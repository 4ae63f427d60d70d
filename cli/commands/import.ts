import { type Command, Option } from "commander";
import { count, plural } from "../../lib/figures.ts";
import { readTextFile } from "../../lib/json/yaml-file.ts";
import { UserError } from "../../lib/user-error.ts";
import type { ImportListing, ImportReport } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { report, table, warn } from "../output.ts";

interface Options extends SharedOptions {
  mapping?: string;
  format?: string;
  complete?: boolean;
  endsAt?: string;
  allowLookalikes?: boolean;
  dryRun?: boolean;
  undo?: boolean;
  list?: boolean;
}

const SHOWN_REJECTIONS = 50;

function describe(result: ImportReport): string {
  const events = Object.entries(result.events).flatMap(([type, number]) => (number ? plural(number, type) : []));
  const end = result.ends_at ? ` The log ends at ${result.ends_at}.` : "";
  const read = `Read ${plural(result.rows, "row")}: ${[...events, `${count(result.rejected)} rejected`].join(", ")}.${end}`;
  if (result.dry_run)
    return [...result.samples.map((event) => JSON.stringify(event)), read, "Nothing was stored."].join("\n");
  return `${read}\nImport ${result.id} stored ${plural(result.stored, "new event")}; ${count(result.already_imported)} imported before, ${plural(result.duplicates, "duplicate")}.`;
}

function warnOfProblems({ rejected, rejections, warnings }: ImportReport): void {
  for (const { file, line, message } of rejections.slice(0, SHOWN_REJECTIONS)) warn(`${file}:${line}: ${message}`);
  if (rejected > SHOWN_REJECTIONS)
    warn(`and ${count(rejected - SHOWN_REJECTIONS)} more; --json lists ${count(rejections.length)}`);
  for (const warning of warnings) warn(warning);
}

function describeImports(imports: ImportListing[]): string {
  const rows = imports.map(({ id, imported_at, ends_at, files, events, undone }) => [
    String(id),
    imported_at,
    ends_at ?? "",
    `${files.join(", ")}${undone ? " (undone)" : ""}`,
    count(events),
  ]);
  return rows.length
    ? table([["id", "imported", "log ends", "files", "new events"], ...rows], 4)
    : "Nothing has been imported.";
}

async function undo(names: string[], options: Options): Promise<void> {
  const { imports } = await withBackend(options, (backend, onProgress) =>
    backend.call("POST /v1/imports/undo", { body: { imports: names, dry_run: options.dryRun }, onProgress }),
  );
  const lineOf = ({ id, files, undone }: ImportListing): string =>
    `${undone ? "Already withdrawn:" : options.dryRun ? "Would withdraw" : "Withdrew"} import ${id} (${files.join(", ")}).`;
  report(options, imports, () =>
    [...imports.map(lineOf), "Revisions that are built keep their rows; the next build drops them."].join("\n"),
  );
}

export function addImport(program: Command): void {
  addCommand(program, "import [files...]", "import files, folders or patterns of CSV, TSV, JSON or Parquet")
    .option("--mapping <file>", "says which events each row yields; a file of events needs none")
    .option("--format <name>", "csv, tsv, ndjson or parquet, if the extension does not say")
    .option("--ends-at <time>", "when the log ends, if not at its latest impression or outcome")
    .option("--complete", "the files hold every outcome of their impressions")
    .option("--allow-lookalikes", "events that look like an earlier import's, under other ids, are different events")
    .option("--dry-run", "show sample events and counts, and store nothing")
    .addOption(new Option("--undo", "withdraw the latest import, or those named by id or file").conflicts("list"))
    .option("--list", "show the imports")
    .action(async (names: string[], options: Options) => {
      if (options.undo) return undo(names, options);
      if (options.list) {
        const { imports } = await withBackend(options, (backend) => backend.call("GET /v1/imports"));
        return report(options, imports, describeImports);
      }
      if (names.length === 0) throw new UserError("invalid", "Name the files to import.");
      // Loaded late, so that other commands do not wait for the library of patterns.
      const { listParts } = await import("../../lib/tabular/parts.ts");
      const request = {
        files: names.flatMap(listParts).map((part) => ({ ...part, path: part.name })),
        mapping: options.mapping === undefined ? undefined : readTextFile(options.mapping),
        format: options.format,
        complete: options.complete,
        ends_at: options.endsAt,
        allow_lookalikes: options.allowLookalikes,
        dry_run: options.dryRun,
      };
      const result = await withBackend(options, (backend, onProgress) => backend.importFiles(request, onProgress));
      warnOfProblems(result);
      report(options, result, describe);
      if (result.rejected > 0) process.exitCode = 1;
    });
}
