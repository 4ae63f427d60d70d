import { statSync } from "node:fs";
import type { Command } from "commander";
import type { ImportReport } from "../../jobs/import/import.ts";
import { readTextFile } from "../../lib/config/yaml-file.ts";
import { Refusal } from "../../lib/refusal.ts";
import { withBackend } from "../backend/connect.ts";
import { addCommand, type SharedOptions } from "../options.ts";
import { count, plural, report, warn, withProgress } from "../output.ts";

interface Options extends SharedOptions {
  mapping?: string;
  format?: string;
  complete?: boolean;
  dryRun?: boolean;
}

const SHOWN_REJECTIONS = 50;

function describe(result: ImportReport): string {
  const events = Object.entries(result.events).flatMap(([type, number]) => (number ? plural(number, type) : []));
  const read = `Read ${plural(result.rows, "row")}: ${[...events, `${count(result.rejected)} rejected`].join(", ")}.`;
  if (result.dry_run)
    return [...result.samples.map((event) => JSON.stringify(event)), read, "Nothing was stored."].join("\n");
  return `${read}\nStored ${plural(result.stored, "new event")}; ${count(result.already_imported)} imported before, ${plural(result.duplicates, "duplicate")}.`;
}

function warnOfProblems({ rejected, rejections, warnings }: ImportReport): void {
  for (const { file, line, message } of rejections.slice(0, SHOWN_REJECTIONS)) warn(`${file}:${line}: ${message}`);
  if (rejected > SHOWN_REJECTIONS)
    warn(`and ${count(rejected - SHOWN_REJECTIONS)} more; --json lists ${count(rejections.length)}`);
  for (const warning of warnings) warn(warning);
}

export function addImport(program: Command): void {
  addCommand(program, "import <files...>", "import CSV, TSV, NDJSON or Parquet files, plain or gzipped")
    .option("--mapping <file>", "says which events each row yields; a file of events needs none")
    .option("--format <name>", "csv, tsv, ndjson or parquet, if the extension does not say")
    .option("--complete", "the files hold every outcome of their impressions")
    .option("--dry-run", "show sample events and counts, and store nothing")
    .action(async (names: string[], options: Options) => {
      const missing = names.find((name) => !statSync(name, { throwIfNoEntry: false })?.isFile());
      if (missing) throw new Refusal("invalid", `${missing} does not exist, or is not a regular file`);
      const request = {
        files: names.map((name) => ({ name, path: name })),
        mapping: options.mapping === undefined ? undefined : readTextFile(options.mapping),
        format: options.format,
        complete: options.complete,
        dry_run: options.dryRun,
      };
      const result = await withBackend(options, (backend) =>
        withProgress((onProgress) => backend.importFiles(request, onProgress)),
      );
      warnOfProblems(result);
      report(options, result, describe);
      if (result.rejected > 0) process.exitCode = 1;
    });
}
