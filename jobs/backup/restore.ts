import { createWriteStream } from "node:fs";
import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { v4 as uuid } from "uuid";
import { AS_ONE_BLOCK } from "../../lib/clickhouse/connection.ts";
import { identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { createExamplesTable } from "../../lib/datasets/examples.ts";
import { IS_REVISION } from "../../lib/datasets/revisions.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { hasLapsed, keepAlive, release } from "../../lib/store/lease.ts";
import { claim, readEntry } from "../../lib/store/ledger.ts";
import { RESTORING } from "../../lib/store/snapshot.ts";
import { defineTable } from "../../lib/store/topology.ts";
import {
  damaged,
  END_FILE,
  type End,
  parsePieceName,
  readEntries,
  readFront,
  refuseOtherIdentity,
  sha256Of,
} from "./archive.ts";
import { listTables } from "./tables.ts";

export interface RestoreReport {
  backed_up_at: string;
  events: number;
  revisions: number;
}

/** Takes the first batch, so that nothing is settled until the restore is done. Live events wait in the inbox. */
async function takeStore({ store }: Project, db: Db): Promise<string> {
  if ((await readEntry(db, "batch")) || (await claim(db, "batch_opened", 1, RESTORING)).value !== RESTORING) {
    throw new Refusal(
      "conflict",
      "This store already holds events. Restore into a new one. Its collectors may run meanwhile, but not its jobs.",
    );
  }
  const last = await readEntry(db, "restore");
  const isFree = !last || store.engine.exclusive || (await hasLapsed(db, "restore", last.number, last.owner));
  const attempt = isFree ? await claim(db, "restore", (last?.number ?? 0) + 1, null) : undefined;
  if (!attempt?.won) throw new Refusal("conflict", "Another restore into this store is running.");
  return attempt.owner;
}

/** Removes what an earlier attempt loaded, and the empty revisions that a schedule may have built. */
async function clear({ store }: Project, db: Db): Promise<void> {
  await db.run(sql`ALTER TABLE ledger DELETE WHERE ${IS_REVISION} SETTINGS mutations_sync = 1`);
  for (const { name } of await listTables(db)) {
    if (name === "records") continue;
    await defineTable(store, sql`TRUNCATE TABLE ${identifier(name)} SETTINGS max_table_size_to_drop = 0`);
  }
}

async function load(project: Project, db: Db, file: string, ledger: Sql, onProgress: OnProgress): Promise<void> {
  const piece = join(project.scratchDir, `${uuid()}.native.zst`);
  const progress = { step: "Restoring", done: 0, total: (await stat(file)).size };
  let pieces = 0;
  for await (const { name, size, content } of readEntries(file)) {
    onProgress({ ...progress });
    progress.done += size;
    const { table, sha256 } = parsePieceName(name) ?? {};
    if (!table) {
      const written = await text(content);
      if (name === END_FILE && (JSON.parse(written) as End).pieces === pieces) return;
      continue;
    }
    try {
      await pipeline(content, createWriteStream(piece));
      if ((await sha256Of(piece)) !== sha256) throw damaged(`${name} is damaged`);
      await db.importFrom(piece, table === "ledger" ? ledger : identifier(table));
      pieces++;
    } finally {
      await rm(piece, { force: true });
    }
  }
  throw damaged("its end or some of its pieces are missing");
}

/** Loads a backup into a store that has settled nothing. It appears at once, when the ledger is written. */
export async function restore(
  project: Project,
  file: string,
  onProgress: OnProgress = () => {},
): Promise<RestoreReport> {
  const { store } = project;
  const front = await readFront(file);
  refuseOtherIdentity(front, project.secret, project.config.userIds);
  return store.inTurn("settle", () =>
    store.use("restore", async (db) => {
      const owner = await takeStore(project, db);
      const stopRenewing = keepAlive(store, owner);
      try {
        await clear(project, db);
        for (const { columns, ...id } of front.header.examples) await createExamplesTable(store, id, columns);
        const ledger = await db.stage("ledger", sql`SELECT * FROM ledger LIMIT 0`);
        await load(project, db, file, ledger, onProgress);
        await db.run(sql`INSERT INTO ledger SELECT * FROM ${ledger} SETTINGS ${AS_ONE_BLOCK}`);
        const counts = await db.one<Omit<RestoreReport, "backed_up_at">>(sql`
          SELECT (SELECT count() FROM current_events) AS events, countIf(${IS_REVISION}) AS revisions FROM ${ledger}`);
        return { backed_up_at: front.header.created_at, ...counts };
      } finally {
        stopRenewing();
        await release(store, owner).catch(() => {});
      }
    }),
  );
}
