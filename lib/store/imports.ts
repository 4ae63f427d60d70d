import type { Db } from "../clickhouse/store.ts";
import { formatTime } from "../time/instant.ts";
import { claim, readEntries } from "./ledger.ts";
import { lastBatch } from "./snapshot.ts";

interface ImportNote {
  files: string[];
  at: number;
  events: number;
}

export interface ImportListing {
  /** The number of its batch. */
  id: number;
  files: string[];
  imported_at: string;
  /** Those that the store did not have. */
  events: number;
  undone: boolean;
}

const MOST_LISTED = 100_000;

export async function noteImport(db: Db, batch: number, note: ImportNote): Promise<void> {
  await claim(db, "import", batch, note);
}

/** Those that were committed, newest first. */
export async function listImports(db: Db): Promise<ImportListing[]> {
  const { position, abandoned, withdrawn } = await lastBatch(db);
  const notes = await readEntries<ImportNote>(db, "import", { limit: MOST_LISTED });
  return notes.flatMap(({ number: id, value: { files, at, events } }) => {
    const undone = withdrawn.some(({ batch }) => batch === id);
    const committed = undone || (id <= position && !abandoned.includes(id));
    return committed ? { id, files, imported_at: formatTime(at), events, undone } : [];
  });
}
