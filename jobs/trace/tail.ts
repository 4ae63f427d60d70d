import { allOf, type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { type StoredEvent, viewOf } from "../../lib/events/view.ts";
import type { Project } from "../../lib/project/project.ts";
import { committed, currentView, type ReadView } from "../../lib/store/read-view.ts";
import { formatTime } from "../../lib/time/instant.ts";
import type { Tail, TailEntry } from "../../schemas/types/api.ts";
import { quarantined, readRejected } from "../quarantine/browse.ts";

export const TAIL_STATUSES = ["rejected", "duplicate", "accepted"] as const;
export type TailStatus = (typeof TAIL_STATUSES)[number];

export interface TailQuery {
  /** The `position` that the previous call returned. */
  after?: number;
  status?: TailStatus;
  type?: string;
  app_version?: string;
  /** Unhashed, as the app sends it. */
  user_id?: string;
}

const MAX_ENTRIES_PER_STATUS = 100;
/** A first or a belated call looks this many batches back. */
const MAX_BATCHES = 50;
const SHOWN_CANDIDATES = 3;

/** For each status, a subquery of the matching rows in the batches after `after`. */
function matchingRows(
  view: ReadView,
  after: number,
  { type, app_version, user_id }: TailQuery,
): Record<TailStatus, Relation> {
  const isNew = sql`batch > ${after} AND NOT startsWith(producer, 'import')`;
  const isWanted = allOf([
    isNew,
    committed(view),
    ...(type === undefined ? [] : [sql`toString(type) = ${type}`]),
    ...(app_version === undefined ? [] : [sql`app_version = ${app_version}`]),
    ...(user_id === undefined ? [] : [sql`user_id = ${user_id}`]),
  ]);
  const ofUser = user_id === undefined ? true : sql`JSONExtractString(payload, 'user_id') = ${user_id}`;
  return {
    accepted: relation`SELECT * FROM events WHERE ${isWanted}`,
    // A row with sign -1 cancels an earlier copy, and is not itself a delivery.
    duplicate: relation`SELECT * FROM copies WHERE ${isWanted} AND sign = 1`,
    rejected: relation`SELECT * FROM ${quarantined(view, { type, app_version })} WHERE ${isNew} AND ${ofUser}`,
  };
}

async function readEntries(db: Db, view: ReadView, status: TailStatus, rows: Relation): Promise<TailEntry[]> {
  if (status === "rejected")
    return (await readRejected(db, view, rows, MAX_ENTRIES_PER_STATUS)).map((event) => ({ status, event }));
  const newest = await db.rows<StoredEvent>(
    sql`SELECT * FROM ${rows} ORDER BY received_at DESC LIMIT ${MAX_ENTRIES_PER_STATUS}`,
  );
  return newest.map((row) => ({ status, event: viewOf(row, (_, index) => index < SHOWN_CANDIDATES) }));
}

/** The latest events that came through the collector. */
export function tail({ store, hashUser }: Project, query: TailQuery): Promise<Tail> {
  return store.use("tail", async (db) => {
    const view = await currentView(db);
    // A position ahead of the store's is from another store, such as the one before a restore.
    const after = query.after && query.after <= view.position ? query.after : 0;
    const start = Math.max(after, view.position - MAX_BATCHES);
    const user_id = query.user_id === undefined ? undefined : hashUser(query.user_id);
    const rows = matchingRows(view, start, { ...query, user_id });
    const counts = { accepted: 0, duplicate: 0, rejected: 0 };
    const [entries, firstTimes]: [TailEntry[], number[]] = [[], []];
    for (const status of query.status ? [query.status] : TAIL_STATUSES) {
      const { events, first } = await db.one<{ events: number; first: number }>(
        sql`SELECT count() AS events, min(received_at) AS first FROM ${rows[status]}`,
      );
      if (events === 0) continue;
      counts[status] = events;
      firstTimes.push(first);
      entries.push(...(await readEntries(db, view, status, rows[status])));
    }
    return {
      position: view.position,
      counts,
      since: firstTimes.length ? formatTime(Math.min(...firstTimes)) : null,
      skipped: after > 0 && start > after,
      // The sort is stable, so the rejections of a request stay ahead of its other events.
      entries: entries.sort((a, b) => Date.parse(b.event.received_at) - Date.parse(a.event.received_at)),
    };
  });
}
