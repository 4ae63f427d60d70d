import { v7 as uuid } from "uuid";
import { isIn, type Relation, relation, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import type { Pulled } from "../datasets/pulls.ts";
import { defineRecords, type Records } from "../store/records.ts";
import { FAR_FUTURE, formatTime } from "../time/instant.ts";

export interface Download extends Pulled {
  dataset: string;
  /**
   * False if it is not certain that the download held the people: rows have expired from the revision since, or its
   * pulls were not recorded.
   */
  held_them: boolean;
}

/** The record of one erasure request. It names nobody, and counts only its own people, also if a pass applied several. */
export interface Receipt {
  id: string;
  /** How many ids were given. 0 for a request that Joinery made itself, after a restore or for a late impression. */
  people: number;
  /** How many of them had any row. Null until that is known, and where `people` is 0. */
  matched: number | null;
  requested_at: string;
  requested_by: string;
  /** Null until it has been applied, and none of their rows or old files was found. */
  verified_at: string | null;
  /** Rows, by table. */
  removed: Record<string, number>;
  /** The revisions that lost rows or ids, such as `feed@1/3`. */
  revisions: string[];
  /** Pulled files that erasure cannot reach, whose holders should be told. */
  downloads: Download[];
  backups: { at: string; actor: string }[];
  warnings: string[];
}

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
