import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { ClickHouseClient } from "@clickhouse/client";
import { UserError } from "../user-error.ts";
import { identifier, type Sql, sql } from "./sql.ts";

// chdb does not raise an error when a write fails, as on a full disk (its WriteBufferFromFileDescriptor.cpp). It only
// counts it, and an insert, a merge or an export goes on with short files. So we watch that count.

/** The engine's count, which is one for the process, and the second at which it was asked. */
interface Reading {
  failed: number;
  at: number;
  /** The same moment on the monotonic clock, in milliseconds. */
  uptime: number;
}

/** Well within the shortest `old_parts_lifetime`, after which the parts that a merge replaced are deleted. */
const WATCH_MS = 1000;

const moment = (): Omit<Reading, "failed"> => ({ at: Math.floor(Date.now() / 1000), uptime: performance.now() });

let latest: Reading = { failed: 0, ...moment() };

const rowsOf = async <Row>(client: ClickHouseClient, query: Sql): Promise<Row[]> =>
  (await client.query({ query: query.text, format: "JSONEachRow" })).json<Row>();

async function read(client: ClickHouseClient): Promise<Reading> {
  const asked = moment();
  const query = sql`SELECT value FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'`;
  const [{ value: failed = 0 } = {}] = await rowsOf<{ value: number }>(client, query);
  if (failed >= latest.failed) latest = { failed, ...asked };
  return { failed, ...asked };
}

/** As it starts, the engine sets a damaged part aside and takes back those that it replaced. Nothing else repairs one. */
async function stopIfDamaged(client: ClickHouseClient, { at, uptime }: Reading): Promise<void> {
  // The wall clock may have stepped back since that reading.
  const since = Math.min(at, Math.floor((Date.now() - (performance.now() - uptime)) / 1000)) - 1;
  const parts = await rowsOf<Record<"database" | "table" | "name", string>>(
    client,
    sql`SELECT database, table, name FROM system.parts WHERE active AND modification_time >= ${since}`,
  );
  for (const { database, table, name } of parts) {
    const check = sql`
      CHECK TABLE ${identifier(database)}.${identifier(table)} PART ${name} SETTINGS check_query_single_value_result = 1`;
    const [{ result } = { result: 1 }] = await rowsOf<{ result: number }>(client, check).catch((error) => {
      // NO_SUCH_DATA_PART: it has been merged, so it could be read.
      if (error.code === "232") return [];
      throw error;
    });
    if (result) continue;
    writeSync(2, `A write to the table ${table} failed. Free some disk and start Joinery again; nothing is lost.\n`);
    // An orderly end would let the engine delete the replaced parts.
    process.kill(process.pid, "SIGKILL");
  }
}

/** Gives a check that throws if any write has failed since about now. */
export function guardWrites(client: ClickHouseClient): () => Promise<void> {
  const start = latest;
  return async () => {
    if ((await read(client)).failed === start.failed) return;
    await stopIfDamaged(client, start);
    throw new UserError("unavailable", "A write to the data folder failed. Is its disk full?");
  };
}

/** Watches what the engine writes by itself. Gives the function that ends this, after a last look. */
export function watchMerges(client: ClickHouseClient): () => Promise<void> {
  const ending = new AbortController();
  let clean = latest;
  async function look(): Promise<void> {
    const now = await read(client);
    if (now.failed !== clean.failed) {
      // A merge that is running may have had the failure, and its part is yet to come.
      const running = await rowsOf(client, sql`SELECT 1 FROM system.merges LIMIT 1`);
      await stopIfDamaged(client, clean);
      if (running.length) return;
    }
    clean = now;
  }
  const watching = (async () => {
    while (!ending.signal.aborted) {
      await sleep(WATCH_MS, undefined, { signal: ending.signal, ref: false }).catch(() => {});
      // It is tried again in a second.
      await look().catch(() => {});
    }
  })();
  return () => {
    ending.abort();
    return watching;
  };
}
