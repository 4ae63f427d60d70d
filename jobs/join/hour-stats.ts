import { identifier, list, type Relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import type { Column } from "../../lib/config/columns.ts";
import { checksumSql } from "../../lib/datasets/examples.ts";
import type { Counts } from "../../lib/datasets/manifest.ts";
import { hoursOfRevision, type Revision } from "../../lib/datasets/revisions.ts";

/** What a build found in some impressions. The stats of hours add up, so a manifest needs no pass over the examples. */
export interface HourStats {
  rows: number;
  /** Impressions that were given labels, kept or not. Only these depend on other events. */
  labelled: number;
  /** Impressions from an imported log that may end before their outcomes. */
  openEnded: number;
  positives: Counts;
  leftOut: Counts;
  mistyped: Counts;
  /** An unsigned 64-bit number, in decimal. */
  checksum: string;
  firstShownAt?: number;
  lastShownAt?: number;
  nextMaturesAt?: number;
}

export const EMPTY_STATS: HourStats = {
  rows: 0,
  labelled: 0,
  openEnded: 0,
  positives: {},
  leftOut: {},
  mistyped: {},
  checksum: "0",
};

export const countOf = (counts: Counts, name: string): number =>
  Object.hasOwn(counts, name) ? Number(counts[name]) : 0;

export function addCounts(a: Counts, b: Counts): Counts {
  // Most hours have nothing in most of their counts, and so share one empty object.
  if (Object.keys(b).length === 0) return a;
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((name) => [name, countOf(a, name) + countOf(b, name)]));
}

const either = (pick: typeof Math.min, a?: number, b?: number): number | undefined =>
  a === undefined || b === undefined ? (a ?? b) : pick(a, b);

export function addStats(a: HourStats, part: Partial<HourStats>): HourStats {
  const b = { ...EMPTY_STATS, ...part };
  return {
    rows: a.rows + b.rows,
    labelled: a.labelled + b.labelled,
    openEnded: a.openEnded + b.openEnded,
    positives: addCounts(a.positives, b.positives),
    leftOut: addCounts(a.leftOut, b.leftOut),
    mistyped: addCounts(a.mistyped, b.mistyped),
    checksum: String(BigInt.asUintN(64, BigInt(a.checksum) + BigInt(b.checksum))),
    firstShownAt: either(Math.min, a.firstShownAt, b.firstShownAt),
    lastShownAt: either(Math.max, a.lastShownAt, b.lastShownAt),
    nextMaturesAt: either(Math.min, a.nextMaturesAt, b.nextMaturesAt),
  };
}

/** Aggregates over examples that give the members of `HourStats` which describe written rows. */
export function statsColumns(columns: readonly Column[]): Sql {
  const positives = columns.flatMap(({ name, type }) =>
    type === "label" ? [name, sql`sum(${identifier(name)})`] : [],
  );
  return sql`
    count() AS rows, map(${list(positives)}) AS positives,
    CAST(sumMap(_mistyped, arrayMap(name -> 1, _mistyped)), 'Map(String, UInt64)') AS mistyped,
    ${checksumSql(columns)} AS checksum,
    toUnixTimestamp64Milli(min(shown_at)) AS firstShownAt, toUnixTimestamp64Milli(max(shown_at)) AS lastShownAt`;
}

/** For each hour, the run that wrote its examples and its stats. The stats are stored in the column `tally` of `dataset_hours`. */
export type BuiltHours = Map<number, { run: string; stats: HourStats }>;

/** A revision can have every hour since 2000, which as one text would take hundreds of megabytes of heap. */
const HOURS_AT_A_TIME = 20_000;

/** Inserts the row that `rowOf` makes of each of `hours`. */
export async function insertHours<Hour>(
  db: Db,
  table: string | Relation,
  hours: Hour[],
  rowOf: (hour: Hour) => object,
): Promise<void> {
  for (let first = 0; first < hours.length; first += HOURS_AT_A_TIME)
    await db.insert(table, toJsonLines(hours.slice(first, first + HOURS_AT_A_TIME).map(rowOf)));
}

/** Gives a condition over a table of examples, which holds for the rows that `built` has in some of its hours. */
export async function stageRuns(db: Db, built: BuiltHours, hours = [...built.keys()]): Promise<Sql> {
  const runs = await db.stage("runs_of_hours", sql`SELECT toInt32(0) AS hour, '' AS run LIMIT 0`);
  await insertHours(db, runs, hours, (hour) => ({ hour, run: built.get(hour)?.run ?? "" }));
  return sql`(_hour, _run) IN (SELECT hour, run FROM ${runs})`;
}

/** A revision's hours in ascending order. Their stats leave out rows that erasure or retention has removed since the build. */
export async function readHours(db: Db, revision: Revision): Promise<BuiltHours> {
  const withRecount = (built: HourStats, recount: string): HourStats =>
    recount ? { ...built, firstShownAt: undefined, lastShownAt: undefined, ...JSON.parse(recount) } : built;
  const hours: BuiltHours = new Map();
  for (let after = -1; ; ) {
    const rows = await db.rows<{ hour: number; run: string; tally: string; recount: string }>(sql`
      SELECT hour, run, tally, recount
      FROM (SELECT * FROM ${hoursOfRevision(revision)} WHERE hour > ${after} ORDER BY hour LIMIT ${HOURS_AT_A_TIME})
      LEFT JOIN (SELECT hour, run, argMin(tally, rows) AS recount FROM recounts GROUP BY hour, run) USING (hour, run)
      ORDER BY hour`);
    for (const { hour, run, tally, recount } of rows) {
      hours.set(hour, { run, stats: withRecount(JSON.parse(tally), recount) });
      after = hour;
    }
    if (rows.length < HOURS_AT_A_TIME) return hours;
  }
}
