import type { ClickHouseClient } from "@clickhouse/client";
import { sql } from "./sql.ts";

/** A Native file is compressed with zstd, and its name ends in `.zst`. */
export type ExportFormat = "Parquet" | "CSVWithNames" | "JSONEachRow" | "JSONCompactEachRow" | "Native";

export type ImportFormat = "Native" | "TabSeparatedWithNames";

/** The seam between the embedded engine and a server. A connection runs one statement at a time. */
export interface Connection {
  client: ClickHouseClient;
  /** Writes a query's result to a local file without holding it in memory. */
  exportTo(file: string, query: string, format: ExportFormat): Promise<void>;
  /** Inserts a local file, matching columns by name. `table` is quoted. */
  importFrom(file: string, table: string, format: ImportFormat): Promise<void>;
  /** Of an engine that keeps quiet about failed writes: see `failed-writes.ts`. */
  guardWrites?(): () => Promise<void>;
  watchMerges?(): () => Promise<void>;
}

export interface Engine {
  /** No other process can be using the store. */
  exclusive: boolean;
  nodes: number;
  /** The servers' own name for the nodes as shards, if they are. */
  cluster?: string;
  /** To the first node by default. */
  connect(database?: string, node?: number): Promise<Connection>;
}

const MIB = 2 ** 20;
const QUERY_MEMORY = 1536 * MIB;

/** Each thread of a sort spills to disk by itself, so they share out half of a query's memory. */
export const sortingOn = (threads: number): Record<string, number> => ({
  max_bytes_before_external_sort: Math.floor(QUERY_MEMORY / 2 / threads),
  // By default a sort also waits to spill until it has half of the machine's memory, which is over a query's limit.
  max_bytes_ratio_before_external_sort: 0,
});

/** Everything that our SQL assumes, so that neither the host nor a server's defaults change a result. */
export const SETTINGS: Record<string, string | number> = {
  session_timezone: "UTC",
  async_insert: 0,
  enable_analyzer: 1,
  prefer_column_name_to_alias: 1,
  join_use_nulls: 0,
  joined_subquery_requires_alias: 0,
  precise_float_parsing: 1,
  // Our statements are each run with new literals, so compiling or caching them only costs time.
  compile_expressions: 0,
  compile_aggregate_expressions: 0,
  compile_sort_description: 0,
  use_query_condition_cache: 0,
  input_format_skip_unknown_fields: 0,
  input_format_with_names_use_header: 1,
  input_format_tsv_empty_as_default: 1,
  output_format_json_quote_64bit_integers: 0,
  output_format_json_escape_forward_slashes: 0,
  output_format_json_named_tuples_as_objects: 1,
  output_format_parquet_compression_method: "snappy",
  output_format_parquet_string_as_string: 1,
  output_format_parquet_write_bloom_filter: 0,
  // A column of ids fills its dictionary and is then encoded again without one.
  output_format_parquet_max_dictionary_size: MIB / 16,
  output_format_parquet_row_group_size_bytes: 64 * MIB,
  format_csv_null_representation: "",
  date_time_output_format: "iso",
  max_query_size: 16 * MIB,
  max_ast_elements: 1_000_000,
  max_memory_usage: QUERY_MEMORY,
  max_bytes_before_external_group_by: 512 * MIB,
  // A guess at a server's threads.
  ...sortingOn(16),
  min_insert_block_size_bytes: 128 * MIB,
};

/** Settings under which an insert into one partition is one atomic write. */
export const AS_ONE_BLOCK = sql`
  max_insert_threads = 1, max_threads = 1, min_insert_block_size_rows = ${2 ** 40}, min_insert_block_size_bytes = ${2 ** 40}`;

export const isOutOfMemory = (error: unknown): boolean => (error as { code?: string }).code === "241";
