import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { builtVersions, hoursOfRevision, readRevision } from "../../lib/datasets/revisions.ts";
import { openReader } from "../../lib/features/offline/open-reader.ts";
import { sumOf } from "../../lib/groups.ts";
import type { Project } from "../../lib/project/project.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { notePurge, type Purge } from "../../lib/store/purges.ts";
import {
  currentView,
  type Expiry,
  epochOf,
  eventsOf,
  FIRST_DAY,
  IS_RETAINED,
  type ReadView,
} from "../../lib/store/read-view.ts";
import { deleteRows, dropDays } from "../../lib/store/remove.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import { TABLES } from "../../lib/store/tables.ts";
import { DAY } from "../../lib/time/duration.ts";
import { formatDay } from "../../lib/time/instant.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import { addToSample } from "../datasets/sample.ts";
import { updateFields } from "../health/fields.ts";
import { updateHealth } from "../health/update.ts";
import { purgedHours } from "../join/purged-hours.ts";
import { commitMarker } from "../settle/batch.ts";
import { aggregatesToKeep, writeExpiredState } from "./expired-state.ts";
import { trimIndexes } from "./indexes.ts";
import { retainReferencedEvents } from "./referenced-events.ts";
import { expiringEvents, type Round } from "./round.ts";

// Expiry of events.
//
// The problem: events are deleted a fixed period after the day they were stored, but no label of a newer impression and
// no current feature value may change because of that. So two things outlive the period:
//
// - Retained events: old events that newer ones still need, such as a click that was stored before its impression, or
//   an item's latest price. See referenced-events.ts.
// - The expired aggregate state, in the table `remains`: what the deleted events contributed to each aggregate, in
//   compact form. See expired-state.ts.
//
// Invariant: in every read view, an event counts towards an aggregate exactly once, either as a row of `events` or
// within the expired aggregate state.
//
// Expiry works in rounds, each of some whole days:
//
// 1. Write the retained events and the new aggregate state under a made-up `stored_on`, which no view reads yet.
// 2. Commit one batch whose `Expiry` hides the old days and the previous round's made-up day, and shows the new one.
//    After a crash before this step, readers see no change and the round is run again.
// 3. Drop the hidden partitions.
//
// Example: 1 March holds a book's only price and three clicks on it, and 2 March holds two more clicks. The round that
// expires 1 March copies the price event to the day 1970-01-02, writes "book: 3" there for the count of clicks, and
// commits `{ keptFrom: 2 March, carriedOn: 1970-01-02 }`. The price is still served, and the count is still 3 + 2. The
// next round starts from those rows, and writes under 1970-01-03.

const MAX_SPANS = 20;
const ROUND_ROWS = 20 * SLICE_ROWS;

interface StoredDay extends Pick<Expiry, "firstKnown" | "lastKnown"> {
  day: string;
  rows: number;
}

/** Merges time spans across their shortest gaps until few are left, since every later batch's entry repeats them. */
function joinSpans(spans: Expiry["times"]): Expiry["times"] {
  for (let gap = DAY; ; gap *= 2) {
    const joined: Expiry["times"] = [];
    for (const [from, to] of spans.toSorted(([a], [b]) => a - b)) {
      const last = joined.at(-1);
      if (last && from - last[1] <= gap) last[1] = Math.max(last[1], to);
      else joined.push([from, to]);
    }
    if (joined.length <= MAX_SPANS) return joined;
  }
}

/** Chooses the days that the next round expires. Returns undefined if no event was stored before `keptFrom`. */
async function planRound(db: Db, view: ReadView, keptFrom: string): Promise<Round["next"] | undefined> {
  const days = await db.rows<StoredDay>(sql`
    SELECT stored_on AS day, count() AS rows, min(${KNOWN_AT}) AS firstKnown, max(${KNOWN_AT}) AS lastKnown
    FROM ${eventsOf(view, EVENT_TYPES)} WHERE NOT ${IS_RETAINED} AND stored_on < ${keptFrom} GROUP BY day ORDER BY day`);
  const taken = days.filter((_, index) => sumOf(days.slice(0, index), ({ rows }) => rows) < ROUND_ROWS);
  if (taken.length === 0) return undefined;
  const all = [...taken, ...(view.expiry ? [view.expiry] : [])];
  const until = days[taken.length]?.day ?? keptFrom;
  const times = await db.column<[number, number]>(sql`
    SELECT [min(event_time), max(event_time)] FROM ${eventsOf(view, ["impression", "outcome"])}
    WHERE stored_on < ${until} GROUP BY intDiv(hour, 24)`);
  return {
    position: view.position,
    keptFrom: until,
    // The made-up days cycle through the first 1,000 of 1970 and after, so they never reach `FIRST_DAY`.
    carriedOn: formatDay((Date.parse(view.expiry?.carriedOn ?? "1970-01-01") % (1000 * DAY)) + DAY),
    times: joinSpans([...times, ...(view.expiry?.times ?? [])]),
    firstKnown: Math.min(...all.map(({ firstKnown }) => firstKnown)),
    lastKnown: Math.max(...all.map(({ lastKnown }) => lastKnown)),
  };
}

