import { anyOf, isIn, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Definition } from "../../lib/config/dataset.ts";
import { sentByPublicKey } from "../../lib/project/keyring.ts";
import { IMPORT_PRODUCER, type ImportedLog, readImportedLogs } from "../../lib/store/imports.ts";
import { betweenHours, eventsOf, type ReadView } from "../../lib/store/read-view.ts";
import { DAY } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { joinPeriods, type Period } from "./periods.ts";
import { longestWindow, windowLength } from "./windows.ts";

// An imported log says nothing of outcomes after its end, so an impression whose window passes that end is "cut short" and
// gets no label. Another import or live traffic extends the log if it starts within a day of the end. The steps:
//
//   1. join the imports' periods across gaps of up to a day;
//   2. read the periods of live traffic just after each of those, and join them on in the same way;
//   3. an impression has its whole window if one of the resulting periods holds both its time and its window's end.
//
// Two kinds of impression pass step 3 and are still cut short:
//
// - `open_ended`: the import that seems to extend its log has a hole there. One row with a wrong date makes an import of
//   June seem to start in January, but that import holds no outcome of March.
// - `flagged`: its row has flags for some actions, which need no waiting. But a label's action is not among those, and
//   comes from another log that ends too soon.

/** Without `cuts`, a period that logs cover. With `cuts`, a period in which impressions of that kind are cut short. */
export interface LogPeriod extends Period {
  cuts?: "open_ended" | "flagged";
}

const LONGEST_GAP = DAY;

/**
 * The first and last live impression or outcome of each day that touches one of `periods`. Anyone can backdate an event
 * with a public key, so such an event shows that outcomes were being collected only if it arrived soon after its time.
 */
async function readLiveDays(db: Db, view: ReadView, periods: Period[]): Promise<Period[]> {
  const isPublic = await sentByPublicKey(db);
  const hours = anyOf(periods.map(({ from, to }) => betweenHours(hourOf(from), hourOf(to))));
  return db.rows(sql`
    SELECT min(event_time) AS "from", max(event_time) AS "to"
    FROM ${eventsOf(view, ["impression", "outcome"], hours)}
    WHERE producer != ${IMPORT_PRODUCER}
      AND (NOT ${isPublic} OR received_at - event_time <= ${LONGEST_GAP})
    GROUP BY intDiv(hour, 24)`);
}

/** The parts of a log between its holes. Each can extend another log only by itself. */
const unbrokenPartsOf = ({ from, to, holes = [] }: ImportedLog): Period[] =>
  [from, ...holes.map((hole) => hole.to)].map((start, index) => ({
    from: start,
    to: Math.min(holes[index]?.from ?? to, to),
  }));

/** The time up to which `extensions` extend a log that ends at `end`, or `needed` if they go that far. */
function extendedEnd(end: number, needed: number, extensions: readonly Period[]): number {
  let extended = end;
  while (extended < needed) {
    const next = extensions.find((log) => log.from <= extended + LONGEST_GAP && log.to > extended);
    if (!next) return extended;
    extended = next.to;
  }
  return needed;
}

/** The period in which impressions of `log` do not have the whole of `window` covered, if there is one. */
function cutOf(log: ImportedLog, window: number, extensions: readonly Period[], cuts: LogPeriod["cuts"]): LogPeriod[] {
  const from = Math.max(log.from, extendedEnd(log.to, log.latestEvent + window, extensions) - window + 1);
  return from <= log.latestEvent ? [{ from, to: log.latestEvent, cuts }] : [];
}

/** The logs whose outcomes are flags, each with the longest window among the labels whose outcomes come from other logs. */
async function findFlaggedWaits(
  db: Db,
  view: ReadView,
  logs: ImportedLog[],
  definition: Definition,
): Promise<{ log: ImportedLog; window: number }[]> {
  const waits = [];
  for (const log of logs) {
    const unflagged = Object.values(definition.labels).filter(
      ({ action }) => log.flaggedActions?.includes(action) === false,
    );
    const declaresComplete = ({ complete, from, to }: ImportedLog): unknown =>
      complete && from <= log.from && to >= log.latestEvent;
    if (unflagged.length === 0 || logs.some(declaresComplete)) continue;
    const hours = betweenHours(hourOf(log.from), hourOf(log.latestEvent + longestWindow(definition)));
    const logged = await db.column<string>(sql`
      SELECT DISTINCT action FROM ${eventsOf(view, "outcome", hours)}
      WHERE ${isIn(
        sql`action`,
        unflagged.map(({ action }) => action),
      )}`);
    const windows = unflagged.flatMap((label) =>
      logged.includes(label.action) ? windowLength(label, definition) : [],
    );
    if (windows.length) waits.push({ log, window: Math.max(...windows) });
  }
  return waits;
}

