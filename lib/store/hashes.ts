import type { EventType } from "../../schemas/index.ts";
import { type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";

// These hashes are stored. Changing one changes the format.

/** With `idLow`, an event's identity. The halves are apart so that a probe scans only the first. */
export const idHigh = (type: Sql | EventType, id: Sql): Sql => sql`sipHash64(toString(${type}), ${id})`;
export const idLow = (type: Sql | EventType, id: Sql): Sql => sql`cityHash64(toString(${type}), ${id})`;

export const ID_HIGH = idHigh(sql`type`, sql`id`);
export const ID_LOW = idLow(sql`type`, sql`id`);

/** Orders the deliveries of an id, the winner first. Equal times are settled by content, not by order of arrival. */
export const PRECEDENCE = sql`yields, received_at, content`;

const FORMAT_7_CONTENT = sql`cityHash64(
  device_time, schema_version, consent, user_id, session_id, app_version, platform, surface, locale, region,
  properties, item_id, ifNull(position, -1), request_id, model_version, experiments, ifNull(propensity, nan),
  ifNull(visible_fraction, nan), ifNull(visible_ms, nan), inputs, inputs_ref, shadow, candidate_items,
  arrayMap(score -> ifNull(score, nan), candidate_scores),
  arrayMap(propensity -> ifNull(propensity, nan), candidate_propensities),
  candidate_inputs, action, impression_id, ifNull(value, nan), entity, key, values)`;

/**
 * Everything that the sender said of an event, over the columns of the inbox. Format 7 had no `score`, so an event without
 * one keeps the hash that it was stored with then.
 */
export const CONTENT_HASH = sql`bitXor(${FORMAT_7_CONTENT}, if(score IS NULL, 0, cityHash64('score', ifNull(score, 0))))`;

/** Finds suspects only: whoever follows a link compares the ids themselves. */
export const linkTarget = (id: Sql): Sql => sql`cityHash64(${id})`;

export interface Linked {
  hours: number[];
  /** Holds for an id that has links. */
  has(id: Sql): Sql;
}

/** Rows of `links` that one lookup reads. */
const GRANULE = 1024;

/** With more ids than this, reading all links is cheaper than looking each up. */
export const maxLinkLookups = async (db: Db): Promise<number> =>
  (await db.one<{ most: number }>(sql`SELECT intDiv(count(), ${GRANULE}) + 1 AS most FROM links`)).most;

/** For a statement with `IN`: a larger set is not tried against any index. 0 is no limit. */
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
