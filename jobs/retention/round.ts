import { type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { AggregateSource } from "../../lib/features/definition.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import { type Expiry, eventsOf } from "../../lib/store/read-view.ts";
import type { EventType } from "../../schemas/index.ts";

/** One round of expiry (see events.ts). It reads the store as it was before the round, and will commit `next`. */
export interface Round extends Reader {
  next: Omit<Expiry, "batch" | "firstBatch">;
  aggregates: AggregateSource[];
}

/** The events that expire in this round, including those that the previous round retained. */
export const expiringEvents = ({ view, next }: Round, types: EventType | EventType[]): Relation =>
  relation`SELECT * FROM ${eventsOf(view, types)} WHERE stored_on < ${next.keptFrom}`;

export const unexpiredEvents = ({ view, next }: Round, types: EventType | EventType[], hours?: Sql): Relation =>
  relation`SELECT * FROM ${eventsOf(view, types, hours)} WHERE stored_on >= ${next.keptFrom}`;

/**
 * Returns a condition on `rows`: the session with the id `session` still has an unexpired event. Attributes and
 * aggregate state of other sessions are deleted, because nothing would link them to a user, so they could not be
 * erased.
 */
export async function isLiveSession(round: Round, session: Sql, rows: Relation): Promise<Sql> {
  const asked = await round.db.stage(
    "asked_sessions",
    sql`SELECT DISTINCT cityHash64(${session}) AS hash FROM ${rows}`,
  );
  const live = await round.db.stage(
    "live_sessions",
    sql`
      SELECT DISTINCT cityHash64(session_id) AS hash FROM ${unexpiredEvents(round, ["impression", "prediction", "outcome"])}
      WHERE hash IN (SELECT hash FROM ${asked})`,
  );
  return sql`cityHash64(${session}) IN (SELECT hash FROM ${live})`;
}
