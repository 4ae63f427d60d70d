import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { extname } from "node:path";
import { type Command, Option } from "commander";
import { FILE_FORMATS, type FileFormat } from "../../jobs/datasets/export.ts";
import { plural } from "../../lib/figures.ts";
import type { OnProgress } from "../../lib/progress.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Manifest } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import type { Backend } from "../backend/remote.ts";
import { writeWhole } from "../files.ts";
import { addCommand, type Range, type SharedOptions, wholeNumber } from "../options.ts";
import { report, warn } from "../output.ts";
import { revisionName, warnAbout } from "./build.ts";

interface Options extends SharedOptions, Range {
  output: string;
  revision?: number;
  format?: FileFormat;
  sample?: boolean;
}

function formatOf({ output, format }: Options): FileFormat {
  const named = format ?? extname(output).slice(1).toLowerCase().replace("jsonl", "ndjson");
  if (Object.hasOwn(FILE_FORMATS, named)) return named as FileFormat;
  throw new UserError("invalid", `${output} must end in .parquet, .csv or .ndjson, or give --format`);
}

export async function pull(
  backend: Backend,
  dataset: string,
  { output, revision, format, from, to, sample }: Omit<Options, keyof SharedOptions>,
  onProgress: OnProgress,
): Promise<{ file: string; rows: number; manifest: Manifest }> {
  const manifest = await backend.call("GET /v1/datasets/:dataset/revisions/:revision", {
    params: { dataset, revision: revision ?? "latest" },
  });
  const input = { params: { dataset, revision: manifest.revision }, query: { format, from, to, sample }, onProgress };
  const rows = await writeWhole(output, 0o666, (open) =>
    backend.download("GET /v1/datasets/:dataset/revisions/:revision/examples", { ...input, open }),
  );
  return { file: output, rows, manifest };
}

export function addPull(program: Command): void {
  addCommand(program, "pull <dataset>", "download a revision of a dataset, such as feed@1")
    .requiredOption("-o, --output <file>", "a .parquet, .csv or .ndjson file")
    .option("--revision <number>", "which revision (default: the latest)", wholeNumber(1, 999_999_999))
    .option("--from <time>", "only examples shown at or after this date or time")
    .option("--to <time>", "only examples shown before it")
    .option("--sample", "the long-term sample, weighted, from its first example to this revision's last")
    .addOption(new Option("--format <name>", "overrides the extension").choices(Object.keys(FILE_FORMATS)))
    .action(async (dataset: string, options: Options) => {
      const format = formatOf(options);
      // Renaming over a device such as /dev/stdout would replace it.
      if (
        (existsSync(options.output) && !(await stat(options.output)).isFile()) ||
        /^\/dev\/(std|fd\/)/.test(options.output)
      ) {
        throw new UserError("invalid", `${options.output} is not a regular file`);
      }
      const pulled = await withBackend(options, (backend, onProgress) =>
        pull(backend, dataset, { ...options, format }, onProgress),
      );
      if (pulled.manifest.empty_because && pulled.rows === 0) warn(pulled.manifest.empty_because);
      warnAbout(pulled.manifest, options);
      report(
        options,
        pulled,
        ({ file, rows, manifest }) => `Wrote ${plural(rows, "example")} of ${revisionName(manifest)} to ${file}`,
      );
    });
}
