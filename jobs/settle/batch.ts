import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import { Refusal } from "../../lib/refusal.ts";
import { claim } from "../../lib/store/ledger.ts";
import { type BatchRecord, lastBatch, type Snapshot } from "../../lib/store/snapshot.ts";

/** A batch whose owner has been silent this long is taken for dead. */
const LEASE_MS = 60_000;
const POLL_MS = 50;

export interface OpenBatch {
  number: number;
  /** The store as the batch before left it. */
  before: BatchRecord & Snapshot;
  /** Tells other processes that the owner is alive. */
  renew(): Promise<void>;
}

async function isSilent(db: Db, number: number): Promise<boolean> {
  const { silent } = await db.one<{ silent: number }>(sql`
    SELECT dateDiff('millisecond', max(written_at), now64(3)) > ${LEASE_MS} AS silent
    FROM ledger WHERE kind IN ('batch_opened', 'batch_renewed') AND number = ${number}`);
  return silent === 1;
}

const carriedOver = ({ position, asOf, ...record }: OpenBatch["before"]): BatchRecord => record;

/** Closing a batch is a claim, so an owner that was only slow finds that it can no longer commit. */
async function abandon(db: Db, number: number, before: OpenBatch["before"]): Promise<void> {
  await claim(db, "batch", number, { ...carriedOver(before), abandoned: [...before.abandoned, number] });
}

async function openBatch(db: Db, exclusive: boolean): Promise<OpenBatch> {
  for (;;) {
    const before = await lastBatch(db);
    const number = before.position + 1;
    const { won, owner } = await claim(db, "batch_opened", number, null);
    if (won) {
      const renewal = toJsonLines([{ kind: "batch_renewed", number, owner }]);
      return { number, before, renew: () => (exclusive ? Promise.resolve() : db.insert("ledger", renewal)) };
    }
    if (exclusive || (await isSilent(db, number))) await abandon(db, number, before);
    else await sleep(POLL_MS);
  }
}

/** Runs `write` under the next batch number, and then makes all its rows visible with one ledger entry. */
export async function inBatch(
  db: Db,
  exclusive: boolean,
  write: (batch: OpenBatch) => Promise<Partial<BatchRecord>>,
): Promise<number> {
  const batch = await openBatch(db, exclusive);
  let changes: Partial<BatchRecord>;
  try {
    changes = await write(batch);
  } catch (error) {
    // If the store is too broken for this, the next batch does it.
    await abandon(db, batch.number, batch.before).catch(() => {});
    throw error;
  }
  const { won } = await claim(db, "batch", batch.number, { ...carriedOver(batch.before), ...changes });
  if (!won)
    throw new Refusal("unavailable", "Another process took over settling while this one was stalled. Try again.");
  return batch.number;
}
