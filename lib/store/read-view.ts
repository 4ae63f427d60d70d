import type { EventType } from "../../schemas/index.ts";
import { allOf, isIn, type Relation, relation, type Sql, sql, subquery, unionAll } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { formatDay } from "../time/instant.ts";
import { UserError } from "../user-error.ts";
import { readEntry } from "./commit-log.ts";

// The one rule for which events a reader sees. The table `events` also holds rows of batches that are still being
// written, that crashed or that were undone, rows that lost to an earlier copy, and expired rows that await deletion.
//
// Invariant: queries through the same `ReadView` see the same events, each once, whatever is written meanwhile. Only
// erasure and retention can take rows from under a view, which `isPurgedSince` detects.
//
// Example: batches 1, 2 and 4 were committed, the writer of 3 crashed, and 5 is being written. The commit log's last
// entry gives `{ position: 4, abandoned: [3] }`, so `eventsOf` reads batches 1, 2 and 4.

/** Which events have expired. See jobs/retention/events.ts. */
export interface Expiry {
  /** The batch that committed the last round of expiry. */
  batch: number;
  /** The last batch that the round read. Stores of format 7 did not record it. */
  position?: number;
  /** Events that were stored before this day have expired. That includes every batch before `firstBatch`. */
  keptFrom: string;
  firstBatch: number;
  /**
   * The `stored_on` of the expired aggregate state, and of old events that are retained because newer ones need them.
   * It is a made-up day before `FIRST_DAY`.
   */
  carriedOn: string;
  /** Spans that cover the times of the expired impressions and outcomes. */
  times: [from: number, to: number][];
  /** When the first and the last of the expired events was known. */
  firstKnown: number;
  lastKnown: number;
}

/** Earlier values of `stored_on` are made-up days, under which retention keeps the old events that are still needed. */
export const FIRST_DAY = "2000-01-01";
export const IS_RETAINED = sql`stored_on < ${FIRST_DAY}`;

/** The day to store events under. Whatever the clock says, it is never one that retention has hidden. */
export const storageDay = ({ expiry }: Pick<ReadView, "expiry">, now: number): string =>
  formatDay(Math.max(now, Date.parse(expiry?.keptFrom ?? FIRST_DAY)));

/** A batch's entry in the commit log: the state of the store up to and including that batch. */
export interface BatchRecord {
  /** Batches that were never committed, or were withdrawn. Their rows stay invisible. */
  abandoned: number[];
  /** Imports that were undone, each with the batch that undid it. */
  withdrawn: { batch: number; by: number }[];
  /** The last batch after which whatever was derived from the events had to be made again. */
  rewrittenAt: number;
  /** The last batch that an erasure committed. */
  erasedAt: number;
  /** The last batch that an erasure or a round of expiry committed. */
  purgedAt: number;
  expiry?: Expiry;
  /** The id of the last `Rewind` of the clock whose wrong timestamps have been corrected. */
  rewind?: string;
  /** Whether the table `displaced` has ever had a row. Until it has, reads skip it. */
  displacements: boolean;
  /** False in a store from format 7 or before, until `clearStoredPlaceholders` has run. */
  placeholdersCleared: boolean;
  /** How far each stream of the inbox is settled, when it last moved, and the latest `received_at` in it. */
  cursors: Record<string, { offset: number; at: number; latest: number }>;
}

/** An unchanging view of the events: those committed up to `position` and received up to `asOf`. */
export interface ReadView extends Omit<BatchRecord, "cursors"> {
  position: number;
  asOf?: number;
}

export type TimedReadView = ReadView & { asOf: number };

/** The part of a view that a job stores, to ask later what has changed since. */
export type Cursor = Pick<ReadView, "position" | "asOf">;

/** A restore opens batch 1 with this value. While it holds that batch, nothing else can store events. */
export const RESTORING = "restoring";

/** The view of the store now, or at an earlier position. */
export async function currentView(db: Db, position?: number): Promise<BatchRecord & ReadView> {
  const entry = await readEntry<BatchRecord>(db, "batch", position);
  // An unfinished restore has loaded rows with batch numbers. They would come into view as new batches took those
  // numbers.
  if (!entry && position === undefined && (await readEntry(db, "batch_opened", 1))?.value === RESTORING) {
    throw new UserError("unavailable", "A restore into this store has not finished. If it failed, run it again.");
  }
  return {
    abandoned: [],
    withdrawn: [],
    rewrittenAt: 0,
    erasedAt: 0,
    purgedAt: 0,
    displacements: false,
    placeholdersCleared: !entry,
    cursors: {},
    ...entry?.value,
    position: entry?.number ?? 0,
  };
}

