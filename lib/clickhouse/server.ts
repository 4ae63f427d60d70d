import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { ClickHouseLogLevel, createClient } from "@clickhouse/client";
import { v4 as uuid } from "uuid";
import { HOUR } from "../time/duration.ts";
import { type Connection, type Engine, SETTINGS } from "./connection.ts";

/** A ClickHouse server over HTTP. Each connection is a server session, which holds its temporary tables. */
export function serverEngine(url: string): Engine {
  const address = new URL(url);
  address.pathname = "/";

  async function connect(database?: string): Promise<Connection> {
    const client = createClient({
      url: address,
      database,
      application: "joinery",
      session_id: uuid(),
      max_open_connections: 1,
      request_timeout: HOUR,
      log: { level: ClickHouseLogLevel.OFF },
      // Without the wait, an error after the first byte of a result would come with status 200.
      clickhouse_settings: { ...SETTINGS, wait_end_of_query: 1, session_timeout: "600" },
    });
    return {
      client,
      async exportTo(file, query, format) {
        const { stream } = await client.exec({ query, clickhouse_settings: { default_format: format } });
        await pipeline(stream, createWriteStream(file));
      },
    };
  }
  return { exclusive: false, connect };
}
