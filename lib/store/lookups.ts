import type { EventType } from "../../schemas/index.ts";
import { type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { idHigh, linkTarget } from "./hashes.ts";

// Events are stored by hour. These use the index tables `links` and `deliveries` to find the hours in which to look for some ids.

export interface Linked {
  hours: number[];
  /** A condition that is true if some event links to `id`. */
  has(id: Sql): Sql;
}

/** The index granularity of `links`: looking up one id reads this many rows. */
const GRANULE = 1024;

/** With more ids than this, reading all links is cheaper than looking each up. */
export const maxLinkLookups = async (db: Db): Promise<number> =>
  (await db.one<{ most: number }>(sql`SELECT intDiv(count(), ${GRANULE}) + 1 AS most FROM links`)).most;

/** Ends a statement with `IN`, so that the engine scans and uses no index if the set has more than `values`. 0 is no limit. */
export const lookingUpAtMost = (values: number): Sql =>
  sql`SETTINGS use_index_for_in_with_subqueries_max_values = ${values}`;

/** Where to look for the outcomes of some impression ids, or the predictions of some request ids. */
export async function findLinked(db: Db, type: "outcome" | "prediction", ids: Sql, maxLookups = 0): Promise<Linked> {
  const found = await db.stage(
    `${type}_links`,
    sql`
      SELECT target, hour FROM links
      WHERE type = ${type} AND target IN (SELECT ${linkTarget(sql`id`)} FROM (${ids})) ${lookingUpAtMost(maxLookups)}`,
  );
  return {
    hours: await db.column<number>(sql`SELECT DISTINCT hour FROM ${found}`),
    has: (id) => sql`${linkTarget(id)} IN (SELECT target FROM ${found})`,
  };
}

/** The hours that may hold the events with these ids. */
export function hoursOfIds(db: Db, type: EventType, ids: Sql): Promise<number[]> {
  return db.column<number>(sql`
    SELECT DISTINCT hour FROM deliveries WHERE id_high IN (SELECT ${idHigh(type, sql`id`)} FROM (${ids}))`);
}
