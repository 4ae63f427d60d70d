import { createReadStream } from "node:fs";
import { appendFile, open, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { v4 as uuid } from "uuid";
import { type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import { ERASURES, newRequest } from "../../lib/erasure/receipts.ts";
import { invocation } from "../../lib/invocation.ts";
import { STORED_KEYS, type StoredKey } from "../../lib/project/keyring.ts";
import type { Project } from "../../lib/project/project.ts";
import { countRows } from "../../lib/store/remove.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Exported } from "../datasets/export.ts";

// The erasure ledger as NDJSON: a header, and then a line for each tombstone. It outlives the store, for a restore.

export const LEDGER_FILE = "erasures.ndjson";
const LINES_PER_INSERT = 100_000;

interface Header {
  /** A fingerprint of the store's hashing secret, since the subject hashes mean nothing under another one. */
  joinery_erasures: string;
  saved_at: string;
  marks: number;
  /** Revoked keys, which an older backup would bring back into use. */
  revoked: StoredKey[];
}

const fingerprintOf = ({ sign }: Project): string => sign("erasure ledger");

export async function exportLedger(project: Project): Promise<Exported> {
  const [file, part] = [join(project.scratchDir, `ledger-${uuid()}`), join(project.scratchDir, `ledger-${uuid()}`)];
  const saved_at = formatTime(project.clock());
  return project.store.use("erase", async (db) => {
    const tombstones = await db.stage(
      "ledger_file",
      sql`SELECT DISTINCT toString(mark) AS mark, toInt64(abs(until)) AS until FROM tombstones`,
      sql`MergeTree ORDER BY ()`,
    );
    const marks = await countRows(db, tombstones, sql`true`);
    const revoked = (await STORED_KEYS.read(db, 0)).filter(({ revoked_at }) => revoked_at);
    await db.exportTo(part, sql`SELECT * FROM ${tombstones}`, "JSONEachRow");
    await appendFile(
      file,
      `${JSON.stringify({ joinery_erasures: fingerprintOf(project), saved_at, marks, revoked } satisfies Header)}\n`,
    );
    await appendFile(file, createReadStream(part) as never, { flush: true }).finally(() => rm(part));
    return { file, rows: marks };
  });
}

/** Writes the current erasure ledger to the data folder. */
export const mirrorLedger = (project: Project): Promise<void> =>
  project.store.withMutex("ledger file", async () =>
    rename((await exportLedger(project)).file, join(project.dataDir, LEDGER_FILE)),
  );

const refuse = (why: string): UserError =>
  new UserError("invalid", `That is not a whole erasure ledger of this store: ${why}.`);

async function* linesOf(file: string): AsyncGenerator<Record<string, unknown>> {
  for await (const line of (await open(file)).readLines()) {
    try {
      if (line.trim()) yield JSON.parse(line.trim()) ?? {};
    } catch {
      throw refuse("a line is not JSON");
    }
  }
}

interface StagedLedger {
  header: Header;
  /** A table of `mark` and `until`. */
  tombstones: Relation;
}

/** Reads a ledger file into a staged table, or refuses it. */
export async function stageLedger(project: Project, db: Db, file: string): Promise<StagedLedger> {
  const staged = await db.stage(
    "ledger_marks",
    sql`SELECT toUInt128(0) AS mark, toInt64(0) AS until LIMIT 0`,
    sql`MergeTree ORDER BY ()`,
  );
  const rows: object[] = [];
  let header: Partial<Header> | undefined;
  for await (const line of linesOf(file)) {
    if (!header) {
      header = line;
      if (header.joinery_erasures !== fingerprintOf(project))
        throw refuse(`its first line is not that of \`${invocation()} erasures save\`, or it has another secret`);
    } else if (
      !/^\d{1,39}$/.test(String(line.mark)) ||
      typeof line.mark !== "string" ||
      !Number.isSafeInteger(line.until)
    ) {
      throw refuse("a line is not a mark");
    } else if (rows.push({ mark: line.mark, until: line.until }) >= LINES_PER_INSERT) {
      await db.insert(staged, toJsonLines(rows.splice(0)));
    }
  }
  await db.insert(staged, toJsonLines(rows));
  if ((await countRows(db, staged, sql`true`)) !== header?.marks) throw refuse("lines are missing");
  return { header: header as Header, tombstones: staged };
}

/**
 * Requests the erasure of what the staged ledger has and the store has not, and revokes its keys. Those erasures came
 * after the backup, so they cover all of it, which ends with the batch `position`.
 */
export async function requestFromLedger(
  db: Db,
  { header: { revoked }, tombstones }: StagedLedger,
  { actor, now, position }: { actor: string; now: number; position: number },
): Promise<void> {
  await STORED_KEYS.write(db, revoked);
  // A request that came while the backup was written may have its tombstones in the backup, but not its receipt. No
  // pass would apply those, so they count as missing.
  const missing = relation`
    SELECT * FROM ${tombstones} WHERE (mark, until) NOT IN (
      SELECT mark, toInt64(abs(until)) FROM tombstones WHERE erasure = '' OR erasure IN (SELECT id FROM records WHERE kind = 'erasure'))`;
  if ((await db.rows(sql`SELECT 1 FROM ${missing} LIMIT 1`)).length === 0) return;
  const request = newRequest(0, actor, now);
  await db.run(sql`
    INSERT INTO tombstones (mark, until, position, erasure) SELECT mark, until, ${position}, ${request.id}
    FROM ${missing}`);
  await ERASURES.write(db, [request]);
}
