import { allOf, identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Project } from "../../lib/project/project.ts";
import { idHigh, idLow } from "../../lib/store/hashes.ts";
import { committed, type Snapshot } from "../../lib/store/snapshot.ts";
import type { TimeRange } from "../../lib/time/instant.ts";
import { settleUpToNow } from "../settle/settle.ts";

/** Each filter and its column. */
export const QUARANTINE_FILTERS = {
  reason: "code",
  field: "field",
  producer: "producer",
  owner: "schema_owner",
  type: "event_type",
  app_version: "app_version",
} as const;

export type QuarantineFilter = TimeRange & Partial<Record<keyof typeof QUARANTINE_FILTERS, string>>;

export interface RejectedEvent {
  received_at: string;
  reason: string;
  field: string;
  message: string;
  producer: string;
  owner: string;
  type: string;
  id: string;
  app_version: string;
  /** Something was removed from the payload. */
  stripped: boolean;
  /** `stored` if its id has since been accepted, by a replay or from the sender. */
  state: "replayable" | "stored" | "final";
  payload: unknown;
}

export interface QuarantineReport {
  /** The largest first. */
  groups: (Pick<RejectedEvent, "reason" | "field" | "producer" | "owner" | "type" | "message"> & {
    events: number;
    last_received_at: string;
  })[];
  /** The newest first. */
  events: RejectedEvent[];
}

const MOST_GROUPS = 100;
const HIGH = idHigh(sql`event_type`, sql`event_id`);

export function quarantined(snapshot: Snapshot, { from, to, ...filter }: QuarantineFilter): Sql {
  const conditions = Object.entries(QUARANTINE_FILTERS).flatMap(([name, column]) => {
    const value = filter[name as keyof typeof filter];
    return value === undefined ? [] : sql`${identifier(column)} = ${value}`;
  });
  if (from !== undefined) conditions.push(sql`received_at >= ${from}`);
  if (to !== undefined) conditions.push(sql`received_at < ${to}`);
  return sql`(SELECT * FROM quarantine WHERE ${allOf([committed(snapshot), ...conditions])})`;
}

/** Over the staged `rows` of quarantine: an event with that id has been accepted. */
export const isStored = (snapshot: Snapshot, rows: Sql): Sql => sql`
  (${HIGH}, ${idLow(sql`event_type`, sql`event_id`)}) IN (
    SELECT id_high, id_low FROM deliveries WHERE id_high IN (SELECT ${HIGH} FROM ${rows}) AND ${committed(snapshot)})`;

export async function readRejected(db: Db, snapshot: Snapshot, rows: Sql, limit: number): Promise<RejectedEvent[]> {
  const page = await db.stage("rejected", sql`SELECT * FROM ${rows} ORDER BY received_at DESC, id LIMIT ${limit}`);
  const events = await db.rows<RejectedEvent & { payload: string }>(sql`
    SELECT fromUnixTimestamp64Milli(received_at, 'UTC') AS received_at, code AS reason, field, message, producer,
      schema_owner AS owner, event_type AS type, event_id AS id, app_version, stripped,
      multiIf(${isStored(snapshot, page)}, 'stored', replayable, 'replayable', 'final') AS state, payload
    FROM ${page} ORDER BY received_at DESC`);
  return events.map((event) => ({ ...event, payload: event.payload ? JSON.parse(event.payload) : null }));
}

export async function browseQuarantine(
  project: Project,
  filter: QuarantineFilter,
  limit: number,
): Promise<QuarantineReport> {
  const snapshot = await settleUpToNow(project);
  const rows = quarantined(snapshot, filter);
  return project.store.use("quarantine", async (db) => ({
    groups: await db.rows(sql`
      SELECT code AS reason, field, producer, schema_owner AS owner, event_type AS type, count() AS events,
        argMax(message, received_at) AS message, fromUnixTimestamp64Milli(max(received_at), 'UTC') AS last_received_at
      FROM ${rows} GROUP BY code, field, producer, schema_owner, event_type
      ORDER BY events DESC, code, field LIMIT ${MOST_GROUPS}`),
    events: await readRejected(db, snapshot, rows, limit),
  }));
}
