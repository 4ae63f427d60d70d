import { NONE } from "../../lib/alerts/slice.ts";
import { allOf, identifier, type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Project } from "../../lib/project/project.ts";
import { committed, type ReadView } from "../../lib/store/read-view.ts";
import { withRecovery } from "../../lib/store/recoveries.ts";
import type { TimeRange } from "../../lib/time/instant.ts";
import type { QuarantineReport, RejectedEvent } from "../../schemas/types/api.ts";
import { settleUpToNow } from "../settle/settle.ts";

/** Each filter and its column. */
export const QUARANTINE_FILTERS = {
  reason: "code",
  field: "field",
  producer: "producer",
  owner: "schema_owner",
  type: "event_type",
  app_version: "app_version",
  platform: "platform",
} as const;

export type QuarantineFilter = TimeRange & Partial<Record<keyof typeof QUARANTINE_FILTERS, string>>;

const MAX_GROUPS = 100;

export function quarantined(view: ReadView, { from, to, ...filter }: QuarantineFilter): Relation {
  const conditions = Object.entries(QUARANTINE_FILTERS).flatMap(([name, column]) => {
    const value = filter[name as keyof typeof filter];
    return value === undefined ? [] : sql`${identifier(column)} = ${value === NONE ? "" : value}`;
  });
  if (from !== undefined) conditions.push(sql`received_at >= ${from}`);
  if (to !== undefined) conditions.push(sql`received_at < ${to}`);
  return relation`SELECT * FROM quarantine WHERE ${allOf([committed(view), ...conditions])}`;
}

/** A replay skips an event whose id is already stored. */
const MAY_BE_REPLAYED = sql`(replayable AND NOT is_stored)`;

export async function readRejected(db: Db, view: ReadView, rows: Relation, limit: number): Promise<RejectedEvent[]> {
  const page = await db.stage("rejected", sql`SELECT * FROM ${rows} ORDER BY received_at DESC, id LIMIT ${limit}`);
  const events = await db.rows<RejectedEvent & { payload: string }>(sql`
    SELECT fromUnixTimestamp64Milli(received_at, 'UTC') AS received_at, code AS reason, field, message, producer,
      schema_owner AS owner, event_type AS type, event_id AS id, app_version, stripped,
      multiIf(is_recovered, 'stored', ${MAY_BE_REPLAYED}, 'replayable', 'final') AS state, payload
    FROM ${withRecovery(view, page)} ORDER BY received_at DESC`);
  return events.map((event) => ({ ...event, payload: event.payload ? JSON.parse(event.payload) : null }));
}

export async function browseQuarantine(
  project: Project,
  filter: QuarantineFilter,
  limit: number,
): Promise<QuarantineReport> {
  const view = await settleUpToNow(project);
  const rows = quarantined(view, filter);
  return project.store.use("quarantine", async (db) => {
    const groups = await db.stage(
      "groups",
      sql`
        SELECT code AS reason, field, producer, schema_owner AS owner, event_type AS type, count() AS events,
          countIf(is_recovered) AS recovered, countIf(${MAY_BE_REPLAYED}) AS replayable,
          argMax(message, received_at) AS message, fromUnixTimestamp64Milli(max(received_at), 'UTC') AS last_received_at
        FROM ${withRecovery(view, rows)} GROUP BY code, field, producer, schema_owner, event_type`,
    );
    return {
      totals: await db.one(sql`
        SELECT sum(events) AS events, sum(recovered) AS recovered, sum(replayable) AS replayable, count() AS groups
        FROM ${groups}`),
      groups: await db.rows(sql`
        SELECT * FROM ${groups} ORDER BY events - recovered DESC, events DESC, reason, field LIMIT ${MAX_GROUPS}`),
      events: await readRejected(db, view, rows, limit),
    };
  });
}