/** Tells builds which hours lose impressions in this round, and which times lose part of their history. */
async function describePurge(round: Round): Promise<Purge> {
  const { db, view, next } = round;
  const before = view.expiry;
  const newSpans = next.times.filter(([from]) => !before?.times.some(([start]) => start === from));
  const grown = next.times.flatMap(
    ([from, to]) => before?.times.find(([start, end]) => start === from && end < to)?.[1] ?? [],
  );
  const known = before && before.firstKnown === next.firstKnown ? before.lastKnown : next.firstKnown;
  return {
    hours: await db.column(sql`SELECT DISTINCT hour FROM ${expiringEvents(round, "impression")}`),
    blind: { from: Math.min(known, ...grown, ...newSpans.map(([from]) => from)), to: next.lastKnown },
  };
}

async function runRound(project: Project, db: Db, view: ReadView, next: Round["next"]): Promise<void> {
  const { store, clock } = project;
  const reader = openReader(db, view, clock());
  const round: Round = { ...reader, next, aggregates: await aggregatesToKeep(reader, next.lastKnown) };
  // A round that crashed may have left rows under the same made-up day.
  for (const table of ["events", "remains"]) await dropDays(store, table, sql`day = ${next.carriedOn}`);
  await writeExpiredState(round, await retainReferencedEvents(round, project.config.datasets));
  const purge = await describePurge(round);
  for (const id of await builtVersions(db)) {
    const latest = await readRevision(db, id);
    if (!latest) continue;
    const hours = await db.column<number>(sql`SELECT hour FROM ${hoursOfRevision(latest)}`);
    await addToSample(project, db, latest, purgedHours(purge, latest.manifest.definition, hours));
  }
  const { firstBatch } = await db.one<Expiry>(sql`
    SELECT ifNull(minOrNull(batch), ${view.position + 1}) AS firstBatch FROM events WHERE stored_on >= ${next.keptFrom}`);
  await commitMarker(store, async ({ number: batch, before }, own) => {
    // The past changed during the round, as when an import was undone. Commit nothing, so that the round is run again.
    if (epochOf(before) !== epochOf(view)) return {};
    await notePurge(own, batch, purge);
    return { expiry: { ...next, batch, firstBatch }, purgedAt: batch };
  });
}

/** Removes the events that were stored before a day. */
export async function expireEvents(project: Project, db: Db, keptFrom: string): Promise<void> {
  const { store } = project;
  let view: ReadView;
  for (;;) {
    // Health must count the events before they expire, and reads the store as it was at its cursor.
    await updateHealth(project);
    await updateFields(project);
    view = await currentView(db);
    const next = await planRound(db, view, keptFrom);
    if (!next) break;
    await db.withScope(() => runRound(project, db, view, next));
  }
  const { expiry } = view;
  const isGone = sql`day < ${keptFrom} AND day != ${expiry?.carriedOn ?? FIRST_DAY}`;
  for (const [table, { retention }] of Object.entries(TABLES))
    if (retention.kind === "withEvents") await dropDays(store, table, isGone);
  if (!expiry) return;
  await deleteRows(
    store,
    "baselines",
    sql`position < ${expiry.firstBatch} OR baseline IN (SELECT DISTINCT baseline FROM baseline_values WHERE stored_on < ${expiry.keptFrom})`,
  );
  await dropDays(store, "baseline_values", sql`day < ${expiry.keptFrom}`);
  await trimIndexes(store, db, view, expiry);
}
