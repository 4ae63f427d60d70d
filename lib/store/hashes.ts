import type { EventType } from "../../schemas/index.ts";
import { identifier, type Sql, sql } from "../clickhouse/sql.ts";
import { ALL_FIELD_COLUMNS, type NamedFieldColumn } from "./event-columns.ts";

// These hashes are stored. Changing one changes the format.

/** `idHigh` and `idLow` together identify an event. They are two columns so that a search for ids scans only the first. */
export const idHigh = (type: Sql | EventType, id: Sql): Sql => sql`sipHash64(toString(${type}), ${id})`;
export const idLow = (type: Sql | EventType, id: Sql): Sql => sql`cityHash64(toString(${type}), ${id})`;

export const ID_HIGH = idHigh(sql`type`, sql`id`);
export const ID_LOW = idLow(sql`type`, sql`id`);

/** Orders the deliveries of an id, the winner first. Ties are broken by content. jobs/settle/deduplicate.ts explains `yields`. */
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
