import { type Alert, type Finding, isFiring, type Resolution } from "../../lib/alerts/alert.ts";
import { isWithin, OTHER, type Slice, sliceName } from "../../lib/alerts/slice.ts";
import { groupBy, sumOf } from "../../lib/groups.ts";
import { DAY, MINUTE } from "../../lib/time/duration.ts";
import { MATCH_WAIT } from "../health/counts.ts";
import { MAX_FINDINGS, takeLargest } from "./alert-limit.ts";
import type { SizedFinding, Verdicts, Watch } from "./verdicts.ts";

// The search that the statistical rules share: which slice to blame, since when, and when the fault is over.
//
// A rule supplies only a judge, which compares a slice's latest events with a reference, once for each period in which
// the fault could have begun. The search judges every slice of the suspect dimensions, blames the one that best
// explains the fault, removes its cells, and repeats until nothing alarming is left.

/** The events of one narrowest slice in one period. Recent periods are short, and older ones long. */
export interface Cell {
  slice: Slice;
  period: number;
  /** The earliest and the latest moment at which its events may have arrived. */
  first: number;
  last: number;
  events: number;
}

/** A judge's assessment of a slice, from the start of one period until now. */
export interface Reading {
  from: number;
  sample: number;
  /** A log-likelihood ratio: the evidence that it differs from the reference. */
  score: number;
  /** It differs by at least the rule's `change`. */
  alarming: boolean;
  /** There is clear evidence that it does not differ by that much. */
  normal: boolean;
  describe(): string;
}

/**
 * Gives a reading from each period that can be judged, the latest first. `isInReference` says that the reference
 * includes these cells, which must then be subtracted from it.
 */
export type Judge<Kind extends Cell> = (periods: [number, Kind[]][], isInReference: boolean, slice: Slice) => Reading[];

export interface Inquiry<Kind extends Cell> {
  cells: Kind[];
  /** Every cell that was read, if `cells` is only some of them. It tells which values were not pooled as `OTHER`. */
  readCells?: Cell[];
  /** The dimensions that say what is measured, such as the field. Each of their combinations is searched by itself. */
  subject: string[];
  /** The sets of dimensions by which a slice may be blamed. */
  suspects: string[][];
  mayBlame?(slice: Slice): boolean;
  /** An app version is compared only with its own past and with versions that came before it. */
  olderVersionsOnly?: boolean;
  judgeAgainst(reference: Kind[]): Judge<Kind>;
}

/** The score that raises an alert. Chance reaches it about once in three million readings. */
const MIN_SCORE = 15;
const MAX_ONSET_AGE = DAY;
const MIN_RECOVERY = 10 * MINUTE;
const MIN_ABSENCE = 15 * MINUTE;
/** A slice is gone once it has been quiet for as long as this many of its events used to take. */
const MISSED_EVENTS = 20;
const RELEASE = ["app_version", "platform"];

const keyOf = (slice: Slice, names: string[]): string => names.map((name) => slice[name]).join("\0");
const pick = (slice: Slice, names: string[]): Slice =>
  Object.fromEntries(names.flatMap((name) => (slice[name] === undefined ? [] : [[name, slice[name]]])));
const latestFirst = <Kind extends Cell>(cells: Kind[]): [number, Kind[]][] =>
  [...groupBy(cells, ({ period }) => period)].sort(([a], [b]) => b - a);
export const covers = (alert: Alert, cell: Cell): boolean =>
  !alert.mended &&
  cell.period >= alert.from &&
  cell.period < (alert.resolved_at ?? Infinity) &&
  isWithin(cell.slice, alert.slice);

const eventsSince = (cells: Cell[], from: number): number =>
  sumOf(cells, ({ last, events }) => (last > from ? events : 0));

function hasRecovered(readings: Reading[], { now, tuning }: Watch): boolean {
  return readings.some(
    ({ normal, from, sample }) => normal && from <= now - MIN_RECOVERY && sample >= tuning.min_sample,
  );
}

function isGone(periods: [number, Cell[]][], { now }: Watch): boolean {
  const last = Math.max(0, ...(periods[0]?.[1] ?? []).map((cell) => cell.last));
  let [events, since] = [0, last];
  for (const [period, cells] of periods) {
    if (events >= MISSED_EVENTS) break;
    [events, since] = [events + sumOf(cells, (cell) => cell.events), period];
  }
  return now - last > Math.max(MIN_ABSENCE, (MISSED_EVENTS * (last - since)) / Math.max(events, 1));
}

