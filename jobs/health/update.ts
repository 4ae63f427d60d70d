import { identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { findLinked } from "../../lib/store/hashes.ts";
import { insertOnce } from "../../lib/store/ledger.ts";
import { inPieces, SLICE_ROWS, shardsBy } from "../../lib/store/slices.ts";
import {
  changedSince,
  committed,
  displacedRows,
  eventsOf,
  inHours,
  lastBatch,
  type Snapshot,
} from "../../lib/store/snapshot.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { EVENT_TYPES, type EventType } from "../../schemas/index.ts";
import { LOGGING_DELAY } from "../join/predictions.ts";
import { COUNT_EVENTS, COUNTERS, type Count, countCopies, countRejected, DIMENSIONS } from "./counts.ts";

// An update adds how the events that may have changed count now, and takes away how they counted before.
// Its cost follows the new events, however much history there is.

interface Update {
  db: Db;
  before: Snapshot;
  now: Snapshot;
  /** Where the changes gather until they are committed together. */
  changes: Sql;
  sliceRows: number;
  onProgress: OnProgress;
}

const KEY_COLUMNS = list(["type", "minute", ...DIMENSIONS].map(identifier));
const COUNTER_COLUMNS = COUNTERS.map(identifier);
const COLUMNS = sql`${KEY_COLUMNS}, ${list(COUNTER_COLUMNS)}`;

async function countedUpTo(db: Db): Promise<number> {
  const { counted } = await db.one<{ counted: number }>(sql`
    SELECT max(position) AS counted FROM health_counts WHERE type = 'cursor'`);
  return counted;
}

function add({ db, changes }: Update, sign: number, counts: Sql): Promise<void> {
  const signed = COUNTER_COLUMNS.map((counter) => sql`${counter} * ${sign}`);
  return db.run(sql`INSERT INTO ${changes} (${COLUMNS}) SELECT ${KEY_COLUMNS}, ${list(signed)} FROM (${counts})`);
}

/** Counts `events` as each of the `views` sees them: `now` adds, `before` takes away. */
async function count(update: Update, counter: Count, events: Sql, views: ("now" | "before")[]): Promise<void> {
  const pieces = await inPieces(update.db, events, update.sliceRows);
  for (const [done, piece] of pieces.entries()) {
    update.onProgress({ step: "Counting matches", done, total: pieces.length });
    for (const view of views) await add(update, view === "now" ? 1 : -1, await counter(update.db, update[view], piece));
  }
}

const where = (events: Sql, condition: Sql): Sql => sql`(SELECT * FROM ${events} WHERE ${condition})`;
const isNew = ({ before }: Update): Sql => sql`batch > ${before.position}`;
const added = (update: Update, type: EventType): Sql => where(eventsOf(update.now, type), isNew(update));

/** Events that were counted before and still stand. */
const kept = (update: Update, type: EventType, hours: Sql): Sql =>
  where(eventsOf(update.now, type, hours), sql`NOT ${isNew(update)}`);

async function recountWaitingOutcomes(update: Update): Promise<void> {
  for (const impressions of await inPieces(update.db, added(update, "impression"), update.sliceRows)) {
    const linked = await findLinked(update.db, "outcome", sql`SELECT id FROM ${impressions}`);
    const named = sql`impression_id IN (SELECT id FROM ${impressions} WHERE ${linked.has(sql`id`)})`;
    await count(update, COUNT_EVENTS.outcome, where(kept(update, "outcome", inHours(linked.hours)), named), [
      "now",
      "before",
    ]);
  }
}

async function recountWaitingImpressions(update: Update): Promise<void> {
  const predictions = changedSince(update.before, update.now, "prediction");
  const { rows, first } = await update.db.one<{ rows: number; first: number }>(sql`
    SELECT count() AS rows, min(event_time) AS first FROM ${predictions}`);
  const inReach = kept(update, "impression", sql`hour >= ${hourOf(first - LOGGING_DELAY)}`);
  // By request, so that no impression is recounted twice.
  for (const shard of shardsBy(sql`request_id`, Math.ceil(rows / update.sliceRows))) {
    const requested = sql`request_id IN (SELECT request_id FROM ${predictions} WHERE ${shard})`;
    await count(update, COUNT_EVENTS.impression, where(inReach, requested), ["now", "before"]);
  }
}

async function recountDisplaced(update: Update, type: EventType): Promise<void> {
  const displaced = displacedRows(update.now, type, isNew(update));
  const hours = sql`hour IN (SELECT hour FROM displaced WHERE type = ${type} AND ${isNew(update)})`;
  const lost = where(eventsOf(update.before, type, hours), sql`(id, batch) IN ${displaced}`);
  await count(update, COUNT_EVENTS[type], lost, ["before"]);
  if ((await update.db.rows(sql`SELECT 1 FROM ${displaced} LIMIT 1`)).length === 0) return;
  const copies = sql`type = ${type} AND ${committed(update.before)} AND id IN (SELECT id FROM ${displaced})`;
  await count(update, countCopies, where(sql`copies`, copies), ["now", "before"]);
}

async function gatherChanges(update: Update): Promise<void> {
  const newlyCommitted = sql`${isNew(update)} AND ${committed(update.now)}`;
  for (const type of EVENT_TYPES) await count(update, COUNT_EVENTS[type], added(update, type), ["now"]);
  await count(update, countCopies, where(sql`copies`, newlyCommitted), ["now"]);
  await add(update, 1, countRejected(where(sql`quarantine`, newlyCommitted)));
  if (update.before.position === 0) return;
  await recountWaitingOutcomes(update);
  await recountWaitingImpressions(update);
  if (update.now.displacements) for (const type of EVENT_TYPES) await recountDisplaced(update, type);
}

/** One block in one partition is one atomic write, and of two updates from the same position only one is taken. */
async function commit({ db, before, now, changes }: Update): Promise<void> {
  await db.run(sql`INSERT INTO ${changes} (type, position) VALUES ('cursor', ${now.position})`);
  await insertOnce(
    `health/${before.position}`,
    async () => (await countedUpTo(db)) > before.position || undefined,
    (settings) =>
      db.run(sql`
        INSERT INTO health_counts (position, ${COLUMNS})
        SELECT max(position), ${KEY_COLUMNS}, ${list(COUNTER_COLUMNS.map((counter) => sql`sum(${counter})`))}
        FROM ${changes} GROUP BY ${KEY_COLUMNS}
        SETTINGS ${settings}, deduplicate_insert_select = 'force_enable', max_insert_threads = 1,
          min_insert_block_size_rows = ${2 ** 40}, min_insert_block_size_bytes = ${2 ** 40}`),
  );
}

/** Brings the health counts up to the last settled batch. */
export function updateHealth(
  { store }: Project,
  onProgress: OnProgress = () => {},
  sliceRows = SLICE_ROWS,
): Promise<void> {
  return store.inTurn("health", () =>
    store.use("health", async (db) => {
      const now = await lastBatch(db);
      for (let counted = await countedUpTo(db); counted < now.position; counted = await countedUpTo(db)) {
        const changes = await db.stage("changes", sql`SELECT * FROM health_counts LIMIT 0`);
        const update = { db, before: await lastBatch(db, counted), now, changes, sliceRows, onProgress };
        await gatherChanges(update);
        await commit(update);
      }
    }),
  );
}
