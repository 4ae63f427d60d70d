import { randomBytes } from "node:crypto";
import { sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";

// Each row of the inbox has a source and an offset. A source is one writer's run of rows, whose offsets have no gaps. A
// stream is the sequence that the offsets count in, and settling keeps one cursor for each stream. A collector's source
// is its own stream. A Kafka partition is one stream with a source `<stream>#<run>` for each run of a sink, and those
// sources overlap where Kafka delivered messages again.

export const IMPORT_SOURCE_PREFIX = "import-";
export const KAFKA_SOURCE_PREFIX = "kafka-";
/** The rows of an import are spread over this many values of `bucket`, by their ids. */
export const IMPORT_BUCKETS = 4096;

export const newSource = (prefix: string): string => `${prefix}${randomBytes(8).toString("hex")}`;
export const streamOf = (source: string): string => source.replace(/#.*/, "");

/** Adds the source and the offset to a row, which is a JSON object as text. Offsets start at 1. */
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
