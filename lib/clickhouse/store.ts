import pLimit, { type LimitFunction } from "p-limit";
import { UserError } from "../user-error.ts";
import type { Connection, Engine, ExportFormat, ImportFormat } from "./connection.ts";
import { identifier, type Relation, type Sql, sql, tableNamed } from "./sql.ts";

/** The lifetime of some staged tables. */
export interface Scope {
  /** Takes over a table that was staged in an inner scope, so that it lasts as long as this one. */
  adopt(table: Relation): Relation;
}

/** One connection, lent for one piece of work. Await each call before making the next. */
export interface Db {
  run(statement: Sql): Promise<void>;
  /** 64-bit integers come back as numbers: select hashes with `toString`. */
  rows<Row>(query: Sql): Promise<Row[]>;
  /** For a query that always gives a row, such as an aggregate. */
  one<Row>(query: Sql): Promise<Row>;
  column<Value>(query: Sql): Promise<Value[]>;
  /** `jsonLines` holds one object a line. `signal` ends the wait for a server, and the insert may still land. */
  insert(table: string | Relation, jsonLines: string, signal?: AbortSignal): Promise<void>;
  /**
   * Keeps a query's result in a new temporary table, which lasts until the current scope ends, or else the work.
   * `label` goes into the table's name, for whoever reads the query log.
   */
  stage(label: string, query: Sql, engineOnDisk?: Sql): Promise<Relation>;
  /** Drops the tables that `work` stages once it ends or fails. A loop that stages needs it, or its memory would grow. */
  withScope<Result>(work: () => Promise<Result>): Promise<Result>;
  currentScope(): Scope;
  /** Drops a staged table before its scope ends. */
  drop(table: Relation): Promise<void>;
  exportTo(file: string, query: Sql, format: ExportFormat): Promise<void>;
  /** For bulk: the embedded engine reads a file three times as fast as the same rows in a statement. */
  importFrom(file: string, table: Relation, format?: ImportFormat): Promise<void>;
}

export interface Store {
  engine: Engine;
  /** `origin` tags each statement, for the server's query log. Nodes after the first have only the sharded tables. */
  use<Result>(origin: string, work: (db: Db) => Promise<Result>, node?: number): Promise<Result>;
  /** Runs `work` after all earlier work of the same name in this process. */
  withMutex<Result>(name: string, work: () => Promise<Result>): Promise<Result>;
  /** Running work fails at its next statement. It is waited for: closing a busy connection aborts the engine. */
  close(): Promise<void>;
}

export const toJsonLines = (rows: readonly object[]): string => rows.map((row) => JSON.stringify(row)).join("\n");

interface StagedTable {
  scope: Scope;
  isOnDisk: boolean;
}

/** A `Db`, and the temporary tables that it has not dropped yet. */
interface Loan {
  db: Db;
  staged: Map<Relation, StagedTable>;
}

