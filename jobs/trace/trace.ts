import { isIn, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { readRevision } from "../../lib/datasets/revisions.ts";
import { type StoredEvent, viewOf } from "../../lib/events/view.ts";
import { stagePredictions } from "../../lib/predictions/match.ts";
import type { Project } from "../../lib/project/project.ts";
import { CONTENT_HASH } from "../../lib/store/hashes.ts";
import { findLinked, hoursOfIds } from "../../lib/store/lookups.ts";
import { committed, eventsOf, inHours, type ReadView, type TimedReadView } from "../../lib/store/read-view.ts";
import { HOW_TO_ACCEPT } from "../../lib/time/doubts.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { EventType } from "../../schemas/index.ts";
import type { DatasetTrace, Trace } from "../../schemas/types/api.ts";
import { openJoin } from "../join/open-join.ts";
import { withHashedUsers } from "../join/version.ts";
import { quarantined, readRejected } from "../quarantine/browse.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { explain, MAX_EVENTS, type Pair } from "./explain.ts";

type Hashed = StoredEvent & { content: string };

const readEvents = (db: Db, events: Relation, condition: Sql): Promise<Hashed[]> =>
  db.rows(sql`
    SELECT *, toString(${CONTENT_HASH}) AS content FROM ${events} WHERE ${condition}
    ORDER BY event_time, received_at, id LIMIT ${MAX_EVENTS}`);

async function readLinked(db: Db, view: ReadView, type: "outcome" | "prediction", id: string): Promise<Hashed[]> {
  const { hours } = await findLinked(db, type, sql`SELECT ${id} AS id`);
  const column = type === "outcome" ? sql`impression_id` : sql`request_id`;
  return readEvents(db, eventsOf(view, type, inHours(hours)), sql`${column} = ${id}`);
}

async function readCopies(db: Db, view: ReadView, type: EventType, winners: Hashed[]): Promise<Trace["copies"]> {
  if (winners.length === 0) return [];
  const ids = winners.map(({ id }) => id);
  const hours = await hoursOfIds(db, type, sql`SELECT arrayJoin(${ids}) AS id`);
  // Each row with sign -1 cancels one copy with the same id, time of arrival and content.
  const uncancelled = relation`
    SELECT * FROM copies WHERE type = ${type} AND ${inHours(hours)} AND ${isIn(sql`id`, ids)} AND ${committed(view)}
    WINDOW alike AS (PARTITION BY id, received_at, ${CONTENT_HASH})
    QUALIFY row_number() OVER alike <= sum(sign) OVER alike`;
  return (await readEvents(db, uncancelled, sql`true`)).map((copy) => ({
    ...viewOf(copy),
    conflict: !winners.some(({ id, content }) => id === copy.id && content === copy.content),
  }));
}

async function readPredictions(
  db: Db,
  view: ReadView,
  shown: StoredEvent,
  impression: Relation,
): Promise<Pick<Trace, "prediction" | "other_predictions">> {
  const all = shown.request_id ? await readLinked(db, view, "prediction", String(shown.request_id)) : [];
  const staged = await stagePredictions(db, view, relation`SELECT *, event_time AS shown_at FROM ${impression}`);
  const [joined] = await db.column<string>(sql`SELECT scored_id FROM ${staged}`);
  const views = all.map((row) => viewOf(row, (item) => item === shown.item_id));
  return {
    prediction: views.find(({ id }) => id === joined) ?? null,
    other_predictions: views.filter(({ id }) => id !== joined),
  };
}

async function traceIn(project: Project, db: Db, view: TimedReadView, id: string): Promise<Trace> {
  const hours = await hoursOfIds(db, "impression", sql`SELECT ${id} AS id`);
  const impression = await db.stage(
    "traced",
    sql`SELECT * FROM ${eventsOf(view, "impression", inHours(hours))} WHERE id = ${id}`,
  );
  const [shown] = await readEvents(db, impression, sql`true`);
  const named = await readLinked(db, view, "outcome", id);
  const inQuarantine = relation`
    SELECT * FROM ${quarantined(view, {})}
    WHERE (event_type = 'impression' AND event_id = ${id})
      OR (event_type = 'outcome' AND JSONExtractRaw(payload, 'impression_id') IN (${JSON.stringify(id)}, ${id}))`;
  const rejected = await readRejected(db, view, inQuarantine, MAX_EVENTS);
  if (!shown && named.length + rejected.length === 0) {
    throw new UserError("not_found", `No impression has the id "${id}", and no outcome names it.`);
  }

  const datasets: DatasetTrace[] = [];
  const pairs: Pair[] = [];
  const sure = await project.steady.sureTime();
  for (const configured of project.config.datasets) {
    if (!shown) break;
    const [dataset, latest] = [withHashedUsers(configured, project.hashUser), await readRevision(db, configured)];
    const join = await openJoin(db, view, dataset, latest, project.clock());
    const cutoffs = { ...join.cutoffs, asOf: Math.min(view.asOf, sure.time) };
    const found = await db.withScope(() =>
      explain({ ...join, cutoffs }, dataset, latest, { shown, impression, named }),
    );
    if (sure.heldBecause && found.trace.left_out === "immature")
      found.trace.reason += ` ${sure.heldBecause} ${HOW_TO_ACCEPT}`;
    datasets.push(found.trace);
    pairs.push(...found.pairs);
  }
  const touched = pairs.filter(({ is_touch }) => is_touch);
  const touchHours = inHours(touched.map(({ acted_at }) => hourOf(acted_at)));
  const isTouch = isIn(
    sql`id`,
    touched.map(({ acted_id }) => acted_id),
  );
  const touches = await readEvents(db, eventsOf(view, "outcome", touchHours), isTouch);
  const outcomes = [...named, ...touches];
  const predictions = shown
    ? await readPredictions(db, view, shown, impression)
    : { prediction: null, other_predictions: [] };
  const copies = [
    ...(await readCopies(db, view, "impression", shown ? [shown] : [])),
    ...(await readCopies(db, view, "outcome", outcomes)),
  ];
  const allPredictions = [predictions.prediction ?? [], predictions.other_predictions].flat();

  return {
    impression: shown ? viewOf(shown) : null,
    ...predictions,
    outcomes: outcomes.sort((a, b) => a.event_time - b.event_time).map((row) => viewOf(row)),
    copies,
    rejected,
    truncated: [named, touches, allPredictions, copies, rejected].some(({ length }) => length >= MAX_EVENTS),
    datasets,
  };
}

/** Everything that is known of one impression. */
export async function trace(project: Project, id: string): Promise<Trace> {
  const view = await settleUpToNow(project);
  return project.store.use("trace", (db) => traceIn(project, db, view, id));
}
