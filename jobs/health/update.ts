import {
  identifier,
  list,
  type Relation,
  relation,
  type Sql,
  sql,
  subquery,
  tableNamed,
  unionAll,
} from "../../lib/clickhouse/sql.ts";
import { LOGGING_DELAY } from "../../lib/predictions/match.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { readEntry } from "../../lib/store/commit-log.ts";
import { ID_HIGH, ID_LOW } from "../../lib/store/hashes.ts";
import { findLinked } from "../../lib/store/lookups.ts";
import {
  ALL_HOURS,
  changedSince,
  committed,
  displacedRows,
  eventsOf,
  inHours,
  withdrawnSince,
} from "../../lib/store/read-view.ts";
import { REJECTED_ID_HIGH } from "../../lib/store/recoveries.ts";
import { inPieces, SLICE_ROWS, shardsBy } from "../../lib/store/slices.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { EVENT_TYPES, type EventType } from "../../schemas/index.ts";
import { advance, convertCounts, type Step } from "./advance.ts";
import { COUNT_EVENTS, COUNTERS, type Count, countCopies, countRejected, DIMENSIONS } from "./counts.ts";

// Keeps `health_counts` up to date, at a cost that follows the new events and not the history.
//
// The problem. How an event counts can change after it was counted. An outcome becomes matched when its impression
// arrives, a rejection becomes recovered, and an event can be displaced or its import undone.
//
// The invariant. The table's rows sum to what counting every event afresh would give at its cursor's batch. An update
// finds the events that may have changed, adds how they count in the view `now`, and subtracts how they counted in the
// view `before`. Recounting an unchanged event does no harm, but no event may be recounted twice.
//
// An example. Batch 7 has a click whose impression is missing: +1 event, +1 unmatched. Batch 8 has the impression, so
// the click is recounted: +1 event as it counts now, and -1 event, -1 unmatched as it counted before.

interface Update extends Step {
  sliceRows: number;
  onProgress: OnProgress;
}

const KEY_COLUMNS = list(["type", "minute", ...DIMENSIONS].map(identifier));
const COUNTER_COLUMNS = COUNTERS.map(identifier);
const COLUMNS = sql`${KEY_COLUMNS}, ${list(COUNTER_COLUMNS)}`;

function add({ db, changes }: Update, sign: number, counts: Sql): Promise<void> {
  const signed = COUNTER_COLUMNS.map((counter) => sql`${counter} * ${sign}`);
  return db.run(sql`INSERT INTO ${changes} (${COLUMNS}) SELECT ${KEY_COLUMNS}, ${list(signed)} FROM (${counts})`);
}

/**
 * Counts `events` as each of the `views` sees them. The counts of `now` are added, and those of `before` subtracted.
 */
async function count(update: Update, counter: Count, events: Relation, views: ("now" | "before")[]): Promise<void> {
  const pieces = await inPieces(update.db, events, update.sliceRows);
  for (const [done, piece] of pieces.entries()) {
    update.onProgress({ step: "Counting matches", done, total: pieces.length });
    for (const view of views)
      await update.db.withScope(async () =>
        add(update, view === "now" ? 1 : -1, await counter(update.db, update[view], piece)),
      );
  }
}

const where = (events: Relation, condition: Sql): Relation => relation`SELECT * FROM ${events} WHERE ${condition}`;
/** Rows of the quarantine, with an `hour` column so that they can be split into pieces as events are. */
const rejections = (condition: Sql): Relation =>
  relation`SELECT *, intDiv(received_at, ${HOUR}) AS hour FROM quarantine WHERE ${condition}`;
const isNew = ({ before }: Update): Sql => sql`batch > ${before.position}`;
const added = (update: Update, type: EventType): Relation => where(eventsOf(update.now, type), isNew(update));

/** Events that were counted before and are still in view. */
const stillCounted = (update: Update, type: EventType, hours: Sql): Relation =>
  where(eventsOf(update.now, type, hours), sql`NOT ${isNew(update)}`);