function lend(engine: Engine, connection: Connection, origin: string, closing: AbortSignal): Loan {
  const [{ client }, confirmWrites] = [connection, connection.guardWrites?.()];
  const tagged = (statement: Sql | Relation): string => {
    closing.throwIfAborted();
    return `/* joinery ${origin} */ ${statement.text}`;
  };
  // What goes wrong in a temporary table is noticed by the next write that lasts.
  const runUnconfirmed = (statement: Sql): Promise<unknown> => client.command({ query: tagged(statement) });
  const staged = new Map<Relation, StagedTable>();
  const usesOfLabel = new Map<string, number>();
  function newScope(): Scope {
    const created: Scope = {
      adopt(table) {
        const entry = staged.get(table);
        if (!entry) throw new Error(`${table.text} is not a staged table`);
        entry.scope = created;
        return table;
      },
    };
    return created;
  }
  let scope = newScope();
  async function dropAllOf(ended: Scope): Promise<void> {
    for (const [table, entry] of staged) if (entry.scope === ended) await db.drop(table);
  }
  const db: Db = {
    async run(statement) {
      await runUnconfirmed(statement);
      await confirmWrites?.();
    },
    async rows<Row>(query: Sql) {
      return (await client.query({ query: tagged(query), format: "JSONEachRow" })).json<Row>();
    },
    async one<Row>(query: Sql) {
      const [row] = await db.rows<Row>(query);
      if (row === undefined) throw new Error(`A query of ${origin} gave no row`);
      return row;
    },
    async column<Value>(query: Sql) {
      return (await db.rows<Record<string, Value>>(query)).flatMap(Object.values);
    },
    async insert(table, jsonLines, signal) {
      if (!jsonLines) return;
      const target = typeof table === "string" ? tableNamed(table) : table;
      await client.command({
        query: `${tagged(sql`INSERT INTO ${target} SETTINGS input_format_parallel_parsing = 0`)} FORMAT JSONEachRow\n${jsonLines}`,
        // The embedded engine would run on, and its connection could not be closed.
        abort_signal: engine.exclusive ? undefined : signal,
      });
      await confirmWrites?.();
    },
    async stage(label, query, onDisk) {
      const use = (usesOfLabel.get(label) ?? 0) + 1;
      usesOfLabel.set(label, use);
      const table = tableNamed(`stage${use > 1 ? use : ""}_${label}`);
      staged.set(table, { scope, isOnDisk: Boolean(onDisk) });
      await runUnconfirmed(sql`CREATE TEMPORARY TABLE ${table} ENGINE = ${onDisk ?? sql`Memory`} AS ${query}`);
      return table;
    },
    async drop(table) {
      // The files of a dropped temporary table stay until the engine next starts.
      if (staged.get(table)?.isOnDisk)
        await runUnconfirmed(sql`TRUNCATE TABLE IF EXISTS ${table} SETTINGS max_table_size_to_drop = 0`);
      await runUnconfirmed(sql`DROP TEMPORARY TABLE IF EXISTS ${table}`);
      staged.delete(table);
    },
    async withScope(work) {
      const [outer, inner] = [scope, newScope()];
      scope = inner;
      try {
        const result = await work();
        await dropAllOf(inner);
        return result;
      } catch (error) {
        // The caller may try again with less, and needs the memory. A failure to drop must not hide the first error.
        await dropAllOf(inner).catch(() => {});
        throw error;
      } finally {
        scope = outer;
      }
    },
    currentScope: () => scope,
    exportTo: (file, query, format) => connection.exportTo(file, tagged(query), format),
    importFrom: (file, table, format = "Native") =>
      connection.importFrom(file, tagged(table), format).then(confirmWrites),
  };
  return { db, staged };
}

/** Returns the connection that it used. */
async function ensureDatabase(engine: Engine, database: string, node: number): Promise<Connection> {
  const connection = await engine.connect(undefined, node);
  const { db } = lend(engine, connection, "open", new AbortController().signal);
  try {
    const [exists] = await db.column<number>(sql`EXISTS DATABASE ${identifier(database)}`);
    if (!exists) await db.run(sql`CREATE DATABASE IF NOT EXISTS ${identifier(database)}`);
    return connection;
  } catch (error) {
    await connection.client.close();
    throw error;
  }
}

export async function openStore(engine: Engine, database: string): Promise<Store> {
  for (let node = 1; node < engine.nodes; node++) await (await ensureDatabase(engine, database, node)).client.close();
  const first = await ensureDatabase(engine, database, 0);
  const stopWatching = first.watchMerges?.();
  const idle = Array.from({ length: engine.nodes }, (): Connection[] => []);
  const running = new Set<Promise<unknown>>();
  const turns = new Map<string, LimitFunction>();
  const closing = new AbortController();

  async function borrow<Result>(origin: string, work: (db: Db) => Promise<Result>, node: number): Promise<Result> {
    const connection = idle[node]?.pop() ?? (await engine.connect(database, node));
    const { db, staged } = lend(engine, connection, origin, closing.signal);
    try {
      const result = await work(db);
      for (const table of staged.keys()) await db.drop(table);
      idle[node]?.push(connection);
      return result;
    } catch (error) {
      for (const [table, { isOnDisk }] of staged) if (isOnDisk) await db.drop(table).catch(() => {});
      await connection.client.close();
      throw error;
    }
  }

  return {
    engine,
    async use(origin, work, node = 0) {
      closing.signal.throwIfAborted();
      const result = borrow(origin, work, node);
      running.add(result);
      return result.finally(() => running.delete(result));
    },
    withMutex(name, work) {
      const turn = turns.get(name) ?? pLimit(1);
      turns.set(name, turn);
      return turn(work);
    },
    async close() {
      closing.abort(new UserError("unavailable", "Joinery is shutting down"));
      await Promise.allSettled(running);
      await stopWatching?.();
      // The first connection goes last: the embedded engine shuts down with it.
      for (const connection of [...idle.splice(0).flat(), first]) await connection.client.close();
    },
  };
}
