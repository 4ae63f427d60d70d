import type { EventType } from "../../schemas/index.ts";
import { allOf, isIn, type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { readEntry } from "./ledger.ts";

/** What a batch's entry in the ledger says of the store, up to and including that batch. */
export interface BatchRecord {
  /** Batches that were begun and never committed. Their rows stay invisible. */
  abandoned: number[];
  /** Some row has been displaced. Until then, reads can skip that check. */
  displacements: boolean;
  /** How far each live source of the inbox is settled. */
  cursors: Record<string, { offset: number; at: number }>;
  imported?: { id: string; files: string[]; at: number };
}

/** An unchanging view of the events: those committed up to `position` and received up to `asOf`. */
export interface Snapshot extends Pick<BatchRecord, "abandoned" | "displacements"> {
  position: number;
  asOf?: number;
}

/** The part of a snapshot that a job stores, to ask later what has changed since. */
export type Cursor = Pick<Snapshot, "position" | "asOf">;

/** The store as it stands, or as it stood at an earlier position. */
export async function lastBatch(db: Db, position?: number): Promise<BatchRecord & Snapshot> {
  const entry = await readEntry<BatchRecord>(db, "batch", position);
  return { abandoned: [], displacements: false, cursors: {}, ...entry?.value, position: entry?.number ?? 0 };
}

export const ALL_HOURS = sql`true`;
export const inHours = (hours: readonly number[]): Sql => isIn(sql`hour`, hours);
export const betweenHours = (first: number, last: number): Sql => sql`hour BETWEEN ${first} AND ${last}`;

export function committed(snapshot: Snapshot): Sql {
  return sql`(batch <= ${snapshot.position} AND NOT ${isIn(sql`batch`, snapshot.abandoned)})`;
}

/** The `(id, batch)` of events that have lost their place. */
export function displacedRows(snapshot: Snapshot, type: EventType, condition: Sql): Sql {
  return sql`(SELECT id, row_batch FROM displaced WHERE type = ${type} AND ${committed(snapshot)} AND ${condition})`;
}

const receivedInTime = ({ asOf }: Snapshot): Sql => (asOf === undefined ? sql`true` : sql`received_at <= ${asOf}`);

/** Each event of a type once, as a subquery. `hours` is a condition on the `hour` column. */
export function eventsOf(snapshot: Snapshot, type: EventType, hours: Sql = ALL_HOURS): Sql {
  const conditions = [sql`type = ${type}`, hours, committed(snapshot), receivedInTime(snapshot)];
  if (snapshot.displacements) conditions.push(sql`(id, batch) NOT IN ${displacedRows(snapshot, type, hours)}`);
  return sql`(SELECT * FROM events WHERE ${allOf(conditions)})`;
}

/** The events that came into view, or went out of it, between an earlier cursor and this snapshot. */
export function changedSince(earlier: Cursor, snapshot: Snapshot, type: EventType): Sql {
  const newBatch = sql`batch > ${earlier.position}`;
  const cameIn = earlier.asOf === undefined ? newBatch : sql`(${newBatch} OR received_at > ${earlier.asOf})`;
  const added = sql`
    SELECT * FROM events WHERE type = ${type} AND ${cameIn} AND ${committed(snapshot)} AND ${receivedInTime(snapshot)}`;
  if (!snapshot.displacements) return sql`(${added})`;
  return sql`(
    ${added}
    UNION ALL
    SELECT * FROM events
    WHERE type = ${type} AND hour IN (SELECT hour FROM displaced WHERE type = ${type} AND ${newBatch})
      AND (id, batch) IN ${displacedRows(snapshot, type, newBatch)})`;
}
