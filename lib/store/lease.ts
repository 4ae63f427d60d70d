import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "../clickhouse/sql.ts";
import { type Db, type Store, toJsonLines } from "../clickhouse/store.ts";
import { SECOND } from "../time/duration.ts";
import { claim, readEntry } from "./ledger.ts";

// A lease only keeps processes from doing the same work. What they publish is decided by claims in the ledger, so an
// owner that is wrongly taken for dead does no harm. Times are the store's own, since the processes' clocks may differ.

/** The kind of the entries that say which process runs the scheduled jobs. */
export const RUNNER = "runner";

const RENEWAL = 2 * SECOND;
const LEASE = 10 * SECOND;

const note = (store: Store, owner: string, value: "held" | "released"): Promise<void> =>
  store.use("lease", (db) => db.insert("records", toJsonLines([{ kind: "lease", id: owner, value }])));

/** Shows that the owner of a ledger entry is alive, until the function that it returns is called. */
export function keepAlive(store: Store, owner: string): () => void {
  if (store.engine.exclusive) return () => {};
  let isRenewing = false;
  const timer = setInterval(async () => {
    if (isRenewing) return;
    isRenewing = true;
    await note(store, owner, "held").catch(() => {});
    isRenewing = false;
  }, RENEWAL);
  return () => clearInterval(timer);
}

export const release = (store: Store, owner: string): Promise<void> => note(store, owner, "released");

/** Whether the owner of an entry has died or let go. */
export async function hasLapsed(db: Db, kind: string, number: number, owner: string): Promise<boolean> {
  const { lapsed } = await db.one<{ lapsed: number }>(sql`
    SELECT countIf(value = 'released') > 0 OR max(at) < toUnixTimestamp64Milli(now64(3)) - ${LEASE} AS lapsed
    FROM (
      SELECT toUnixTimestamp64Milli(written_at) AS at, '' AS value FROM ledger WHERE kind = ${kind} AND number = ${number}
      UNION ALL
      SELECT intDiv(version, 1000), value FROM records WHERE kind = 'lease' AND id = ${owner})`);
  return lapsed === 1;
}

/** Whether a live process holds the last entry of a kind. */
export async function isHeld(db: Db, kind: string): Promise<boolean> {
  const last = await readEntry(db, kind);
  return last !== undefined && !(await hasLapsed(db, kind, last.number, last.owner));
}

async function tryToTake(db: Db, kind: string): Promise<string | undefined> {
  const last = await readEntry(db, kind);
  if (last && !(await hasLapsed(db, kind, last.number, last.owner))) return undefined;
  const { won, owner } = await claim(db, kind, (last?.number ?? 0) + 1, null);
  return won ? owner : undefined;
}

/** Runs `work` while no other process runs any of the same kind. */
export function alone<Result>(store: Store, kind: string, work: () => Promise<Result>): Promise<Result> {
  return store.inTurn(kind, async () => {
    if (store.engine.exclusive) return work();
    for (; ; await sleep(SECOND)) {
      const owner = await store.use("lease", (db) => tryToTake(db, kind));
      if (!owner) continue;
      const stopRenewing = keepAlive(store, owner);
      try {
        return await work();
      } finally {
        stopRenewing();
        await release(store, owner).catch(() => {});
      }
    }
  });
}
