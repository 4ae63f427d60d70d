import { isIn, sql } from "../clickhouse/sql.ts";
import type { Db, Store } from "../clickhouse/store.ts";
import { insertIfAbsent } from "./commit-log.ts";
import { withLease } from "./lease.ts";

/** What the removal of some events means for builds. It is in the ledger under the number of its batch. */
export interface Purge {
  /** Hours whose impressions are gone, or have lost an outcome or a prediction. */
  hours: number[];
  /** The first request of the erasure pass that it is part of, and all of that pass's requests. */
  erasure?: string;
  requests?: string[];
  /** When the first of the erased events was known, and the first that is an attribute of no person. */
  eventsFrom?: number;
  attributesFrom?: number;
  /** The times for which expiry has newly left the history incomplete. */
  blind?: { from: number; to: number };
}

const KIND = "purge";

export async function notePurge(db: Db, batch: number, purge: Purge): Promise<void> {
  await insertIfAbsent(db, KIND, batch, purge);
}

export const UPKEEP = "upkeep";

/** Erasure and retention go one at a time in all processes, and between this one's builds, which would start again. */
export const inUpkeep = <Result>(store: Store, work: () => Promise<Result>): Promise<Result> =>
  withLease(store, UPKEEP, () => store.withMutex("build", work));

/** Those of some erasure `requests` whose pass has found all that is theirs, and may have begun to remove it. */
export const requestsWithPurge = (db: Db, requests: string[]): Promise<string[]> =>
  db.column(sql`
    SELECT DISTINCT arrayJoin(JSONExtract(value, 'requests', 'Array(String)')) AS request FROM ledger
    WHERE kind = ${KIND} AND ${isIn(sql`request`, requests)}`);

/** With `erasure`, only those of it. */
export async function purgesSince(db: Db, position: number, erasure?: string): Promise<Purge[]> {
  const values = await db.column<string>(sql`
    SELECT value FROM ledger
    WHERE kind = ${KIND} AND number > ${position} AND ${erasure ? sql`JSONExtractString(value, 'erasure') = ${erasure}` : true}`);
  return values.map((value) => JSON.parse(value));
}