/** The reference for one subject, which is its cells that no alert covers, and a judge for any slice of it. */
function referenceFor<Kind extends Cell>(
  inquiry: Inquiry<Kind>,
  cells: Kind[],
  alerts: Alert[],
): { reference: Kind[]; judgeOf(slice: Slice): Judge<Kind> } {
  const reference = cells.filter((cell) => !alerts.some((alert) => covers(alert, cell)));
  const firstSeen = new Map<string | undefined, number>();
  for (const { slice, period } of cells) {
    firstSeen.set(slice.app_version, Math.min(period, firstSeen.get(slice.app_version) ?? Infinity));
  }
  const judges = new Map<string | undefined, Judge<Kind>>();
  function judgeOf(slice: Slice): Judge<Kind> {
    const version = inquiry.olderVersionsOnly ? slice.app_version : undefined;
    const isSameOrOlder = ({ slice: { app_version } }: Cell): boolean =>
      app_version === version || Number(firstSeen.get(app_version)) < Number(firstSeen.get(version));
    const judge =
      judges.get(version) ?? inquiry.judgeAgainst(version === undefined ? reference : reference.filter(isSameOrOlder));
    judges.set(version, judge);
    return judge;
  }
  return { reference, judgeOf };
}

/**
 * Whether a slice's app version had hardly any events before `from`. Events with no version count as one release, since
 * a build that forgets to send its version is a likely culprit.
 */
function isNewRelease(cells: Cell[], { app_version }: Slice, from: number): boolean {
  const own = cells.filter(({ slice }) => slice.app_version === app_version);
  const earlier = sumOf(own, ({ period, events }) => (period < from ? events : 0));
  return (
    app_version !== undefined &&
    app_version !== OTHER &&
    own.length < cells.length &&
    earlier <= 0.1 * sumOf(own, ({ events }) => events)
  );
}

/** How a firing alert has ended, or undefined if it still fires. */
function resolutionOf<Kind extends Cell>(
  alert: Alert,
  cells: Kind[],
  judge: Judge<Kind>,
  watch: Watch,
): Resolution | undefined {
  const periods = latestFirst(cells.filter((cell) => covers(alert, cell)));
  if (isGone(periods, watch)) return "gone";
  if (judge(periods, false, alert.slice).length === 0) return "new_normal";
  // Recovery is judged on older periods only, because the latest outcomes may still turn out to be unmatched.
  const final = periods.filter(([period]) => period < watch.now - MATCH_WAIT);
  return hasRecovered(judge(final, false, alert.slice), watch) ? "recovered" : undefined;
}

/** An alarming slice that could be blamed. */
interface Candidate {
  /** The blamed dimensions, without the subject. */
  blamed: Slice;
  slice: Slice;
  cells: Cell[];
  from: number;
  reading: Reading;
  isNew: boolean;
  isOver: boolean;
}

/** Of the slices that explain the fault about equally well, prefers a new release, and then the widest slice. */
function chooseCandidate(candidates: Candidate[]): Candidate | undefined {
  const narrowness = ({ blamed }: Candidate): number => Object.keys(blamed).length;
  const strongest = Math.max(...candidates.map(({ reading }) => reading.score));
  const ranked = candidates.toSorted(
    (a, b) => Number(b.isNew) - Number(a.isNew) || narrowness(a) - narrowness(b) || b.reading.score - a.reading.score,
  );
  const candidate = ranked.find(({ reading }) => reading.score >= 0.75 * strongest);
  if (!candidate?.isNew) return candidate;
  // Raise one alert for the whole release, even if the evidence so far is all from one action.
  const release = keyOf(candidate.blamed, RELEASE);
  return ranked.find(({ blamed }) => keyOf(blamed, RELEASE) === release);
}

/** The strongest candidates that share no cell. It blames less well than `chooseCandidate`, but takes many at once. */
function disjointCandidates(candidates: Candidate[]): Candidate[] {
  const taken = new Set<Cell>();
  return candidates
    .toSorted((a, b) => b.reading.score - a.reading.score)
    .filter(({ cells }) => {
      if (cells.some((cell) => taken.has(cell))) return false;
      for (const cell of cells) taken.add(cell);
      return true;
    });
}

function unpooledValues(slice: Slice, cells: Cell[]): Finding["besides"] {
  const pooled = Object.keys(slice).filter((name) => slice[name] === OTHER);
  const valuesOf = (name: string): string[] =>
    [...new Set(cells.map((cell) => cell.slice[name] ?? ""))].filter((value) => value !== OTHER).sort();
  return pooled.length ? Object.fromEntries(pooled.map((name) => [name, valuesOf(name)])) : undefined;
}

