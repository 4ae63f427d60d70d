import { createWriteStream } from "node:fs";
import { mkdtemp, rm, symlink } from "node:fs/promises";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Connection } from "../clickhouse/connection.ts";
import { identifier, list, type Sql, sql } from "../clickhouse/sql.ts";
import { isObject } from "../json/canonical.ts";
import { parseLenient } from "../json/parse.ts";
import { shorten } from "../json/schema-errors.ts";
import { DAY } from "../time/duration.ts";
import { messageOf, UserError } from "../user-error.ts";
import { cutAtLines } from "./chunks.ts";
import type { Compression } from "./formats.ts";
import { holdersOf, looseName, suggestName } from "./names.ts";
import type { Chunk, ParquetLayout, SourceFile, Table } from "./table.ts";
import { NotText, readBytes, readText } from "./text.ts";

export interface ParquetOptions {
  connection: Connection;
  /** For temporary files. */
  folder: string;
  /** Columns that the file must have. */
  needed: string[];
  /** Columns that are read if the file has them. Undefined for all. */
  wanted?: string[];
  rowLimit: number;
  chunkSize: number;
}

interface Column {
  name: string;
  type: string;
}

const READ_SETTINGS = sql`
  input_format_parquet_local_time_as_utc = 0, input_format_parquet_enable_json_parsing = 0,
  input_format_parquet_preserve_order = 1, parallelize_output_from_storages = 0, max_insert_threads = 1,
  input_format_parquet_memory_high_watermark = ${128 * 2 ** 20}, max_block_size = 8192, schema_inference_use_cache_for_file = 0`;

/** pandas stores the numbers of its rows under such a name. */
const ROW_NUMBERS = /^__index_level_\d+__$/;
const DATE = /^(Nullable\()?Date32\)?$/;

const FLOAT = /\bFloat\d+(?=[,)]|$)/g;
const LONG_NUMBER = String.raw`[:,\[]-?\d{16}`;

