import { stat } from "node:fs/promises";
import type { Readable } from "node:stream";
import { TextDecoder } from "node:util";
import type { Project } from "../../../lib/project/project.ts";
import { Refusal } from "../../../lib/refusal.ts";
import type { MappingFile } from "../../../schemas/types/mapping.ts";
import { neededColumns } from "../mapping.ts";
import { openDelimited } from "./delimited.ts";
import { parseExact, readJsonLines } from "./json-lines.ts";
import { openParquet } from "./parquet.ts";
import { readBytes, readText, type SourceFile, type Table } from "./table.ts";

export type TableFormat = "csv" | "tsv" | "ndjson" | "parquet";

const FORMATS = new Map<string, TableFormat>([
  ["csv", "csv"],
  ["txt", "csv"],
  ["tsv", "tsv"],
  ["tab", "tsv"],
  ["ndjson", "ndjson"],
  ["jsonl", "ndjson"],
  ["json", "ndjson"],
  ["parquet", "parquet"],
  ["pq", "parquet"],
]);
const DELIMITERS = { csv: [",", ";", "\t", "|"], tsv: ["\t", ",", ";", "|"] };

export function formatOf(name: string, override?: string): { format: TableFormat; gzipped: boolean } {
  const extension = (override ?? name).toLowerCase().replace(/\.gz$/, "").split(".").pop() ?? "";
  const format = FORMATS.get(extension);
  if (format) return { format, gzipped: [name, override].some((text) => /\.gz$/i.test(text ?? "")) };
  const problem = override ? `There is no format "${override}"` : `The name ${name} does not say what format it is`;
  throw new Refusal("invalid", `${problem}. Give --format csv, tsv, ndjson or parquet.`);
}

/** `folder` is an empty one for temporary files. */
export async function openTable(
  project: Project,
  file: SourceFile,
  format: TableFormat,
  mapping: MappingFile,
  folder: string,
): Promise<Table> {
  const rowLimit = project.config.limits.body_bytes;
  const { size } = await stat(file.path);
  const bytes = (): Readable => readBytes(file, size);
  if (format === "parquet") return openParquet(file, bytes, project.localEngine, folder, rowLimit);
  const text = readText(bytes(), file.name, new TextDecoder(mapping.encoding, { fatal: true }));
  // A file of events is read as the collector would read it.
  if (format === "ndjson") return { batches: readJsonLines(text, mapping.events ? parseExact : JSON.parse, rowLimit) };
  return openDelimited(text, {
    name: file.name,
    needed: neededColumns(mapping),
    quotes: mapping.quotes ?? true,
    hasHeader: mapping.header ?? true,
    delimiters: mapping.delimiter ? [mapping.delimiter.replace(/^(\\t|tab)$/, "\t")] : DELIMITERS[format],
    rowLimit,
  });
}