/** Recounts the outcomes that name one of the `changed` impressions. `only` filters each piece of those impressions. */
async function recountOutcomesOf(
  update: Update,
  changed: Relation,
  only = (piece: Relation): Relation => piece,
): Promise<void> {
  for (const piece of await inPieces(update.db, changed, update.sliceRows)) {
    await update.db.withScope(async () => {
      const impressions = only(piece);
      const linked = await findLinked(update.db, "outcome", sql`SELECT id FROM ${impressions}`);
      const named = sql`impression_id IN (SELECT id FROM ${impressions} WHERE ${linked.has(sql`id`)})`;
      await count(update, COUNT_EVENTS.outcome, where(stillCounted(update, "outcome", inHours(linked.hours)), named), [
        "now",
        "before",
      ]);
    });
  }
}

/** Recounts the earlier impressions, and their copies, whose predictions have changed. */
async function recountWaitingImpressions(update: Update): Promise<void> {
  const predictions = changedSince(update.before, update.now, "prediction");
  const { rows, first } = await update.db.one<{ rows: number; first: number }>(sql`
    SELECT count() AS rows, min(event_time) AS first FROM ${predictions}`);
  const hours = sql`hour >= ${hourOf(first - LOGGING_DELAY)}`;
  const recentImpressions = stillCounted(update, "impression", hours);
  // Leave out the copies of displaced events, which `recountLost` recounts.
  const copies = sql`
    type = 'impression' AND ${hours} AND ${committed(update.before)} AND ${committed(update.now)}
    AND id NOT IN (SELECT id FROM ${displacedRows(update.now, "impression", isNew(update))})`;
  // Split by request, so that no impression is recounted twice.
  for (const shard of shardsBy(sql`request_id`, Math.ceil(rows / update.sliceRows))) {
    const requested = sql`request_id IN (SELECT request_id FROM ${predictions} WHERE ${shard})`;
    await count(update, COUNT_EVENTS.impression, where(recentImpressions, requested), ["now", "before"]);
    await count(update, countCopies, where(tableNamed("copies"), sql`${copies} AND ${requested}`), ["now", "before"]);
  }
}

/** Recounts the earlier rejections whose event may have been stored since, or withdrawn again. */
async function recountRecovered(update: Update, withdrawn?: Sql): Promise<void> {
  const { db, before, now, sliceRows } = update;
  const arrivals = subquery(
    unionAll(
      [tableNamed("events"), tableNamed("copies")].map(
        (table) => sql`SELECT type, id FROM ${table} WHERE ${isNew(update)}`,
      ),
    ),
  );
  const { rows } = await db.one<{ rows: number }>(sql`SELECT count() AS rows FROM ${arrivals}`);
  // An import can deliver an id without adding a row to `events` or `copies`, so after one all rejections are
  // recounted.
  const hasImport = ((await readEntry(db, "import"))?.number ?? 0) > before.position;
  const isTouched =
    withdrawn || hasImport || rows > sliceRows
      ? true
      : sql`${REJECTED_ID_HIGH} IN (SELECT ${ID_HIGH} FROM ${arrivals})`;
  const earlier = sql`event_id != '' AND ${committed(before)} AND ${committed(now)} AND ${isTouched}`;
  await count(update, countRejected, rejections(earlier), ["now", "before"]);
}

/** Subtracts the events that were displaced or withdrawn, and recounts their copies against the new winner. */
async function recountLost(update: Update, type: EventType, withdrawn?: Sql): Promise<void> {
  const { before, now } = update;
  const displaced = displacedRows(now, type, isNew(update));
  const anyDisplaced = (await update.db.rows(sql`SELECT 1 FROM ${displaced} LIMIT 1`)).length > 0;
  if (!anyDisplaced && !withdrawn) return;
  const hours = withdrawn
    ? ALL_HOURS
    : sql`hour IN (SELECT hour FROM displaced WHERE type = ${type} AND ${isNew(update)})`;
  const lost = sql`((id, batch) IN ${displaced} OR ${withdrawn ?? false})`;
  await count(update, COUNT_EVENTS[type], where(eventsOf(before, type, hours), lost), ["before"]);
  const copies = sql`type = ${type} AND ${committed(before)} AND (id IN (SELECT id FROM ${displaced}) OR ${withdrawn ?? false})`;
  await count(update, countCopies, where(tableNamed("copies"), copies), ["before"]);
  await count(update, countCopies, where(tableNamed("copies"), sql`${copies} AND ${committed(now)}`), ["now"]);
}

