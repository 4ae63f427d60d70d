import { createWriteStream } from "node:fs";
import { stat, symlink } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { TextDecoder } from "node:util";
import type { Engine } from "../../../lib/clickhouse/connection.ts";
import { identifier, list, type Sql, sql } from "../../../lib/clickhouse/sql.ts";
import { shorten } from "../../../lib/json/schema-errors.ts";
import { messageOf, Refusal } from "../../../lib/refusal.ts";
import { parseExact, readJsonLines } from "./json-lines.ts";
import { readBytes, readText, type SourceFile, type Table } from "./table.ts";

const READ_SETTINGS = sql`
  input_format_parquet_local_time_as_utc = 0, input_format_parquet_preserve_order = 1, max_threads = 1,
  schema_inference_use_cache_for_file = 0`;

/** A timestamp without a zone becomes text without an offset, so that it is not taken for UTC unasked. */
function selected({ name, type }: { name: string; type: string }): Sql {
  const asText = type.replaceAll(/DateTime64\(\d\)/g, "String");
  return asText === type ? identifier(name) : sql`CAST(${identifier(name)}, ${asText}) AS ${identifier(name)}`;
}

async function convert(engine: Engine, parquet: string, jsonLines: string): Promise<string[]> {
  const { client, exportTo } = await engine.connect();
  try {
    const source = sql`file(${parquet}, 'Parquet')`;
    const query = sql`DESCRIBE ${source} SETTINGS ${READ_SETTINGS}`.text;
    const columns = await (await client.query({ query, format: "JSONEachRow" })).json<{ name: string; type: string }>();
    const rows = sql`SELECT ${list(columns.map(selected))} FROM ${source} SETTINGS ${READ_SETTINGS}`;
    await exportTo(jsonLines, rows.text, "JSONEachRow");
    return columns.map(({ name }) => name);
  } finally {
    await client.close();
  }
}

/** The engine rewrites the file as NDJSON in `folder`, which takes disk but no memory. */
export async function openParquet(
  file: SourceFile,
  bytes: () => Readable,
  engine: Engine,
  folder: string,
  rowLimit: number,
): Promise<Table> {
  // Under a plain name, since the engine reads `*`, `?` and braces in a path as patterns.
  const [parquet, jsonLines] = [join(folder, "source.parquet"), join(folder, "rows.ndjson")];
  let columns: string[];
  try {
    if (file.gzipped) await pipeline(bytes(), createWriteStream(parquet));
    else await symlink(resolve(file.path), parquet);
    columns = await convert(engine, parquet, jsonLines);
  } catch (error) {
    throw new Refusal(
      "invalid",
      `Cannot read ${file.name} as Parquet: ${shorten(messageOf(error).replaceAll(parquet, file.name), 300)}`,
    );
  }
  const converted = readBytes({ ...file, path: jsonLines, gzipped: false }, (await stat(jsonLines)).size);
  return { columns, batches: readJsonLines(readText(converted, file.name, new TextDecoder()), parseExact, rowLimit) };
}
