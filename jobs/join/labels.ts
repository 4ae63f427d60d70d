import { anyOf, identifier, list, type Relation, type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import type { Definition, Label } from "../../lib/config/dataset.ts";
import { whereSql } from "../../lib/events/where-sql.ts";
import { findLinked } from "../../lib/store/lookups.ts";
import { eventsOf, inHours } from "../../lib/store/read-view.ts";
import { DAY } from "../../lib/time/duration.ts";
import type { ValueRule } from "../../schemas/types/config.ts";
import type { JoinContext } from "./context.ts";
import { ACTOR, withContinuity } from "./sessions.ts";
import { windowLength } from "./windows.ts";

// The labelling rule: this is where a label is decided.
//
// `pairUp` makes a pair of each impression (columns `shown_…`) and each of its outcomes (`acted_…`). An outcome is an
// impression's if it names it, or if last touch gives it to it (`last-touch.ts`). A label is 1 if `makesLabelPositive` holds
// for any pair: the outcome has the label's action, meets its `where` and happened inside its window. Otherwise it is 0.
//
// Only event times count, never the order of arrival, so the same events always give the same labels. Arrival decides only
// when an impression is mature enough to be labelled (`eligibility.ts`), and which revision first sees an outcome.
//
// With a window of 1h and an impression at 10:00, a click at 10:40 makes the label 1, even if it arrives a week later.
// A click at 11:05 leaves it 0. A click at 09:55 that names the impression makes it 1: see `CLOCK_TOLERANCE`.

/** An outcome that names an impression must have followed it, so it counts even if wrong clocks date it this much earlier. */
const CLOCK_TOLERANCE = DAY;

export const labelColumn = (part: "positive" | "value" | "delay", index: number): Sql => identifier(`${part}_${index}`);

export const isAnyPositive = (definition: Definition): Sql =>
  anyOf(Object.keys(definition.labels).map((_, index) => labelColumn("positive", index)));

/** A condition on an outcome: it has the label's action and meets its `where`. */
export const matches = (label: Label): Sql => sql`(action = ${label.action} AND ${whereSql("outcome", label.where)})`;

export const ACTED_COLUMNS = sql`
  id AS acted_id, event_time AS acted_at, received_at AS acted_received_at, session_id AS acted_session, value`;

/**
 * A condition on a pair: the outcome happened inside the label's window. Without session ids, a session window uses
 * `unbroken`, which `withContinuity` sets if the user was active all the way from the impression to the outcome.
 */
export function isInWindow(label: Label, definition: Definition): Sql {
  const inTime = sql`acted_at BETWEEN shown_at - ${CLOCK_TOLERANCE} AND shown_at + ${windowLength(label, definition)}`;
  if (label.window !== "session") return sql`(${inTime})`;
  return sql`(${inTime} AND if(shown_session != '' AND acted_session != '', shown_session = acted_session, unbroken))`;
}

/** Aggregates the values of the pairs for which `counts` holds. Outcomes without a value are ignored. */
function labelValue(rule: ValueRule, counts: Sql): Sql {
  const order = sql`(acted_at, acted_received_at, acted_id)`;
  const valued = sql`${counts} AND value IS NOT NULL`;
  // Sorted, because a sum of floats depends on its order.
  const sum = sql`arraySum(arraySort(groupArrayIf(assumeNotNull(value), ${valued})))`;
  return {
    // Format 7 accepted values of any size, and those can add up to infinity.
    sum: sql`if(countIf(${valued}) > 0 AND isFinite(${sum}), ${sum}, NULL)`,
    max: sql`maxIf(value, ${valued})`,
    min: sql`minIf(value, ${valued})`,
    first: sql`argMinIf(value, ${order}, ${valued})`,
    last: sql`argMaxIf(value, ${order}, ${valued})`,
    count: sql`toFloat64(nullIf(countIf(${counts}), 0))`,
  }[rule];
}

async function pairByImpressionId(
  { db, view, definition, maxLookups }: JoinContext,
  candidates: Relation,
): Promise<Sql> {
  const linked = await findLinked(db, "outcome", sql`SELECT id FROM ${candidates}`, maxLookups);
  const matchesEach = Object.values(definition.labels).map(matches);
  return sql`
    SELECT shown_id, shown_at, shown_session, actor,
      acted_id, acted_at, acted_received_at, acted_session, value, consent, matches_label, false AS is_touch
    FROM (
      SELECT id AS shown_id, shown_at, session_id AS shown_session, ${ACTOR} AS actor
      FROM ${candidates} WHERE ${linked.has(sql`id`)})
    JOIN (
      SELECT impression_id, ${ACTED_COLUMNS}, consent, CAST(${matchesEach}, 'Array(UInt8)') AS matches_label
      FROM ${eventsOf(view, "outcome", inHours(linked.hours))} WHERE ${linked.has(sql`impression_id`)})
    ON shown_id = impression_id`;
}

/** Each of the staged `candidates` with each of its outcomes. `touches` holds the pairs that last touch made. */
export async function pairUp(join: JoinContext, candidates: Relation, touches?: Sql): Promise<Relation> {
  const named = await pairByImpressionId(join, candidates);
  return withContinuity(join, await join.db.stage("pairs", touches ? unionAll([named, touches]) : named));
}

/** A condition on a pair: its outcome makes the label, which is number `index` of the dataset, positive. */
export const makesLabelPositive = (label: Label, index: number, definition: Definition): Sql =>
  sql`(matches_label[${index + 1}] AND ${isInWindow(label, definition)})`;

/** One row for each impression of `pairs`: its labels, when the first outcome was, and whether one had no consent. */
export function stageLabels({ db, definition }: JoinContext, pairs: Relation): Promise<Relation> {
  const perLabel = Object.values(definition.labels).flatMap((label, index) => {
    const counts = makesLabelPositive(label, index, definition);
    return [
      sql`countIf(${counts}) > 0 AS ${labelColumn("positive", index)}`,
      sql`${labelValue(label.value, counts)} AS ${labelColumn("value", index)}`,
      sql`minOrNullIf(greatest(acted_at - shown_at, 0), ${counts}) AS ${labelColumn("delay", index)}`,
    ];
  });
  return db.stage(
    "labels",
    sql`
      SELECT shown_id, toNullable(min(acted_at)) AS first_acted_at, countIf(NOT consent) > 0 AS consent_refused,
        ${list(perLabel)}
      FROM ${pairs} GROUP BY shown_id`,
  );
}