async function subtractWithdrawn(update: Update, withdrawn: Sql): Promise<void> {
  await count(update, countRejected, rejections(withdrawn), ["before"]);
  // An id that is still delivered was stored again, and its outcomes are recounted with the new impressions.
  const vanished = (piece: Relation): Relation =>
    where(
      piece,
      sql`(${ID_HIGH}, ${ID_LOW}) NOT IN (
        SELECT id_high, id_low FROM deliveries
        WHERE id_high IN (SELECT ${ID_HIGH} FROM ${piece}) AND ${committed(update.now)})`,
    );
  const wasDisplaced = sql`(id, batch) IN ${displacedRows(update.now, "impression", isNew(update))}`;
  await recountOutcomesOf(
    update,
    where(eventsOf(update.before, "impression"), sql`(${withdrawn} OR ${wasDisplaced})`),
    vanished,
  );
}

async function gatherChanges(update: Update): Promise<void> {
  const newlyCommitted = sql`${isNew(update)} AND ${committed(update.now)}`;
  for (const type of EVENT_TYPES) await count(update, COUNT_EVENTS[type], added(update, type), ["now"]);
  await count(update, countCopies, where(tableNamed("copies"), newlyCommitted), ["now"]);
  await count(update, countRejected, rejections(newlyCommitted), ["now"]);
  if (update.before.position === 0) return;
  await recountOutcomesOf(update, added(update, "impression"));
  await recountWaitingImpressions(update);
  const withdrawn = withdrawnSince(update.before, update.now);
  await recountRecovered(update, withdrawn);
  if (withdrawn) await subtractWithdrawn(update, withdrawn);
  if (withdrawn || update.now.displacements) for (const type of EVENT_TYPES) await recountLost(update, type, withdrawn);
}

/**
 * Format 7 counted an impression under its own `model_version` alone, and no rejection as recovered. An update
 * subtracts an event's earlier count as the current rules give it, so the stored counts must first follow those rules.
 */
async function convertFormat7(update: Update): Promise<void> {
  const { db, now } = update;
  const movedToJoinedModel =
    (counter: Count): Count =>
    async (...args) => {
      const moved = await db.stage("moved", sql`SELECT * FROM (${await counter(...args)}) WHERE model_version != ''`);
      await add(update, -1, sql`SELECT * REPLACE ('' AS model_version) FROM ${moved}`);
      return sql`SELECT * FROM ${moved}`;
    };
  const joins = sql`type = 'impression' AND model_version = '' AND request_id != '' AND ${committed(now)}`;
  await count(update, movedToJoinedModel(COUNT_EVENTS.impression), where(eventsOf(now, "impression"), joins), ["now"]);
  await count(update, movedToJoinedModel(countCopies), where(tableNamed("copies"), joins), ["now"]);
  const onlyRecovered: Count = async (...args) =>
    sql`SELECT * REPLACE (0 AS rejected) FROM (${await countRejected(...args)}) WHERE recovered > 0`;
  await count(update, onlyRecovered, rejections(committed(now)), ["now"]);
}

/** Brings the health counts up to the last settled batch. */
export function updateHealth(
  { store }: Project,
  onProgress: OnProgress = () => {},
  sliceRows = SLICE_ROWS,
): Promise<void> {
  return store.withMutex("health", () =>
    store.use("health", async (db) => {
      await convertCounts(db, (step) => convertFormat7({ ...step, sliceRows, onProgress }));
      await advance(db, "health_counts", (step) => gatherChanges({ ...step, sliceRows, onProgress }));
    }),
  );
}
