import type { EventType } from "../../schemas/index.ts";
import { identifier, type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { ALL_FIELD_COLUMNS, type NamedFieldColumn } from "./event-columns.ts";

// These hashes are stored. Changing one changes the format.

/** `idHigh` and `idLow` together identify an event. They are two columns so that a search for ids scans only the first. */
export const idHigh = (type: Sql | EventType, id: Sql): Sql => sql`sipHash64(toString(${type}), ${id})`;
export const idLow = (type: Sql | EventType, id: Sql): Sql => sql`cityHash64(toString(${type}), ${id})`;

export const ID_HIGH = idHigh(sql`type`, sql`id`);
export const ID_LOW = idLow(sql`type`, sql`id`);

/** Orders the deliveries of an id, the winner first. Equal times are settled by content, not by order of arrival. */
export const PRECEDENCE = sql`yields, received_at, content`;

/** Frozen: a field that was added after format 7 joins the hash through `laterFieldHash`. */
const FORMAT_7_CONTENT = sql`cityHash64(
  device_time, schema_version, consent, user_id, session_id, app_version, platform, surface, locale, region,
  properties, item_id, ifNull(position, -1), request_id, model_version, experiments, ifNull(propensity, nan),
  ifNull(visible_fraction, nan), ifNull(visible_ms, nan), inputs, inputs_ref, shadow, candidate_items,
  arrayMap(score -> ifNull(score, nan), candidate_scores),
  arrayMap(propensity -> ifNull(propensity, nan), candidate_propensities),
  candidate_inputs, action, impression_id, ifNull(value, nan), entity, key, values)`;

/** The field columns that `FORMAT_7_CONTENT` reads. Frozen with it. */
const FORMAT_7_FIELDS = `
  schema_version consent user_id session_id app_version platform surface locale region properties item_id position
  request_id model_version experiments propensity visible_fraction visible_ms inputs inputs_ref shadow action
  impression_id value entity key values`.split(/\s+/);

/** It is 0 where the field is missing, so an event without the field keeps the hash that it had before the field existed. */
function laterFieldHash({ name, kind }: NamedFieldColumn): Sql {
  const column = identifier(name);
  if (kind === "number" || kind === "integer")
    return sql`if(${column} IS NULL, 0, cityHash64(${name}, ifNull(${column}, 0)))`;
  return sql`if(${column} = ${kind === "boolean" ? false : ""}, 0, cityHash64(${name}, ${column}))`;
}

/** A hash of everything that the sender said in an event. It tells a repeated delivery from another event with the same id. */
export const CONTENT_HASH = ALL_FIELD_COLUMNS.filter(({ name }) => !FORMAT_7_FIELDS.includes(name))
  .map(laterFieldHash)
  .reduce((hash, field) => sql`bitXor(${hash}, ${field})`, FORMAT_7_CONTENT);

/**
 * The table `links` says in which hours the outcomes of an impression id, and the predictions of a request id, are stored.
 * It holds this hash of the id. Hashes can collide, so whoever reads those events must still compare the ids.
 */
export const linkTarget = (id: Sql): Sql => sql`cityHash64(${id})`;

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
