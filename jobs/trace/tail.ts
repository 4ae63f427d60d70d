import { allOf, sql } from "../../lib/clickhouse/sql.ts";
import { type EventView, type StoredEvent, viewOf } from "../../lib/events/view.ts";
import type { Project } from "../../lib/project/project.ts";
import { committed, lastBatch } from "../../lib/store/snapshot.ts";
import { quarantined, type RejectedEvent, readRejected } from "../quarantine/browse.ts";

export interface TailQuery {
  /** The `position` of the answer before. */
  after?: number;
  type?: string;
  app_version?: string;
  /** As the app sends it. */
  user_id?: string;
}

export type TailEntry =
  { status: "accepted" | "duplicate"; event: EventView } | { status: "rejected"; event: RejectedEvent };

export interface Tail {
  position: number;
  /** The newest first, and only those if there are many. */
  entries: TailEntry[];
}

const MOST_ENTRIES = 100;
/** A first or a belated call looks this many batches back. */
const MOST_BATCHES = 50;
const SHOWN_CANDIDATES = 3;

/** The latest events that came through the collector. */
export function tail(
  { store, hashUser }: Project,
  { after = 0, type, app_version, user_id }: TailQuery,
): Promise<Tail> {
  return store.use("tail", async (db) => {
    const snapshot = await lastBatch(db);
    const isNew = sql`batch > ${Math.max(after, snapshot.position - MOST_BATCHES)} AND NOT startsWith(producer, 'import')`;
    const user = user_id === undefined ? undefined : hashUser(user_id);
    const isWanted = allOf([
      isNew,
      committed(snapshot),
      ...(type === undefined ? [] : [sql`toString(type) = ${type}`]),
      ...(app_version === undefined ? [] : [sql`app_version = ${app_version}`]),
      ...(user === undefined ? [] : [sql`user_id = ${user}`]),
    ]);
    const entries: TailEntry[] = [];
    for (const [status, table] of [
      ["accepted", sql`events`],
      ["duplicate", sql`copies`],
    ] as const) {
      const rows = await db.rows<StoredEvent>(
        sql`SELECT * FROM ${table} WHERE ${isWanted} ORDER BY received_at DESC LIMIT ${MOST_ENTRIES}`,
      );
      entries.push(...rows.map((row) => ({ status, event: viewOf(row, (_, index) => index < SHOWN_CANDIDATES) })));
    }
    const ofUser = user === undefined ? true : sql`JSONExtractString(payload, 'user_id') = ${user}`;
    const rejected = sql`(SELECT * FROM ${quarantined(snapshot, { type, app_version })} WHERE ${isNew} AND ${ofUser})`;
    for (const event of await readRejected(db, snapshot, rejected, MOST_ENTRIES))
      entries.push({ status: "rejected", event });
    entries.sort((a, b) => Date.parse(b.event.received_at) - Date.parse(a.event.received_at));
    return { position: snapshot.position, entries: entries.slice(0, MOST_ENTRIES) };
  });
}
