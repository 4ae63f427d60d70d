import { v7 as uuid } from "uuid";
import type { Receipt } from "../../schemas/types/api.ts";
import { isIn, type Relation, relation, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { defineRecords, type Records } from "../store/records.ts";
import { FAR_FUTURE, formatTime } from "../time/instant.ts";

const STORED = defineRecords<Receipt>("erasure", ({ verified_at }) =>
  verified_at === null ? null : Date.parse(verified_at),
);

/** A receipt of format 7 lacks two fields. If its pass removed nothing, then nobody matched. */
function withDefaults(receipt: Receipt): Receipt {
  const isEmpty = receipt.verified_at !== null && receipt.people > 0 && Object.keys(receipt.removed).length === 0;
  return { ...receipt, matched: receipt.matched ?? (isEmpty ? 0 : null), revisions: receipt.revisions ?? [] };
}

export const ERASURES: Records<Receipt> = {
  ...STORED,
  read: async (db, since) => (await STORED.read(db, since)).map(withDefaults),
  find: async (db, ids) => (await STORED.find(db, ids)).map(withDefaults),
  last: async (db, count) => (await STORED.last(db, count)).map(withDefaults),
};

/**
 * The `requested_by` of a request that settling makes when it drops an erased person's late impression, to erase the
 * outcomes of that impression which are already stored.
 */
export const BY_SETTLING = "settle";

/** The requests that are not verified yet, oldest first. */
export const readPending = (db: Db): Promise<Receipt[]> => ERASURES.read(db, FAR_FUTURE - 1);

export const idsOf = (requests: Receipt[]): string[] => requests.map(({ id }) => id);

/** The tombstones of some requests, as a subquery, whether or not they are in force yet. */
export const tombstonesOf = (ids: readonly string[]): Relation => relation`
  SELECT DISTINCT mark, toInt64(abs(until)) AS until, position, toString(erasure) AS erasure
  FROM tombstones WHERE ${isIn(sql`erasure`, ids)}`;

/**
 * A subquery of `mark` and `erasure`: the users whom some requests name. A request stores their tombstones with a negative
 * `until`, and no other tombstone has one.
 */
export const requestedUsers = (ids: readonly string[]): Relation =>
  relation`SELECT DISTINCT mark, toString(erasure) AS erasure FROM tombstones
    WHERE ${isIn(sql`erasure`, ids)} AND until < 0`;

export const newRequest = (people: number, actor: string, at: number): Receipt => ({
  id: uuid(),
  people,
  matched: null,
  requested_at: formatTime(at),
  requested_by: actor,
  verified_at: null,
  removed: {},
  revisions: [],
  downloads: [],
  backups: [],
  warnings: [],
});