function search<Kind extends Cell>(
  inquiry: Inquiry<Kind>,
  cells: Kind[],
  alerts: Alert[],
  watch: Watch,
): SizedFinding[] {
  const { rule, tuning, now } = watch;
  const { reference, judgeOf } = referenceFor(inquiry, cells, alerts);

  function candidateOf(own: Kind[], names: string[]): Candidate | [] {
    const [blamed, slice] = [
      pick(own[0]?.slice ?? {}, names),
      pick(own[0]?.slice ?? {}, [...inquiry.subject, ...names]),
    ];
    if (inquiry.mayBlame?.(slice) === false) return [];
    const periods = latestFirst(own);
    const readings = judgeOf(slice)(periods, true, slice);
    const [reading] = readings
      .filter(({ alarming, score }) => alarming && score >= MIN_SCORE)
      .sort((a, b) => b.score - a.score);
    if (!reading) return [];
    const from = Math.min(...own.filter(({ period }) => period === reading.from).map(({ first }) => first));
    const sinceOnset = readings.filter((later) => later.from >= reading.from);
    const isOver = hasRecovered(sinceOnset, watch) || isGone(periods, watch);
    return { blamed, slice, cells: own, from, reading, isOver, isNew: isNewRelease(cells, slice, reading.from) };
  }

  function findingOf({ blamed, slice, cells: own, from, reading, isNew, isOver }: Candidate): SizedFinding | [] {
    if (isOver || reading.sample < tuning.min_sample) return [];
    const finding = {
      rule,
      slice,
      from,
      // Events without a version may have begun long before the week that is looked at, so they are never a new
      // release, and only the alert's span is in doubt.
      new_release: isNew && slice.app_version !== "",
      besides: unpooledValues(slice, inquiry.readCells ?? inquiry.cells),
      summary: `In ${sliceName(blamed)}, ${reading.describe()}.`,
    };
    return { finding, events: eventsSince(own, from) };
  }

  const chosen: Candidate[] = [];
  for (let unexplained = reference.filter(({ period }) => period >= now - MAX_ONSET_AGE); ; ) {
    const candidates = inquiry.suspects.flatMap((names) =>
      [...groupBy(unexplained, ({ slice }) => keyOf(slice, names)).values()].flatMap((own) => candidateOf(own, names)),
    );
    // Each round judges every slice again. That would take too long for all the slices that a sender can invent, so
    // later rounds take many at once.
    const next =
      chosen.length < MAX_FINDINGS ? [chooseCandidate(candidates) ?? []].flat() : disjointCandidates(candidates);
    if (next.length === 0) return chosen.flatMap(findingOf);
    chosen.push(...next);
    const explained = new Set(next.flatMap((candidate) => candidate.cells));
    unexplained = unexplained.filter((cell) => !explained.has(cell));
  }
}

export function investigate<Kind extends Cell>(inquiry: Inquiry<Kind>, watch: Watch): Verdicts {
  const watched = inquiry.cells.filter((cell) => !watch.tuning.ignore.some((ignored) => isWithin(cell.slice, ignored)));
  const subjects = groupBy(watched, ({ slice }) => keyOf(slice, inquiry.subject));
  const alertsOn = groupBy(watch.alerts, ({ slice }) => keyOf(slice, inquiry.subject));
  const ended = watch.alerts.filter(isFiring).flatMap((alert): Verdicts["ended"] => {
    const key = keyOf(alert.slice, inquiry.subject);
    const cells = subjects.get(key) ?? [];
    const resolution = resolutionOf(
      alert,
      cells,
      referenceFor(inquiry, cells, alertsOn.get(key) ?? []).judgeOf(alert.slice),
      watch,
    );
    return resolution ? [[alert, resolution]] : [];
  });
  const found = [...subjects].flatMap(([key, cells]) => search(inquiry, cells, alertsOn.get(key) ?? [], watch));
  const firing = watch.alerts
    .filter((alert) => isFiring(alert) && !ended.some(([over]) => over === alert))
    .map((alert) => (subjects.get(keyOf(alert.slice, inquiry.subject)) ?? []).filter((cell) => covers(alert, cell)))
    .map((cells) => (since: number) => eventsSince(cells, since));
  return { ...takeLargest(found, firing), ended };
}
