import { type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { AggregateSource } from "../../lib/features/definition.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import { type Expiry, eventsOf } from "../../lib/store/read-view.ts";
import type { EventType } from "../../schemas/index.ts";

/** One step of expiry, which reads the store as it was before. */
export interface Round extends Reader {
  next: Omit<Expiry, "batch" | "firstBatch">;
  aggregates: AggregateSource[];
}

/** The events that are past their time, with those that the round before carried. */
export const pastOf = ({ view, next }: Round, types: EventType | EventType[]): Relation =>
  relation`SELECT * FROM ${eventsOf(view, types)} WHERE stored_on < ${next.keptFrom}`;

export const keptOf = ({ view, next }: Round, types: EventType | EventType[], hours?: Sql): Relation =>
  relation`SELECT * FROM ${eventsOf(view, types, hours)} WHERE stored_on >= ${next.keptFrom}`;

/**
 * Holds if `session`, over `rows`, still has an event. What is known of any other goes: nothing would say whose it is,
 * so it could not be erased.
 */
export async function isLiveSession(round: Round, session: Sql, rows: Relation): Promise<Sql> {
  const asked = await round.db.stage(
    "asked_sessions",
    sql`SELECT DISTINCT cityHash64(${session}) AS hash FROM ${rows}`,
  );
  const live = await round.db.stage(
    "live_sessions",
    sql`
      SELECT DISTINCT cityHash64(session_id) AS hash FROM ${keptOf(round, ["impression", "prediction", "outcome"])}
      WHERE hash IN (SELECT hash FROM ${asked})`,
  );
  return sql`cityHash64(${session}) IN (SELECT hash FROM ${live})`;
}
