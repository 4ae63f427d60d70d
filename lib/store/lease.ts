import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "../clickhouse/sql.ts";
import type { Db, Store } from "../clickhouse/store.ts";
import { SECOND } from "../time/duration.ts";
import { insertIfAbsent, readEntry } from "./commit-log.ts";
import { writeRecords } from "./records.ts";

// A lease only keeps processes from doing the same work twice. The commit log decides whose work is published, so no
// harm is done if a live owner is taken for dead.

/** The kind of the entries that say which process runs the scheduled jobs. */
export const RUNNER = "runner";

const RENEWAL = 2 * SECOND;
const LEASE = 10 * SECOND;
const MAX_OBSERVED = 1000;

const writeLease = (store: Store, owner: string, value: "held" | "released"): Promise<void> =>
  store.use("lease", (db) => writeRecords(db, "lease", [{ id: owner, value }]));

/** Renews the lease of a commit log entry's owner, until the returned function is called. */
export function keepAlive(store: Store, owner: string): () => void {
  if (store.engine.exclusive) return () => {};
  let isRenewing = false;
  const timer = setInterval(async () => {
    if (isRenewing) return;
    isRenewing = true;
    await writeLease(store, owner, "held").catch(() => {});
    isRenewing = false;
  }, RENEWAL);
  return () => clearInterval(timer);
}

export const release = (store: Store, owner: string): Promise<void> => writeLease(store, owner, "released");

interface Renewal {
  released: number;
  /** By the store's clock, when the owner last renewed and how long ago that is. */
  at: number;
  age: number;
}

const lastRenewal = (db: Db, kind: string, number: number, owner: string): Promise<Renewal> =>
  db.one(sql`
    SELECT countIf(value = 'released') > 0 AS released, max(stamp) AS at, toUnixTimestamp64Milli(now64(3)) - intDiv(at, 1000) AS age
    FROM (
      SELECT 1000 * toUnixTimestamp64Milli(written_at) AS stamp, '' AS value FROM ledger
      WHERE kind = ${kind} AND number = ${number} AND (SELECT count() FROM records WHERE kind = 'lease' AND id = ${owner}) = 0
      UNION ALL
      SELECT version, value FROM records WHERE kind = 'lease' AND id = ${owner})`);

/** For each owner that this process has looked at, its last renewal and when that was first seen. */
const observedRenewals = new Map<string, { at: number; seenAt: number }>();

/** How long this process has watched an owner go without renewing, by the monotonic clock. */
function silenceOf(owner: string, { at }: Renewal): number {
  const known = observedRenewals.get(owner);
  if (known?.at === at) return performance.now() - known.seenAt;
  if (observedRenewals.size >= MAX_OBSERVED) observedRenewals.clear();
  observedRenewals.set(owner, { at, seenAt: performance.now() });
  return 0;
}

/**
 * Whether the owner of an entry has died or released its lease. The store's clock can step either way, so an owner
 * counts as dead only when this process has itself watched it fail to renew. If the store's clock says that the last
 * renewal was long ago, a shorter watch is enough.
 */
export async function hasLapsed(db: Db, kind: string, number: number, owner: string): Promise<boolean> {
  let first: number | undefined;
  for (; ; await sleep(RENEWAL / 4)) {
    const renewal = await lastRenewal(db, kind, number, owner);
    const [silence, seemsOld] = [silenceOf(owner, renewal), renewal.age > LEASE];
    if (renewal.released || silence > (seemsOld ? 2 * RENEWAL : LEASE)) return true;
    first ??= renewal.at;
    if (!seemsOld || renewal.at !== first) return false;
  }
}

/** Whether a live process holds the last entry of a kind. */
export async function isHeld(db: Db, kind: string): Promise<boolean> {
  const last = await readEntry(db, kind);
  return last !== undefined && !(await hasLapsed(db, kind, last.number, last.owner));
}

async function tryToTake(db: Db, kind: string): Promise<string | undefined> {
  const last = await readEntry(db, kind);
  if (last && !(await hasLapsed(db, kind, last.number, last.owner))) return undefined;
  const { won, owner } = await insertIfAbsent(db, kind, (last?.number ?? 0) + 1, null);
  return won ? owner : undefined;
}

/** Runs `work` while no other process runs any of the same kind. */
export function withLease<Result>(store: Store, kind: string, work: () => Promise<Result>): Promise<Result> {
  return store.withMutex(kind, async () => {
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
