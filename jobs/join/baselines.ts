import { v4 as uuid } from "uuid";
import { type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import { toJsonLines } from "../../lib/clickhouse/store.ts";
import type { Feature } from "../../lib/config/dataset.ts";
import { jsonMember } from "../../lib/events/where-sql.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { changedSince, eventsOf } from "../../lib/store/snapshot.ts";
import { hourOf } from "../../lib/time/instant.ts";
import type { Join } from "./context.ts";

/** Each key's latest value among the events that were known before `cut` and committed up to `position`. */
interface Baseline {
  baseline: string;
  cut: number;
  position: number;
  keys: number;
}

const BEGINNING: Baseline = { baseline: "", cut: 0, position: 0, keys: 0 };

/** The versions of one attribute, as `key`, `event_time`, `received_at`, `id`, `json` and `known_at`. */
export interface History {
  /** Keeps a baseline at `cut`, if the updates since the last one have outgrown it. */
  checkpoint(cut: number): Promise<void>;
  /** Versions among which is the latest known at each row of `wanted`, a subquery of `key` and `moment`. */
  versionsFor(wanted: Sql): Promise<Sql>;
}

export async function openHistory(join: Join, { entity, attribute }: Feature): Promise<History> {
  const { db, snapshot, sliceRows, today } = join;
  let baselines = await db.rows<Baseline>(sql`
    SELECT baseline, cut, position, keys FROM baselines
    WHERE entity = ${entity} AND attribute = ${attribute} AND position <= ${snapshot.position}
    ORDER BY cut, position`);
  const verified = new Set([BEGINNING]);

  /** An import can land behind a cut, and the baseline then no longer holds. */
  async function holds({ position, cut }: Baseline): Promise<boolean> {
    const behind = await db.rows(sql`
      SELECT 1 FROM ${changedSince({ position }, snapshot, "attribute")}
      WHERE entity = ${entity} AND ${KNOWN_AT} < ${cut} LIMIT 1`);
    return behind.length === 0;
  }

  async function baselineAt(moment: number): Promise<Baseline> {
    for (;;) {
      const nearest = baselines.findLast(({ cut }) => cut <= moment) ?? BEGINNING;
      if (verified.has(nearest)) return nearest;
      if (await holds(nearest)) verified.add(nearest);
      else baselines = baselines.filter((other) => other !== nearest);
    }
  }

  // An event is never later than its arrival, which bounds the hours to read.
  const updates = (from: number, until: number): Sql => sql`
    ${eventsOf(snapshot, "attribute", sql`hour <= ${hourOf(until)}`)}
    WHERE entity = ${entity} AND received_at < ${until}
      AND (received_at >= ${from} OR replayed_at >= greatest(${from}, 1)) AND replayed_at < ${until}`;

  const versions = (start: Baseline, until: number, keys: Sql): Sql => sql`
    SELECT key, event_time, received_at, id, json, greatest(toInt64(${start.cut - 1}), 1) AS known_at
    FROM baseline_values WHERE baseline = ${start.baseline} AND ${keys}
    UNION ALL
    SELECT key, event_time, received_at, id, ${jsonMember(sql`values`, [attribute])} AS json, ${KNOWN_AT} AS known_at
    FROM ${updates(start.cut, until)} AND ${keys} AND json != ''`;

  return {
    async checkpoint(cut) {
      const last = await baselineAt(cut);
      const { since } = await db.one<{ since: number }>(sql`SELECT count() AS since FROM ${updates(last.cut, cut)}`);
      // So baselines never take more room than the updates that they stand for.
      if (since <= Math.max(last.keys, sliceRows / 2)) return;
      const baseline = uuid();
      await db.run(sql`
        INSERT INTO baseline_values (baseline, stored_on, key, event_time, received_at, id, json)
        SELECT ${baseline}, ${today}, * EXCEPT known_at FROM (${versions(last, cut, sql`true`)})
        ORDER BY key, event_time DESC, received_at DESC, id DESC LIMIT 1 BY key`);
      const { keys } = await db.one<{ keys: number }>(sql`
        SELECT count() AS keys FROM baseline_values WHERE baseline = ${baseline}`);
      const made = { baseline, cut, position: snapshot.position, keys };
      await db.insert("baselines", toJsonLines([{ entity, attribute, ...made }]));
      baselines = [...baselines, made].sort((a, b) => a.cut - b.cut);
      verified.add(made);
    },

    // Each stretch between two cuts is read apart, so that one wrong clock does not bring in all history.
    async versionsFor(wanted) {
      const stretches = await db.rows<{ first: number; last: number }>(sql`
        SELECT min(moment) AS first, max(moment) AS last FROM ${wanted}
        GROUP BY roundDown(moment, CAST(${[0, ...baselines.map(({ cut }) => cut)]}, 'Array(Int64)'))`);
      const parts: Sql[] = [];
      for (const { first, last } of stretches) {
        const keys = sql`key IN (SELECT key FROM ${wanted} WHERE moment BETWEEN ${first} AND ${last})`;
        parts.push(versions(await baselineAt(first), last, keys));
      }
      return sql`(${parts.length ? unionAll(parts) : versions(BEGINNING, 0, sql`false`)})`;
    },
  };
}
