import type { Store } from "../clickhouse/store.ts";
import { inboxLines, newSource } from "../store/inbox.ts";
import type { EventLog } from "./event-log.ts";
import { createGroupCommit } from "./group-commit.ts";

/** Writes straight into the inbox. */
export function createDirectLog(store: Store): EventLog {
  const shared = !store.engine.exclusive;
  let source = newSource("live-");
  let offset = 0;

  const { write, drain } = createGroupCommit(async (rows, signal) => {
    try {
      await store.use("ingest", (db) => db.insert("inbox", inboxLines(rows, source, offset), signal));
      offset += rows.length;
    } catch (error) {
      // The insert may yet land. Nothing may follow it in its source, or it would land behind the cursor.
      source = newSource("live-");
      offset = 0;
      throw error;
    }
  }, shared);

  return {
    shared,
    write,
    flush: () => drain().then(() => undefined),
    close: drain,
  };
}
