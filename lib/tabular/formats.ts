import { UserError } from "../user-error.ts";

export type TableFormat = "csv" | "tsv" | "ndjson" | "parquet";
export type Compression = "gzip" | "zstd";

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
const COMPRESSED = /\.(?:(gz|gzip)|zst|zstd)$/i;
const WORKBOOK = /\.(xls[xmb]?|ods|numbers)$/i;
const OTHER_ARCHIVE = /\.(zip|bz2|xz|lz4|snappy|deflate|7z|tar|tgz)$/i;

export function formatOf(name: string, override?: string): { format: TableFormat; compression?: Compression } {
  const plainName = name.replace(COMPRESSED, "");
  if (WORKBOOK.test(plainName))
    throw new UserError("invalid", `${name} is a workbook. Save it as CSV, and import that.`);
  const extension = (override?.replace(COMPRESSED, "") ?? plainName).toLowerCase().split(".").pop() ?? "";
  const format = FORMATS.get(extension);
  const compressed = COMPRESSED.exec(override ?? "") ?? COMPRESSED.exec(name);
  if (format) return { format, compression: compressed ? (compressed[1] ? "gzip" : "zstd") : undefined };
  if (!override && OTHER_ARCHIVE.test(plainName))
    throw new UserError(
      "invalid",
      `${name} is packed in a way that Joinery does not read. Unpack it, or use gzip or zstd.`,
    );
  const problem = override ? `There is no format "${override}"` : `The name ${name} does not say what format it is`;
  throw new UserError("invalid", `${problem}. Give --format csv, tsv, ndjson or parquet.`);
}
