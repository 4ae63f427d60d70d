import { readFileSync, statSync } from "node:fs";
import { availableParallelism, uptime } from "node:os";
import { join } from "node:path";
import { createClient } from "@clickhouse/client";
import { UserError } from "../user-error.ts";
import { type Connection, type Engine, SETTINGS, sortingOn } from "./connection.ts";
import { guardWrites, watchMerges } from "./failed-writes.ts";
import { identifier, list, Sql, sql } from "./sql.ts";

/** The engine gives the same error whether another process has its lock or the folder is unusable. */
export class CannotOpenStore extends UserError {
  constructor(path: string, cause?: unknown) {
    super("unavailable", `Cannot open the store in ${path}. Is another joinery using it?`, { cause });
  }
}

/** ClickHouse inside this process. The only module that imports chdb, whose hook is marked experimental. */
export function embeddedEngine(path: string): Engine {
  async function connect(database?: string): Promise<Connection> {
    // Loaded late: commands that talk to a server should not map a 500 MB library.
    const { createChdbConnection } = await import("chdb/connection");
    // Loading took long enough for another process to take the lock, and the engine would print an error of its own.
    if (!database && processHolding(path)) throw new CannotOpenStore(path);
    let connection: ReturnType<typeof createChdbConnection>;
    try {
      connection = createChdbConnection({ path });
    } catch (cause) {
      throw new CannotOpenStore(path, cause);
    }
    const client = createClient({ connection: connection as never });
    const settings = Object.entries({ ...SETTINGS, ...sortingOn(availableParallelism()) }).map(
      ([name, value]) => sql`${identifier(name)} = ${value}`,
    );
    await client.command({ query: sql`SET ${list(settings)}`.text });
    if (database) await client.command({ query: sql`USE ${identifier(database)}`.text });
    return {
      client,
      guardWrites: () => guardWrites(client),
      watchMerges: () => watchMerges(client),
      async exportTo(file, query, format) {
        const confirmWrites = guardWrites(client);
        await client.command({ query: sql`INSERT INTO FUNCTION file(${file}, ${format}) ${new Sql(query)}`.text });
        await confirmWrites();
      },
      async importFrom(file, table, format) {
        const insert = sql`
          INSERT INTO ${new Sql(table)} FROM INFILE ${file} SETTINGS input_format_parallel_parsing = 0 FORMAT ${new Sql(format)}`;
        await client.command({ query: insert.text });
      },
    };
  }
  return { exclusive: true, nodes: 1, connect };
}

/**
 * The live process that the engine's status file names, if it is not this one. A file from before the machine started
 * was left by a power cut, and its process id may be another program's by now. A jump of the clock makes a file look
 * that old too, so it is believed once the store has been found locked.
 */
export function processHolding(path: string, wasLocked = false): number | undefined {
  try {
    const status = join(path, "status");
    if (!wasLocked && statSync(status).mtimeMs < Date.now() - uptime() * 1000) return undefined;
    const pid = Number(/^PID: (\d+)/.exec(readFileSync(status, "utf8"))?.[1]);
    return pid !== process.pid && process.kill(pid, 0) ? pid : undefined;
  } catch {
    return undefined;
  }
}
