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
      // The failed insert may still land. Later rows take a new source, or the failed ones could land behind the
      // settle's cursor and never be read.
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
