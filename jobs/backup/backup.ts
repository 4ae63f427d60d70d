import { createReadStream } from "node:fs";
import { rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import tar, { type Pack } from "tar-stream";
import { v4 as uuid } from "uuid";
import { allOf, identifier, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import { listExampleTables, SAMPLE_SUFFIX } from "../../lib/datasets/examples.ts";
import { IS_REVISION, idOfManifest, type Revision } from "../../lib/datasets/revisions.ts";
import { KAFKA_ENTRY } from "../../lib/event-log/kafka.ts";
import { KEYS_FILE, loadKeys } from "../../lib/project/keys.ts";
import { type Project, SECRET_FILE } from "../../lib/project/project.ts";
import { withLease } from "../../lib/store/lease.ts";
import { newestFormat } from "../../lib/store/migrate.ts";
import { UPKEEP } from "../../lib/store/purges.ts";
import { currentView } from "../../lib/store/read-view.ts";
import { EXAMPLES_PREFIX } from "../../lib/store/tables.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { exportRows } from "../datasets/export.ts";
import { countedUpTo } from "../health/advance.ts";
import { markRewritten } from "../settle/batch.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { END_FILE, type End, HEADER_FILE, type Header, pieceName, sha256Of } from "./archive.ts";
import { listTables, type Table } from "./tables.ts";

// A backup runs beside collecting, settling and building. Only erasure and retention wait for it, so while it runs rows
// are only added. It is therefore consistent if everything is copied before the things that it refers to:
//
// 1. The revisions' entries in the commit log.
// 2. The tables whose rows say up to which batch they were computed (`beforeLastBatch` in the registry).
// 3. The number of the last batch is read, and all other tables are copied up to that batch.

/** Kinds of commit log entry that are not copied, because they describe an installation and not its data. */
const INSTALLATION_KINDS = [
  "identity",
  "batch_opened",
  "runner",
  "restore",
  "restored",
  "online",
  "clock",
  UPKEEP,
  KAFKA_ENTRY,
];
const PIECE_ROWS = 50_000_000;

/** Conditions that split a table into pieces, each of which is one file of the backup. */
async function piecesOf({ store }: Project, { name, columns, splitBy }: Table): Promise<Sql[]> {
  const day = columns.find((column) => /^_?stored_on$/.test(column));
  const { rows, days } = await store.use("backup", (db) =>
    db.one<{ rows: number; days: string[] }>(sql`
      SELECT count() AS rows, ${day ? sql`arraySort(groupUniqArray(${identifier(day)}))` : []} AS days
      FROM ${tableNamed(name)}`),
  );
  if (day) return days.map((value) => sql`${identifier(day)} = ${value}`);
  if (!splitBy) return rows ? [sql`true`] : [];
  const width = Math.ceil(4096 / Math.ceil(rows / PIECE_ROWS));
  return Array.from(
    { length: Math.ceil(4096 / width) },
    (_, piece) =>
      sql`intDiv(${identifier(splitBy)}, ${2 ** 52}) BETWEEN ${piece * width} AND ${(piece + 1) * width - 1}`,
  );
}

async function writeBackup(project: Project, archive: Pack): Promise<void> {
  const { store, config, clock } = project;
  const addText = (name: string, content: string): unknown => archive.entry({ name, mode: 0o600 }, content);
  let pieces = 0;

  async function exportPiece(table: string, condition: Sql, then: () => Promise<void> = async () => {}): Promise<void> {
    const file = join(project.scratchDir, `${uuid()}.native.zst`);
    try {
      const rows = sql`SELECT * FROM ${tableNamed(table)} WHERE ${condition}`;
      await store.use("backup", (db) => exportRows(db, file, rows, "Native"));
      await then();
      const header = {
        name: pieceName(table, ++pieces, await sha256Of(file)),
        size: (await stat(file)).size,
        mode: 0o600,
      };
      await pipeline(createReadStream(file), archive.entry(header));
    } finally {
      await rm(file, { force: true });
    }
  }

  async function exportTable(table: Table, condition: Sql): Promise<void> {
    for (const piece of await piecesOf(project, table))
      await exportPiece(table.name, allOf([piece, condition, table.where ?? sql`true`]));
  }

  const exampleTables = new Set<string>();
  await exportPiece("ledger", IS_REVISION, async () => {
    const query = sql`SELECT any(value) FROM ledger WHERE ${IS_REVISION} GROUP BY JSONExtractString(value, 'table')`;
    const values = await store.use("backup", (db) => db.column<string>(query));
    const existing = await store.use("backup", listExampleTables);
    const examples = values.map((value) => {
      const { table, manifest }: Revision = JSON.parse(value);
      const sampled = existing.includes(table + SAMPLE_SUFFIX);
      for (const name of sampled ? [table, table + SAMPLE_SUFFIX] : [table]) exampleTables.add(name);
      return { ...idOfManifest(manifest), columns: manifest.columns, sampled };
    });
    const header: Header = {
      format: newestFormat(),
      created_at: formatTime(clock()),
      user_ids: config.userIds,
      examples,
    };
    addText(HEADER_FILE, JSON.stringify(header));
    addText(SECRET_FILE, project.secret);
    addText(KEYS_FILE, JSON.stringify(loadKeys(project.dataDir, project.env), null, 2));
  });

  const [tables, ...counted] = await store.use(
    "backup",
    async (db) =>
      [await listTables(db), await countedUpTo(db, "health_counts"), await countedUpTo(db, "health_fields")] as const,
  );
  for (const table of tables) if (table.beforeLastBatch) await exportTable(table, sql`true`);
  const { position } = await store.use("backup", currentView);
  for (const table of tables) {
    const isOrphan = table.name.startsWith(EXAMPLES_PREFIX) && !exampleTables.has(table.name);
    if (table.beforeLastBatch || isOrphan) continue;
    const upToPosition = table.columns.includes("batch") ? sql`batch <= ${position}` : sql`true`;
    await exportTable(table, upToPosition);
  }
  // The commit log has a batch for each second of traffic. Only those from the health jobs' cursors on are still
  // needed.
  await exportPiece(
    "ledger",
    sql`
    NOT ${IS_REVISION} AND NOT has(${INSTALLATION_KINDS}, kind) AND (kind NOT IN ('batch', 'import') OR number <= ${position})
      AND (kind != 'batch' OR number >= ${Math.min(...counted)})`,
  );
  addText(END_FILE, JSON.stringify({ pieces, position } satisfies End));
  archive.finalize();
}

/** A tar stream of the whole store, with every event acknowledged so far. If the backup fails, so does the stream. */
export async function streamBackup(project: Project): Promise<Readable> {
  // A restore ends by committing a batch, so there must be one.
  if ((await settleUpToNow(project)).position === 0) await markRewritten(project.store);
  const archive = tar.pack();
  withLease(project.store, UPKEEP, () => writeBackup(project, archive)).catch((error) => archive.destroy(error));
  return Readable.from(archive, { objectMode: false }).on("close", () => archive.destroy());
}
