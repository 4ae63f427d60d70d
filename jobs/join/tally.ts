import type { Counts } from "../../lib/datasets/manifest.ts";

/** What a build found in some impressions. Tallies add up, so a manifest needs no pass over the examples. */
export interface Tally {
  rows: number;
  /** Impressions that were given labels, kept or not. Only these depend on other events. */
  labelled: number;
  openEnded: number;
  positives: Counts;
  leftOut: Counts;
  mistyped: Counts;
  /** Decimal digits. */
  checksum: string;
  firstShownAt?: number;
  lastShownAt?: number;
  nextMaturesAt?: number;
}

export const EMPTY_TALLY: Tally = {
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

export const addCounts = (a: Counts, b: Counts): Counts =>
  Object.fromEntries(Object.keys({ ...a, ...b }).map((name) => [name, countOf(a, name) + countOf(b, name)]));

const either = (pick: typeof Math.min, a?: number, b?: number): number | undefined =>
  a === undefined || b === undefined ? (a ?? b) : pick(a, b);

export function addTally(a: Tally, part: Partial<Tally>): Tally {
  const b = { ...EMPTY_TALLY, ...part };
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
