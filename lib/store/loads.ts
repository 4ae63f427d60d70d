import { type Relation, relation, type Sql, sql } from "../clickhouse/sql.ts";
import { hourOf } from "../time/instant.ts";
import { committed, eventsOf, type ReadView } from "./read-view.ts";

/** Some attributes of an entity. Loads follow each other by these, so that a source can be renamed. */
export interface Columns {
  entity: string;
  attributes: string[];
}

/** A row of the table `loads`, whose migration explains it. */
export interface Load extends Columns {
  batch: number;
  source: string;
  /** `new` gives vectors to new entities, and is the only one that confirms nothing. */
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

/** How the ids of a load's events begin. These are stored. */
export const LOAD_ID_PREFIXES = {
  /** Each later load confirms it. */
  confirmed: `${LOAD_PREFIX}:`,
  /** It ages from its own time. */
  held: `${LOAD_PREFIX}-held:`,
  removed: `${LOAD_PREFIX}-removed:`,
};

export const IS_LOADED = sql`startsWith(id, ${LOAD_PREFIX})`;

/** Over `loads`: it is of a snapshot, and not of vectors. */
export const IS_SNAPSHOT_LOAD = sql`kind IN ('load', 'history', 'rollback')`;

/** Over an event: a snapshot's load wrote it. A vector's events differ in having the hash of their inputs. */
export const IS_SNAPSHOT_WRITE = sql`(${IS_LOADED} AND inputs_ref = '')`;

export const columnsOf = ({ entity, attribute }: { entity: string; attribute: string }): Columns => ({
  entity,
  attributes: [attribute],
});

/** Over `loads`: a committed load of any kind that has one of the columns. */
export const isLoadOf = (view: ReadView, { entity, attributes }: Columns): Sql =>
  sql`entity = ${entity} AND hasAny(attributes, ${attributes}) AND ${committed(view)}`;

/** The loads of some columns, without those of the kind `new`, which confirm nothing. */
export const loadsOf = (view: ReadView, columns: Columns): Relation =>
  relation`SELECT * FROM loads WHERE ${isLoadOf(view, columns)} AND kind != 'new'`;

/** The events that can be in force after a load. */
export const rowsOf = (view: ReadView, load: Load): Relation => relation`
  SELECT * FROM ${eventsOf(view, "attribute", sql`hour >= ${hourOf(load.oldest)}`)}
  WHERE event_time >= ${load.oldest} AND received_at <= ${load.known_at}
    AND batch IN (SELECT batch FROM loads WHERE ${isLoadOf(view, load)})`;

/** Each `key` that stood after a load, with `kept` of its event, that event's id as `row_id` and its time as `written_at`. */
export const contentOf = (view: ReadView, load: Load, kept: Sql, keys: Sql): Relation => relation`
  SELECT key, latest.1 AS kept, latest.2 AS row_id, written_at
  FROM (
    SELECT key, argMax((${kept}, id), (event_time, received_at)) AS latest, max(event_time) AS written_at
    FROM ${rowsOf(view, load)} WHERE ${keys} GROUP BY key)
  WHERE NOT startsWith(row_id, ${LOAD_ID_PREFIXES.removed})`;
