import { createReadStream, createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { ClickHouseLogLevel, createClient, type DataFormat } from "@clickhouse/client";
import { v4 as uuid } from "uuid";
import { HOUR } from "../time/duration.ts";
import { type Connection, type Engine, SETTINGS } from "./connection.ts";

const SHARD_SETTINGS = {
  // Subqueries read temporary tables, which only the asking node has.
  prefer_global_in_and_join: 1,
  distributed_product_mode: "global",
  distributed_foreground_insert: 1,
  parallel_distributed_insert_select: "0",
  skip_unavailable_shards: 0,
} as const;

/** ClickHouse servers over HTTP. Each connection is a server session, which holds its temporary tables. */
export function serverEngine(urls: readonly string[], cluster?: string): Engine {
  async function connect(database?: string, node = 0): Promise<Connection> {
    const address = new URL(urls[node] ?? "");
    address.pathname = "/";
    const client = createClient({
      url: address,
      database,
      application: "joinery",
      session_id: uuid(),
      max_open_connections: 1,
      request_timeout: HOUR,
      log: { level: ClickHouseLogLevel.OFF },
      // Without the wait, an error after the first byte of a result would come with status 200.
      clickhouse_settings: {
        ...SETTINGS,
        ...(cluster && SHARD_SETTINGS),
        wait_end_of_query: 1,
        session_timeout: "600",
      },
    });
    return {
      client,
      async exportTo(file, query, format) {
        const { stream } = await client.exec({
          query,
          clickhouse_settings: { default_format: format as DataFormat, enable_http_compression: 1 },
          http_headers: format === "Native" ? { "Accept-Encoding": "zstd" } : {},
          decompress_response_stream: false,
        });
        await pipeline(stream, createWriteStream(file));
      },
      async importFrom(file, table, format) {
        const { stream } = await client.exec({
          query: `INSERT INTO ${table} FORMAT ${format}`,
          values: createReadStream(file),
          http_headers: format === "Native" ? { "Content-Encoding": "zstd" } : {},
        });
        await stream.toArray();
      },
    };
  }
  return { exclusive: false, nodes: urls.length, cluster, connect };
}