const floatBitsOf = ({ type }: Column): number => Number(/^(?:Array\(|Nullable\()*Float(\d+)\)*$/.exec(type)?.[1] ?? 0);

/** A date is read as its number of days, since the engine's own type cannot hold 9999-12-31. */
const typeToRead = ({ type }: Column): string => (DATE.test(type) ? "Nullable(Int32)" : type);

function selected(column: Column): Sql {
  const [name, { type }] = [identifier(column.name), column];
  if (DATE.test(type)) return sql`left(toString(fromUnixTimestamp64Milli(toInt64(${name}) * ${DAY}, 'UTC')), 10)`;
  // As JSON, a large float would pass for an exact integer, and a timestamp without a zone for one in UTC.
  const asText = type.replaceAll(floatBitsOf(column) ? FLOAT : /DateTime64\(\d\)/g, "String");
  return asText === type ? name : sql`CAST(${name}, ${asText})`;
}

/**
 * Floats in a struct or a map come as JSON, so a large one passes for an exact integer there. For a cell that has so long a
 * number, this gives the JSON of a copy with flags in place of its floats, which shows where they are.
 */
function floatMask(column: Column): Sql {
  const name = identifier(column.name);
  const withFlags = sql`CAST(${name}, ${column.type.replaceAll(FLOAT, "Bool")})`;
  return sql`if(match(toJSONString(${name}), ${LONG_NUMBER}), toJSONString(${withFlags}), NULL)`;
}

const hasNestedFloats = (column: Column): boolean => !floatBitsOf(column) && column.type.search(FLOAT) >= 0;

function chooseColumns(file: string, all: Column[], { needed, wanted }: ParquetOptions): Column[] {
  const names = all.map(({ name }) => name);
  const missing = needed.find((name) => !holdersOf(name).some((holder) => names.map(looseName).includes(holder)));
  if (missing !== undefined) {
    throw new UserError(
      "invalid",
      `${file} has no column ${missing}.${suggestName(missing, names)} It has: ${shorten(names.join(", "), 400)}. ` +
        "A --mapping names the columns to use.",
    );
  }
  const holders = new Set([...needed, ...(wanted ?? [])].flatMap(holdersOf));
  const chosen = all.filter(({ name }) => holders.has(looseName(name)) || (!wanted && !ROW_NUMBERS.test(name)));
  return chosen.length ? chosen : all.slice(0, 1);
}

async function convert(name: string, parquet: string, jsonLines: string, options: ParquetOptions): Promise<Column[]> {
  const { client, exportTo } = options.connection;
  const query = sql`
    DESCRIBE file(${parquet}, 'Parquet') SETTINGS ${READ_SETTINGS}, print_pretty_type_names = 0,
      input_format_parquet_skip_columns_with_unsupported_types_in_schema_inference = ${options.wanted !== undefined}`;
  const all = await (await client.query({ query: query.text, format: "JSONEachRow" })).json<Column>();
  const columns = chooseColumns(name, all, options);
  const structure = columns.map((column) => `${identifier(column.name).text} ${typeToRead(column)}`).join(", ");
  const cells = columns.map((column, index) => sql`${selected(column)} AS ${identifier(`cell ${index}`)}`);
  if (columns.some(hasNestedFloats))
    cells.push(sql`[${list(columns.map((column) => (hasNestedFloats(column) ? floatMask(column) : sql`NULL`)))}]`);
  const rows = sql`SELECT ${list(cells)} FROM file(${parquet}, 'Parquet', ${structure}) SETTINGS ${READ_SETTINGS}`;
  await exportTo(jsonLines, rows.text, "JSONCompactEachRow");
  return columns;
}

/** The engine rewrites the columns as lines of JSON in a temporary file, which takes disk but no memory. */
export async function openParquet(
  file: SourceFile,
  compression: Compression | undefined,
  options: ParquetOptions,
): Promise<Table> {
  const [{ name }, { rowLimit, chunkSize }] = [file, options];
  const folder = await mkdtemp(join(options.folder, "parquet-"));
  // Under a plain name, since the engine reads `*`, `?` and braces in a path as patterns.
  const [parquet, jsonLines] = [join(folder, "source.parquet"), join(folder, "rows.ndjson")];
  let columns: Column[];
  try {
    if (compression) await pipeline(readBytes(file, compression), createWriteStream(parquet));
    else await symlink(resolve(file.path), parquet);
    columns = await convert(name, parquet, jsonLines, options);
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(
      "invalid",
      `Cannot read ${name} as Parquet: ${shorten(messageOf(error).replaceAll(parquet, name), 300)}`,
    );
  }
  async function* chunks(): AsyncGenerator<Chunk> {
    const text = readText(readBytes({ ...file, path: jsonLines }), name);
    try {
      yield* cutAtLines(text, { firstLine: 1, size: chunkSize, lineLimit: rowLimit });
    } catch (error) {
      if (!(error instanceof NotText)) throw error;
      const suspects = columns.filter(({ type }) => type.includes("String")).map((column) => column.name);
      throw new UserError(
        "invalid",
        `${name} holds bytes that are not text in one of the columns ${suspects.join(", ")}. Export it as hex, or map only the others.`,
      );
    }
    await rm(folder, { recursive: true });
  }
  const [names, floatBits] = [columns.map((column) => column.name), columns.map(floatBitsOf)];
  return { layout: { kind: "parquet", name, rowLimit, columns: names, floatBits }, chunks: chunks() };
}

function toFloats(cell: unknown): unknown {
  if (Array.isArray(cell)) return cell.map(toFloats);
  if (typeof cell !== "string" || cell.endsWith("nan")) return null;
  return Number(cell.replace("inf", "Infinity"));
}

/** Turns back into numbers the floats that were taken for long integers, and so kept as digits. */
function restoreFloats(cell: unknown, mask: unknown): unknown {
  if (typeof mask === "boolean") return typeof cell === "string" ? Number(cell) : cell;
  if (Array.isArray(cell) && Array.isArray(mask)) return cell.map((element, at) => restoreFloats(element, mask[at]));
  if (!isObject(cell) || !isObject(mask)) return cell;
  return Object.fromEntries(Object.entries(cell).map(([name, member]) => [name, restoreFloats(member, mask[name])]));
}

export function parseParquetRow(text: string, { floatBits }: ParquetLayout): unknown[] {
  const cells = parseLenient(text, true) as unknown[];
  const masks = (cells.length > floatBits.length ? cells.pop() : []) as (string | null)[];
  for (let index = 0; index < cells.length; index++) {
    const mask = masks[index];
    if (floatBits[index]) cells[index] = toFloats(cells[index]);
    else if (mask) cells[index] = restoreFloats(cells[index], JSON.parse(mask));
  }
  return cells;
}