/**
 * The periods that imported logs cover, once they are extended. Each stops `window` after its last imported event at
 * the latest: no label needs more, and the result then stays the same while live traffic goes on. Impressions with flags
 * are judged only if there is a `definition`.
 */
export async function readLogPeriods(
  db: Db,
  view: ReadView,
  window: number,
  definition?: Definition,
): Promise<LogPeriod[]> {
  const logs = await readImportedLogs(db, view);
  const flagged = definition ? await findFlaggedWaits(db, view, logs, definition) : [];
  const imported = joinPeriods(logs, LONGEST_GAP);
  const waiting = imported
    .filter(({ parts }) => parts.some((part) => part.openEnded || flagged.some(({ log }) => log === part)))
    .map(({ from, to, parts }) => ({
      from,
      to,
      parts,
      needed: parts.reduce((latest, { latestEvent }) => Math.max(latest, latestEvent), from) + window,
    }));
  if (waiting.length === 0) return [];
  const hasHoles = logs.length > 1 && logs.some(({ holes }) => holes?.length);
  const live = await readLiveDays(
    db,
    view,
    waiting.map(({ from, to, needed }) => ({ from: hasHoles ? from : to, to: needed + LONGEST_GAP })),
  );
  const covered = joinPeriods<Period>([...imported, ...live], LONGEST_GAP);
  const extensions = [...logs.flatMap(unbrokenPartsOf), ...joinPeriods(live, LONGEST_GAP)];
  return [
    ...waiting.map(({ from, to, needed }) => ({
      from,
      to: Math.min(needed, covered.find((period) => period.to >= to)?.to ?? to),
    })),
    ...waiting
      .flatMap(({ parts }) => (hasHoles ? parts : []))
      .flatMap((log) => (log.openEnded ? cutOf(log, window, extensions, "open_ended") : [])),
    ...flagged.flatMap((wait) => cutOf(wait.log, wait.window, extensions, "flagged")),
  ];
}

/** A condition on an impression: its log ends less than `window` after it. */
export function isCutShort(logs: readonly LogPeriod[], window: number): Sql {
  const isAmong = (kind: LogPeriod["cuts"], margin: number): Sql =>
    anyOf(
      logs.flatMap(({ from, to, cuts }) => (cuts === kind ? sql`event_time BETWEEN ${from} AND ${to - margin}` : [])),
    );
  const needsOtherLog = logs.some(({ cuts }) => cuts === "flagged")
    ? sql`producer = ${IMPORT_PRODUCER} AND ${isAmong("flagged", 0)}`
    : false;
  return sql`if(open_ended, NOT ${isAmong(undefined, window)} OR ${isAmong("open_ended", 0)}, ${needsOtherLog})`;
}

/** Covers the times of impressions that are cut short by only one of two sets of periods. */
export function periodsThatDiffer(
  before: readonly LogPeriod[],
  after: readonly LogPeriod[],
  window: number,
): LogPeriod[] {
  const gained = (own: readonly LogPeriod[], other: readonly LogPeriod[]): LogPeriod[] => {
    const otherEnds = new Map(other.map(({ from, to, cuts }) => [`${from} ${cuts}`, to]));
    return own.flatMap((period) => {
      const { from, to, cuts } = period;
      const otherEnd = otherEnds.get(`${from} ${cuts}`);
      if (cuts) return to === otherEnd ? [] : period;
      return to > (otherEnd ?? from) ? { from: (otherEnd ?? from) - window, to: to - window } : [];
    });
  };
  return [...gained(before, after), ...gained(after, before)];
}
