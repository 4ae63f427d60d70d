import { setTimeout as sleep } from "node:timers/promises";
import { identifier, list, type Relation, type Sql, sql, tableNamed } from "../clickhouse/sql.ts";
import type { Db, Store } from "../clickhouse/store.ts";
import { MINUTE } from "../time/duration.ts";
import { UserError } from "../user-error.ts";
import { localTablesOf, nodesOf } from "./topology.ts";

// Removes stored rows and values. Each function rewrites or drops whole parts, because erased data must leave the disk,
// and a lightweight DELETE would only hide it.

const POLL_MS = 100;
const MAX_WAIT = 10 * MINUTE;
/** How long replaced parts stay on disk. If a full disk has damaged a merge, the engine recovers from them. */
const SECONDS_TO_NOTICE_DAMAGE = 10;

export async function countRows(db: Db, table: string | Relation, condition: Sql): Promise<number> {
  const counted = typeof table === "string" ? tableNamed(table) : table;
  return (await db.one<{ rows: number }>(sql`SELECT count() AS rows FROM ${counted} WHERE ${condition}`)).rows;
}

/** Returns how many rows it deleted. The engine keeps `condition` in a file, so it must hold no personal data. */
export async function deleteRows(store: Store, table: string, condition: Sql): Promise<number> {
  let deleted = 0;
  for (const { node, name } of localTablesOf(store, table)) {
    const remove = async (db: Db): Promise<number> => {
      const rows = await countRows(db, name, condition);
      if (rows)
        await db.run(sql`ALTER TABLE ${tableNamed(name)} DELETE WHERE ${condition} SETTINGS mutations_sync = 1`);
      return rows;
    };
    deleted += await store.use("delete", remove, node);
  }
  return deleted;
}

/** New values for some columns of the rows for which `where` holds. */
export interface Rewrite {
  where: Sql;
  values: Record<string, Sql>;
}

/** As with `deleteRows`, the expressions must hold no personal data. */
export async function rewriteRows(store: Store, table: string, { where, values }: Rewrite): Promise<void> {
  const assignments = list(Object.entries(values).map(([column, value]) => sql`${identifier(column)} = ${value}`));
  for (const { node, name } of localTablesOf(store, table)) {
    const rewrite = async (db: Db): Promise<void> => {
      if (await countRows(db, name, where))
        await db.run(
          sql`ALTER TABLE ${tableNamed(name)} UPDATE ${assignments} WHERE ${where} SETTINGS mutations_sync = 1`,
        );
    };
    await store.use("delete", rewrite, node);
  }
}

/**
 * Drops partitions of a table that is partitioned by the day stored, and returns how many rows they had. `condition`
 * can use `day`, which is text such as '2026-03-01'.
 */
export async function dropDays(store: Store, table: string, condition: Sql): Promise<number> {
  let dropped = 0;
  for (const { node, name } of localTablesOf(store, table)) {
    const drop = async (db: Db): Promise<void> => {
      const partitions = await db.rows<{ id: string; rows: number }>(sql`
        SELECT partition_id AS id, sum(rows) AS rows FROM (SELECT *, toString(min_date) AS day FROM system.parts)
        WHERE database = currentDatabase() AND table = ${name} AND active AND rows > 0 AND ${condition} GROUP BY id`);
      if (partitions.length === 0) return;
      await db.run(sql`
        ALTER TABLE ${tableNamed(name)} ${list(partitions.map(({ id }) => sql`DROP PARTITION ID ${id}`))}
        SETTINGS max_partition_size_to_drop = 0`);
      for (const { rows } of partitions) dropped += rows;
    };
    await store.use("delete", drop, node);
  }
  return dropped;
}

/** A partition id that is valid for the same table as `id`, and that no partition has. */
const unusedId = (id: string): string =>
  id === "all" ? "none" : id.replace(/^[0-9a-f]{32}$/, "0".repeat(32)).replace(/^\d{8}(?=-|$)/, "19700101");

async function waitOnNode(db: Db): Promise<void> {
  const isReplaced = sql`database = currentDatabase() AND NOT active AND rows > 0`;
  const parts = await db.stage("replaced", sql`SELECT table, name FROM system.parts WHERE ${isReplaced}`);
  const isKept = sql`${isReplaced} AND (table, name) IN (SELECT table, name FROM ${parts})`;
  const tables = await db.column<string>(sql`SELECT DISTINCT table FROM system.parts WHERE ${isKept}`);
  async function keepOldPartsFor(seconds: number): Promise<void> {
    for (const table of tables)
      await db.run(sql`ALTER TABLE ${tableNamed(table)} MODIFY SETTING old_parts_lifetime = ${seconds}`);
  }
  try {
    // A server keeps replaced parts for minutes, in case their successors were not fsynced. Our tables fsync.
    await keepOldPartsFor(0);
    for (const deadline = performance.now() + MAX_WAIT; ; await sleep(POLL_MS)) {
      const left = await db.rows<{ table: string; id: string }>(
        sql`SELECT table, any(partition_id) AS id FROM system.parts WHERE ${isKept} GROUP BY table`,
      );
      // Dropping a partition, even one that does not exist, makes the engine delete the table's replaced parts at once.
      for (const { table, id } of left)
        await db.run(sql`ALTER TABLE ${tableNamed(table)} DROP PARTITION ID ${unusedId(id)}`);
      if (left.length === 0) return;
      if (performance.now() > deadline)
        throw new UserError("unavailable", `A long query still holds old files of the table ${left[0]?.table}.`);
    }
  } finally {
    await keepOldPartsFor(SECONDS_TO_NOTICE_DAMAGE);
  }
}

/** Resolves once the files of every part that has been replaced so far are off the disk. */
export async function waitForOldParts(store: Store): Promise<void> {
  for (const node of nodesOf(store)) await store.use("delete", waitOnNode, node);
}
