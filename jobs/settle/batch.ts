import { setTimeout as sleep } from "node:timers/promises";
import type { Db, Store } from "../../lib/clickhouse/store.ts";
import { insertIfAbsent } from "../../lib/store/commit-log.ts";
import { hasLapsed, keepAlive } from "../../lib/store/lease.ts";
import { type BatchRecord, currentView, type ReadView } from "../../lib/store/read-view.ts";
import { UserError } from "../../lib/user-error.ts";

const POLL_MS = 50;

export interface OpenBatch {
  number: number;
  /** The store as the batch before left it. */
  before: BatchRecord & ReadView;
  owner: string;
}

const carriedOver = ({ position, asOf, ...record }: OpenBatch["before"]): BatchRecord => record;

/** Takes the batch's entry in the commit log, so that an owner that was only slow can no longer commit it. */
async function abandon(db: Db, number: number, before: OpenBatch["before"]): Promise<void> {
  await insertIfAbsent(db, "batch", number, { ...carriedOver(before), abandoned: [...before.abandoned, number] });
}

async function openBatch(db: Db, exclusive: boolean): Promise<OpenBatch> {
  for (;;) {
    const before = await currentView(db);
    const number = before.position + 1;
    const { won, owner } = await insertIfAbsent(db, "batch_opened", number, null);
    if (won) return { number, before, owner };
    if (exclusive || (await hasLapsed(db, "batch_opened", number, owner))) await abandon(db, number, before);
    else await sleep(POLL_MS);
  }
}

/** Runs `write` under the next batch number, and then makes all its rows visible with one entry in the commit log. */
export async function inBatch(
  store: Store,
  db: Db,
  write: (batch: OpenBatch) => Promise<Partial<BatchRecord>>,
): Promise<BatchRecord & ReadView> {
  const batch = await openBatch(db, store.engine.exclusive);
  const stopRenewing = keepAlive(store, batch.owner);
  let changes: Partial<BatchRecord>;
  try {
    changes = await write(batch).finally(stopRenewing);
  } catch (error) {
    // If the store is too broken for this, the next batch does it.
    await abandon(db, batch.number, batch.before).catch(() => {});
    throw error;
  }
  const { won, value } = await insertIfAbsent(db, "batch", batch.number, { ...carriedOver(batch.before), ...changes });
  if (!won)
    throw new UserError("unavailable", "Another process took over settling while this one was stalled. Try again.");
  return { ...value, position: batch.number };
}

/** Commits a batch of no events. Every batch after it sees what was written before it. */
export const commitMarker = (
  store: Store,
  write: (batch: OpenBatch, db: Db) => Promise<Partial<BatchRecord>>,
): Promise<ReadView> =>
  store.withMutex("settle", () => store.use("settle", (db) => inBatch(store, db, (batch) => write(batch, db))));

/** Has every online store load itself again. */
export const markRewritten = (store: Store): Promise<ReadView> =>
  commitMarker(store, async ({ number }) => ({ rewrittenAt: number }));
