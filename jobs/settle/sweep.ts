import { list, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Project } from "../../lib/project/project.ts";
import { IMPORT_SOURCE_PREFIX, streamOf } from "../../lib/store/inbox.ts";
import { currentView } from "../../lib/store/read-view.ts";

const NO_SUCH_PART = "232";

export async function dropParts(db: Db, table: string, parts: string[]): Promise<void> {
  if (parts.length === 0) return;
  const drops = list(parts.map((part) => sql`DROP PART ${part}`));
  await db.run(sql`ALTER TABLE ${tableNamed(table)} ${drops}`).catch((error) => {
    // A part was merged away just now. The next sweep takes the merged part, and the rest.
    if (error.code !== NO_SUCH_PART) throw error;
  });
}

/** Drops the inbox's settled parts. By name, so that a row which lands meanwhile cannot go with them. */
export function sweepInbox({ store }: Project): Promise<void> {
  return store.withMutex("sweep", () =>
    store.use("sweep", async (db) => {
      const { cursors } = await currentView(db);
      const parts = await db.rows<{ part: string; source: string; last: number }>(sql`
        SELECT _part AS part, source, max(offset) AS last FROM inbox
        WHERE NOT startsWith(source, ${IMPORT_SOURCE_PREFIX}) GROUP BY part, source`);
      const settled = parts.filter(({ source, last }) => last <= (cursors[streamOf(source)]?.offset ?? 0));
      await dropParts(
        db,
        "inbox",
        settled.map(({ part }) => part),
      );
    }),
  );
}

export async function dropSources(db: Db, sources: readonly string[]): Promise<void> {
  if (sources.length === 0) return;
  await db.run(sql`
    ALTER TABLE inbox ${list(sources.map((source) => sql`DROP PARTITION ${source}`))}
    SETTINGS max_partition_size_to_drop = 0`);
}

/**
 * Removes what killed imports left. Call it at start. On a shared server, another process may still be importing, so
 * only what has been untouched for a week goes.
 */
export async function sweepDeadImports({ store, steady }: Project): Promise<void> {
  if (!store.engine.exclusive && (await steady.status()).retention_waits) return;
  await store.use("sweep", async (db) => {
    const dead = await db.column<string>(sql`
      SELECT partition FROM system.parts
      WHERE database = currentDatabase() AND table = 'inbox' AND active AND startsWith(partition, ${IMPORT_SOURCE_PREFIX})
      GROUP BY partition HAVING ${store.engine.exclusive} OR max(modification_time) < now() - INTERVAL 7 DAY`);
    await dropSources(db, dead);
  });
}