/** Whether rows may have been deleted while the view was read. If so, the reader must discard its result. */
export const isPurgedSince = async (db: Db, { purgedAt }: ReadView): Promise<boolean> =>
  (await currentView(db)).purgedAt > purgedAt;

/** The last batch that changed or removed earlier events. State that was derived before it must be computed again. */
export const epochOf = ({ rewrittenAt, withdrawn }: ReadView): number =>
  Math.max(rewrittenAt, withdrawn.at(-1)?.by ?? 0);

export const ALL_HOURS = sql`true`;

/** The engine plans a list of literals element by element, and again for each subquery around it. */
const MAX_LITERAL_HOURS = 1000;

/** A sender chooses its events' times, so `hours` can be every hour since 2000. A long list goes as one text. */
export function inHours(hours: readonly number[], column = sql`hour`): Sql {
  if (hours.length <= MAX_LITERAL_HOURS) return isIn(column, hours);
  // Without `materialize`, the planner would fold the text back into a list.
  return sql`(${column} IN (SELECT arrayJoin(JSONExtract(materialize(${JSON.stringify(hours)}), 'Array(Int32)'))))`;
}

export const betweenHours = (first: number, last: number): Sql => sql`hour BETWEEN ${first} AND ${last}`;

export function committed(view: ReadView): Sql {
  return sql`(batch <= ${view.position} AND NOT ${isIn(sql`batch`, view.abandoned)})`;
}

/** The `(id, batch)` of stored events that were replaced by a copy which had been received earlier. */
export function displacedRows(view: ReadView, type: EventType, condition: Sql): Relation {
  return relation`SELECT id, row_batch FROM displaced WHERE type = ${type} AND ${committed(view)} AND ${condition}`;
}

const isKept = ({ expiry }: ReadView): Sql =>
  expiry ? sql`(stored_on >= ${expiry.keptFrom} OR stored_on = ${expiry.carriedOn})` : sql`stored_on >= ${FIRST_DAY}`;

const receivedInTime = ({ asOf }: ReadView): Sql => (asOf === undefined ? sql`true` : sql`received_at <= ${asOf}`);

/** Each event of some types once, as a subquery. `hours` is a condition on the `hour` column. */
export function eventsOf(view: ReadView, types: EventType | EventType[], hours: Sql = ALL_HOURS): Relation {
  const isWanted = sql`${typeof types === "string" ? sql`type = ${types}` : isIn(sql`type`, types)} AND ${hours} AND ${committed(view)}`;
  const conditions = [isWanted, isKept(view), receivedInTime(view)];
  if (view.displacements)
    conditions.push(sql`(type, id, batch) NOT IN (SELECT type, id, row_batch FROM displaced WHERE ${isWanted})`);
  return relation`SELECT * FROM events WHERE ${allOf(conditions)}`;
}

/** Holds for rows that an earlier cursor saw and whose import has since been undone. */
export function withdrawnSince({ position }: Cursor, { withdrawn }: ReadView): Sql | undefined {
  const batches = withdrawn.filter(({ batch, by }) => batch <= position && by > position).map(({ batch }) => batch);
  return batches.length ? isIn(sql`batch`, batches) : undefined;
}

/** The events that came into view, or went out of it, between an earlier cursor and this view. */
export function changedSince(earlier: Cursor, view: ReadView, type: EventType): Relation {
  const newBatch = sql`batch > ${earlier.position}`;
  const cameIn = earlier.asOf === undefined ? newBatch : sql`(${newBatch} OR received_at > ${earlier.asOf})`;
  const conditions = [sql`${cameIn} AND ${committed(view)} AND ${receivedInTime(view)}`];
  if (view.displacements) {
    conditions.push(sql`
      hour IN (SELECT hour FROM displaced WHERE type = ${type} AND ${newBatch})
      AND (id, batch) IN ${displacedRows(view, type, newBatch)}`);
  }
  const withdrawn = withdrawnSince(earlier, view);
  if (withdrawn) conditions.push(withdrawn);
  const events = sql`SELECT * FROM events WHERE type = ${type} AND ${isKept(view)}`;
  return subquery(unionAll(conditions.map((condition) => sql`${events} AND ${condition}`)));
}
