import { randomBytes } from "node:crypto";
import { sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";

// A source is one writer's unbroken run of rows, in order of offset. A stream is what the offsets count. A collector's
// source is a stream by itself. A Kafka partition is a stream that sinks read in runs named `<stream>#<run>`, which
// overlap where Kafka delivered messages again.

export const IMPORT_SOURCE_PREFIX = "import-";
export const KAFKA_SOURCE_PREFIX = "kafka-";
/** The rows of an import are spread over this many values of `bucket`, by their ids. */
export const IMPORT_BUCKETS = 4096;

export const newSource = (prefix: string): string => `${prefix}${randomBytes(8).toString("hex")}`;
export const streamOf = (source: string): string => source.replace(/#.*/, "");

/** Tags a row, a JSON object as text. Offsets start at 1. */
export const inboxLine = (row: string, source: string, offset: number): string =>
  `{"source":"${source}","offset":${offset},${row.slice(1)}`;

/** The rows take the offsets after `offset`. */
export const inboxLines = (rows: readonly string[], source: string, offset: number): string =>
  rows.map((row, index) => inboxLine(row, source, offset + index + 1)).join("\n");

export interface LiveSource {
  source: string;
  first: number;
  last: number;
  /** The latest `received_at`. */
  latest: number;
}

/** The sources that are not imports, by their first offset. */
export const readLiveSources = (db: Db): Promise<LiveSource[]> =>
  db.rows(sql`
    SELECT source, min(offset) AS first, max(offset) AS last, max(received_at) AS latest
    FROM inbox WHERE NOT startsWith(source, ${IMPORT_SOURCE_PREFIX}) GROUP BY source ORDER BY first`);
