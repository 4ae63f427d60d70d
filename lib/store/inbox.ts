import { randomBytes } from "node:crypto";
import type { Store } from "../clickhouse/store.ts";

export const IMPORT_SOURCE_PREFIX = "import-";

export const newSource = (prefix: string): string => `${prefix}${randomBytes(8).toString("hex")}`;

/** Tags rows, each a JSON object as text, with their source and consecutive offsets after `offset`. */
export function inboxLines(rows: readonly string[], source: string, offset: number): string {
  return rows.map((row, index) => `{"source":"${source}","offset":${offset + index + 1},${row.slice(1)}`).join("\n");
}

export interface InboxWriter {
  /** Resolves once the rows are on disk. */
  write(rows: readonly string[]): Promise<void>;
  /** Resolves once every write made so far has succeeded or failed. */
  drain(): Promise<void>;
}

/** Group commit: one insert is in flight, and all writes that arrive meanwhile share the next. */
export function createInboxWriter(store: Store): InboxWriter {
  let source = newSource("live-");
  let offset = 0;
  let gathering: { rows: (readonly string[])[]; written: Promise<void> } | undefined;
  let tail: Promise<void> = Promise.resolve();

  async function commit(rows: string[]): Promise<void> {
    try {
      await store.use("ingest", (db) => db.insert("inbox", inboxLines(rows, source, offset)));
      offset += rows.length;
    } catch (error) {
      // The insert may yet land. Nothing may follow it in its source, or it would land behind the cursor.
      source = newSource("live-");
      offset = 0;
      throw error;
    }
  }

  return {
    write(rows) {
      if (!gathering) {
        const group: (readonly string[])[] = [];
        const written = tail.then(() => {
          gathering = undefined;
          return commit(group.flat());
        });
        gathering = { rows: group, written };
        tail = written.catch(() => {});
      }
      gathering.rows.push(rows);
      return gathering.written;
    },
    drain: () => tail,
  };
}
