import { createWriteStream, existsSync } from "node:fs";
import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { v4 as uuid } from "uuid";
import { AS_ONE_BLOCK } from "../../lib/clickhouse/connection.ts";
import { type Relation, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { createExamplesTable, SAMPLE_SUFFIX } from "../../lib/datasets/examples.ts";
import { IS_REVISION } from "../../lib/datasets/revisions.ts";
import { invocation } from "../../lib/invocation.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { audit } from "../../lib/store/audit.ts";
import { insertIfAbsent, readEntry } from "../../lib/store/commit-log.ts";
import { hasLapsed, keepAlive, release } from "../../lib/store/lease.ts";
import { currentView, RESTORING } from "../../lib/store/read-view.ts";
import { countRows } from "../../lib/store/remove.ts";
import { entryOf } from "../../lib/store/tables.ts";
import { defineTable } from "../../lib/store/topology.ts";
import { UserError } from "../../lib/user-error.ts";
import type { RestoreReport } from "../../schemas/types/api.ts";
import type { Updater } from "../online/update.ts";
import { applyErasures } from "../privacy/erase.ts";
import { LEDGER_FILE, requestFromLedger, stageLedger } from "../privacy/ledger-file.ts";
import { announcePending } from "../privacy/withheld.ts";
import {
  damaged,
  END_FILE,
  type End,
  parsePieceName,
  readEntries,
  readPreamble,
  refuseOtherIdentity,
  sha256Of,
} from "./archive.ts";
import { listTables } from "./tables.ts";

export interface RestoreRequest {
  file: string;
  /** The file of the current erasure ledger. */
  erasures?: string;
  without_erasures?: boolean;
}

/** Whether the store holds this backup, from a restore that was killed or failed before it had applied the erasures. */
async function isUnfinished(db: Db, backup: string): Promise<boolean> {
  const [attempt, isDone] = [await readEntry(db, "restore"), await readEntry(db, "restored")];
  return attempt?.value === backup && !isDone && (await readEntry(db, "batch")) !== undefined;
}

/** Opens batch 1 for the restore, so that nothing is settled until it is done. Live events wait in the inbox. */
async function takeStore({ store }: Project, db: Db, backup: string): Promise<string> {
  if ((await readEntry(db, "batch")) || (await insertIfAbsent(db, "batch_opened", 1, RESTORING)).value !== RESTORING) {
    throw new UserError(
      "conflict",
      (await readEntry(db, "restored"))?.value === backup
        ? "This store already holds events: this backup has been restored into it, and nothing is left to do."
        : "This store already holds events. Restore into a new one. Its collectors may run meanwhile, but not its jobs.",
    );
  }
  const last = await readEntry(db, "restore");
  const isFree = !last || store.engine.exclusive || (await hasLapsed(db, "restore", last.number, last.owner));
  const attempt = isFree ? await insertIfAbsent(db, "restore", (last?.number ?? 0) + 1, backup) : undefined;
  if (!attempt?.won) throw new UserError("conflict", "Another restore into this store is running.");
  return attempt.owner;
}

/** Removes what an earlier attempt loaded, and the empty revisions that a schedule may have built. */
async function clear({ store }: Project, db: Db): Promise<void> {
  await db.run(sql`ALTER TABLE ledger DELETE WHERE ${IS_REVISION} SETTINGS mutations_sync = 1`);
  for (const { name, keptOnRestore } of await listTables(db)) {
    if (keptOnRestore) continue;
    await defineTable(store, sql`TRUNCATE TABLE ${tableNamed(name)} SETTINGS max_table_size_to_drop = 0`);
  }
}

async function load(project: Project, db: Db, file: string, commitLog: Relation, onProgress: OnProgress): Promise<End> {
  const piece = join(project.scratchDir, `${uuid()}.native.zst`);
  const progress = { step: "Restoring", done: 0, total: (await stat(file)).size };
  let pieces = 0;
  for await (const { name, size, content } of readEntries(file)) {
    onProgress({ ...progress });
    progress.done += size;
    const { table, sha256 } = parsePieceName(name) ?? {};
    if (!table) {
      const written = await text(content);
      const end: End | undefined = name === END_FILE ? JSON.parse(written) : undefined;
      if (end?.pieces === pieces) return end;
      continue;
    }
    try {
      await pipeline(content, createWriteStream(piece));
      if ((await sha256Of(piece)) !== sha256) throw damaged(`${name} is damaged`);
      // Release 0.1.0 also copied users' own tables, but not their definitions.
      if (entryOf(table)) await db.importFrom(piece, table === "ledger" ? commitLog : tableNamed(table));
      pieces++;
    } finally {
      await rm(piece, { force: true });
    }
  }
  throw damaged("its end or some of its pieces are missing");
}

/** The erasure ledger that was given, or else the one that an embedded store has left in its data folder. */
function ledgerFor({ store, dataDir }: Project, { erasures, without_erasures }: RestoreRequest): string | undefined {
  const own = join(dataDir, LEDGER_FILE);
  if (erasures || without_erasures) return erasures;
  if (store.engine.exclusive && existsSync(own)) return own;
  throw new UserError(
    "invalid",
    `A backup may hold people who have been erased since. Run \`${invocation()} erasures save FILE\` on the old store and give ` +
      `--erasures FILE, or, if it was embedded, the ${LEDGER_FILE} of its data folder. If nobody has been, give --without-erasures.`,
  );
}

/**
 * Loads a backup into a store that has settled nothing. The data becomes visible all at once, when the commit log is
 * inserted last, and by then the erasures since the backup are pending. After a crash it can be run again.
 */
export async function restore(
  project: Project,
  request: RestoreRequest,
  { actor, updater, onProgress = () => {} }: { actor: string; updater: Updater; onProgress?: OnProgress },
): Promise<RestoreReport> {
  const { store, clock } = project;
  const preamble = await readPreamble(request.file);
  refuseOtherIdentity(preamble, project.secret, project.config.userIds);
  const erasures = ledgerFor(project, request);
  const backup = `${preamble.header.created_at}, ${(await stat(request.file)).size} bytes`;

  async function loadOnce(db: Db, requestErasures: (position: number) => Promise<void>): Promise<void> {
    if (await isUnfinished(db, backup)) return requestErasures((await currentView(db)).position);
    const owner = await takeStore(project, db, backup);
    const stopRenewing = keepAlive(store, owner);
    try {
      await clear(project, db);
      for (const { columns, sampled, ...id } of preamble.header.examples)
        for (const suffix of sampled ? ["", SAMPLE_SUFFIX] : [""])
          await createExamplesTable(store, id, columns, suffix);
      const commitLog = await db.stage("commit_log", sql`SELECT * FROM ledger LIMIT 0`);
      await requestErasures((await load(project, db, request.file, commitLog, onProgress)).position);
      await audit(db, clock(), actor, `restore ${erasures ? "with" : "without"} an erasure ledger`);
      await db.run(sql`INSERT INTO ledger SELECT * FROM ${commitLog} SETTINGS ${AS_ONE_BLOCK}`);
    } finally {
      stopRenewing();
      await release(store, owner).catch(() => {});
    }
  }

  const erasures_as_of = await store.withMutex("settle", () =>
    store.use("restore", async (db) => {
      const staged = erasures ? await stageLedger(project, db, erasures) : undefined;
      await loadOnce(db, async (position) => {
        if (staged) await requestFromLedger(db, staged, { actor, now: clock(), position });
        // This is needed even without an erasure ledger, since the backup itself may hold a pending request.
        await announcePending(project);
      });
      return staged?.header.saved_at ?? null;
    }),
  );
  await applyErasures(project, updater, onProgress);
  return store.use("restore", async (db) => {
    const events = await countRows(db, "current_events", sql`true`);
    const revisions = await countRows(db, "ledger", IS_REVISION);
    await insertIfAbsent(db, "restored", 1, backup);
    return { backed_up_at: preamble.header.created_at, erasures_as_of, events, revisions };
  });
}
