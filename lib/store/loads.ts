import { type Relation, relation, type Sql, sql } from "../clickhouse/sql.ts";
import { hourOf } from "../time/instant.ts";
import { committed, eventsOf, type ReadView } from "./read-view.ts";

/**
 * Some attributes of an entity. These identify a series of loads, and the source's name does not, so it can be renamed.
 */
export interface Columns {
  entity: string;
  attributes: string[];
}

/** A row of the table `loads`, whose migration explains it. */
export interface Load extends Columns {
  batch: number;
  source: string;
  /**
   * A load confirms that the values which it did not write are still current. The exception is `new`, which only gives
   * vectors to new entities.
   */
  kind: "load" | "history" | "rollback" | "rebuild" | "partial" | "new";
  known_at: number;
  as_of: number;
  dated: number;
  oldest: number;
  keys: number;
  filled: number[];
  written: number;
  written_bytes: number;
  checksum: string;
  model_version: string;
  undoes: number;
}

export const LOAD_PREFIX = "$load";

/** The prefix of a loaded event's id says what later loads mean for its value. The prefixes are stored. */
export const LOAD_ID_PREFIXES = {
  /** The value is as fresh as the latest load. */
  confirmed: `${LOAD_PREFIX}:`,
  /** The value is known to be outdated, so its age counts from its own event time. */
  held: `${LOAD_PREFIX}-held:`,
  removed: `${LOAD_PREFIX}-removed:`,
};

export const IS_LOADED = sql`startsWith(id, ${LOAD_PREFIX})`;

/** A condition on `loads`: the load is of a snapshot, and not of vectors. */
export const IS_SNAPSHOT_LOAD = sql`kind IN ('load', 'history', 'rollback')`;

/**
 * A condition on `events`: a snapshot's load wrote the event. A vector's event has the hash of its inputs in
 * `inputs_ref`.
 */
export const IS_SNAPSHOT_WRITE = sql`(${IS_LOADED} AND inputs_ref = '')`;

export const columnsOf = ({ entity, attribute }: { entity: string; attribute: string }): Columns => ({
  entity,
  attributes: [attribute],
});

/** A condition on `loads`: the load is committed, and has one of the columns. */
export const isLoadOf = (view: ReadView, { entity, attributes }: Columns): Sql =>
  sql`entity = ${entity} AND hasAny(attributes, ${attributes}) AND ${committed(view)}`;

/** The loads of some columns, without those of the kind `new`, which confirm nothing. */
export const loadsOf = (view: ReadView, columns: Columns): Relation =>
  relation`SELECT * FROM loads WHERE ${isLoadOf(view, columns)} AND kind != 'new'`;

/** The loaded events that may hold a key's current value after `load`. */
export const rowsOf = (view: ReadView, load: Load): Relation => relation`
  SELECT * FROM ${eventsOf(view, "attribute", sql`hour >= ${hourOf(load.oldest)}`)}
  WHERE event_time >= ${load.oldest} AND received_at <= ${load.known_at}
    AND batch IN (SELECT batch FROM loads WHERE ${isLoadOf(view, load)})`;

/**
 * One row for each `key` that exists after a load. From the key's latest event it has the expression `kept`, the id as
 * `row_id`, and the time as `written_at`.
 */
export const contentOf = (view: ReadView, load: Load, kept: Sql, keys: Sql): Relation => relation`
  SELECT key, latest.1 AS kept, latest.2 AS row_id, written_at
  FROM (
    SELECT key, argMax((${kept}, id), (event_time, received_at)) AS latest, max(event_time) AS written_at
    FROM ${rowsOf(view, load)} WHERE ${keys} GROUP BY key)
  WHERE NOT startsWith(row_id, ${LOAD_ID_PREFIXES.removed})`;
