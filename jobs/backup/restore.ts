import { createWriteStream, existsSync } from "node:fs";
import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { v4 as uuid } from "uuid";
import { AS_ONE_BLOCK } from "../../lib/clickhouse/connection.ts";
import { identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { createExamplesTable, SAMPLE_SUFFIX } from "../../lib/datasets/examples.ts";
import { IS_REVISION } from "../../lib/datasets/revisions.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { audit } from "../../lib/store/audit.ts";
import { hasLapsed, keepAlive, release } from "../../lib/store/lease.ts";
import { claim, readEntry } from "../../lib/store/ledger.ts";
import { countRows } from "../../lib/store/remove.ts";
import { RESTORING } from "../../lib/store/snapshot.ts";
import { defineTable } from "../../lib/store/topology.ts";
import type { Updater } from "../online/update.ts";
import { applyErasures } from "../privacy/erase.ts";
import { LEDGER_FILE, requestFromLedger, stageLedger } from "../privacy/ledger-file.ts";
import { accept, FIRST_FORMAT_WITH_RETENTION, KEEP_EVERYTHING } from "../retention/periods.ts";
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

export interface RestoreRequest {
  file: string;
  /** The file of the current erasure ledger. */
  erasures?: string;
  without_erasures?: boolean;
}

export interface RestoreReport {
  backed_up_at: string;
  /** When the erasure ledger that was applied had been saved. */
  erasures_as_of: string | null;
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
    // These may already hold what was done on this store.
    if (["records", "tombstones", "audit"].includes(name)) continue;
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

/** The ledger that was given, or else the one that an embedded store has left in its data folder. */
function ledgerFor({ store, dataDir }: Project, { erasures, without_erasures }: RestoreRequest): string | undefined {
  const own = join(dataDir, LEDGER_FILE);
  if (erasures || without_erasures) return erasures;
  if (store.engine.exclusive && existsSync(own)) return own;
  throw new Refusal(
    "invalid",
    "A backup may hold people who have been erased since. Run `joinery erasures save FILE` on the old store and give " +
      `--erasures FILE, or, if it was embedded, the ${LEDGER_FILE} of its data folder. If nobody has been, give --without-erasures.`,
  );
}

/** Loads a backup into a store that has settled nothing. It appears at once, when the ledger is written. */
export async function restore(
  project: Project,
  request: RestoreRequest,
  { actor, updater, onProgress = () => {} }: { actor: string; updater: Updater; onProgress?: OnProgress },
): Promise<RestoreReport> {
  const { store, clock } = project;
  const front = await readFront(request.file);
  refuseOtherIdentity(front, project.secret, project.config.userIds);
  const erasures = ledgerFor(project, request);
  let erasures_as_of: string | null = null;
  const revisions = await store.inTurn("settle", () =>
    store.use("restore", async (db) => {
      const header = erasures ? await stageLedger(project, db, erasures) : undefined;
      erasures_as_of = header?.saved_at ?? null;
      const owner = await takeStore(project, db);
      const stopRenewing = keepAlive(store, owner);
      try {
        await clear(project, db);
        for (const { columns, sampled, ...id } of front.header.examples)
          for (const suffix of sampled ? ["", SAMPLE_SUFFIX] : [""])
            await createExamplesTable(store, id, columns, suffix);
        const ledger = await db.stage("ledger", sql`SELECT * FROM ledger LIMIT 0`);
        await load(project, db, request.file, ledger, onProgress);
        if (header) await requestFromLedger(db, header, actor);
        if (front.header.format < FIRST_FORMAT_WITH_RETENTION) await accept(db, KEEP_EVERYTHING);
        await audit(db, clock(), actor, `restore ${erasures ? "with" : "without"} an erasure ledger`);
        await db.run(sql`INSERT INTO ledger SELECT * FROM ${ledger} SETTINGS ${AS_ONE_BLOCK}`);
        return await countRows(db, "stage_ledger", IS_REVISION);
      } finally {
        stopRenewing();
        await release(store, owner).catch(() => {});
      }
    }),
  );
  await applyErasures(project, updater, onProgress);
  const events = await store.use("restore", (db) => countRows(db, "current_events", sql`true`));
  return { backed_up_at: front.header.created_at, erasures_as_of, events, revisions };
}
