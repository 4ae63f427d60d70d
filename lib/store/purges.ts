import { isIn, sql } from "../clickhouse/sql.ts";
import type { Db, Store } from "../clickhouse/store.ts";
import { insertIfAbsent } from "./commit-log.ts";
import { withLease } from "./lease.ts";

/**
 * Tells builds what to compute again after erasure or expiry removed events. It is in the commit log, under its batch's
 * number.
 */
export interface Purge {
  /** Hours whose impressions are gone, or have lost an outcome or a prediction. */
  hours: number[];
  /** For an erasure: the id of the first request of its pass. `requests` has the ids of all of them. */
  erasure?: string;
  requests?: string[];
  /** When the earliest erased event was known. */
  eventsFrom?: number;
  /** When the earliest erased attribute of an entity other than a user or a session was known. */
  attributesFrom?: number;
  /** For an expiry: the time range whose history has newly become incomplete. */
  blind?: { from: number; to: number };
}

const KIND = "purge";

export async function notePurge(db: Db, batch: number, purge: Purge): Promise<void> {
  await insertIfAbsent(db, KIND, batch, purge);
}

export const UPKEEP = "upkeep";

/**
 * Runs erasure or retention, one at a time across all processes. It also waits for this process's builds, which would
 * otherwise have to start again.
 */
export const withUpkeepLease = <Result>(store: Store, work: () => Promise<Result>): Promise<Result> =>
  withLease(store, UPKEEP, () => store.withMutex("build", work));

/** The erasure requests among `requests` whose pass has finished its search, and may have begun to delete rows. */
export const requestsWithPurge = (db: Db, requests: string[]): Promise<string[]> =>
  db.column(sql`
    SELECT DISTINCT arrayJoin(JSONExtract(value, 'requests', 'Array(String)')) AS request FROM ledger
    WHERE kind = ${KIND} AND ${isIn(sql`request`, requests)}`);

/** The purges after a batch. With `erasure`, only those of that pass. */
export async function purgesSince(db: Db, position: number, erasure?: string): Promise<Purge[]> {
  const values = await db.column<string>(sql`
    SELECT value FROM ledger
    WHERE kind = ${KIND} AND number > ${position} AND ${erasure ? sql`JSONExtractString(value, 'erasure') = ${erasure}` : true}`);
  return values.map((value) => JSON.parse(value));
}
