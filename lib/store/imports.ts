import type { ImportListing } from "../../schemas/types/api.ts";
import { isIn, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { formatTime } from "../time/instant.ts";
import { insertIfAbsent, readEntries } from "./commit-log.ts";
import { currentView, type ReadView } from "./read-view.ts";

/** The `producer` of an event that was read from a file. No key may have this name. */
export const IMPORT_PRODUCER = "import";

/** The time that an import's impressions and outcomes cover, those that the store already had included. */
export interface ImportedLog {
  from: number;
  /** The end that the importer stated, or else `latestEvent`. */
  to: number;
  latestEvent: number;
  /** Some of its impressions wait until the log reaches the end of their window. */
  openEnded: boolean;
  /** The importer stated that the log holds every outcome of its impressions. */
  complete?: boolean;
  /** If some of its impressions have their outcomes as flags in their own row: the actions of those flags. */
  flaggedActions?: string[];
  /** Long time ranges without events, each from the event before it to the event after it. */
  holes?: { from: number; to: number }[];
}

interface ImportNote {
  files: string[];
  at: number;
  events: number;
  /** Null if the import has no impressions or outcomes. Missing before format 8. */
  log?: ImportedLog | null;
}

const MAX_LISTED = 100_000;

export async function noteImport(db: Db, batch: number, note: ImportNote): Promise<void> {
  await insertIfAbsent(db, "import", batch, note);
}

/** The committed imports, including undone ones, newest first. */
export async function listImports(db: Db): Promise<ImportListing[]> {
  const { position, abandoned, withdrawn } = await currentView(db);
  const notes = await readEntries<ImportNote>(db, "import", { limit: MAX_LISTED });
  return notes.flatMap(({ number: id, value: { files, at, events, log } }) => {
    const undone = withdrawn.some(({ batch }) => batch === id);
    const committed = undone || (id <= position && !abandoned.includes(id));
    const ends_at = log ? formatTime(log.to) : null;
    return committed ? { id, files, imported_at: formatTime(at), events, undone, ends_at } : [];
  });
}

/**
 * Imports from before format 8 did not record their log, so this measures it from their events. It also reads the
 * batches that undid an import, which store the other imports' copies of its events again.
 */
async function measureLogs(db: Db, { withdrawn }: ReadView, batches: number[]): Promise<ImportedLog[]> {
  const logs = await db.rows<Omit<ImportedLog, "latestEvent">>(sql`
    SELECT min(event_time) AS "from", max(event_time) AS "to", max(open_ended) AS openEnded
    FROM events
    WHERE type IN ('impression', 'outcome') AND producer = ${IMPORT_PRODUCER}
      AND ${isIn(sql`batch`, [...batches, ...withdrawn.map(({ by }) => by)])}
    GROUP BY batch`);
  return logs.map((log) => ({ ...log, latestEvent: log.to }));
}

/** The logs of the imports in a view, which leaves out those that were undone or have expired. */
export async function readImportedLogs(db: Db, view: ReadView): Promise<ImportedLog[]> {
  const { position, abandoned, expiry } = view;
  const notes = await db.rows<{ batch: number; value: string }>(sql`
    SELECT number AS batch, value FROM ledger
    WHERE kind = 'import' AND number BETWEEN ${expiry?.firstBatch ?? 0} AND ${position}
      AND NOT ${isIn(sql`number`, abandoned)}`);
  const imports = notes.map(({ batch, value }) => ({ batch, log: (JSON.parse(value) as ImportNote).log }));
  const unmeasured = imports.filter(({ log }) => log === undefined).map(({ batch }) => batch);
  return [
    ...imports.flatMap(({ log }) => log ?? []),
    ...(unmeasured.length ? await measureLogs(db, view, unmeasured) : []),
  ];
}
