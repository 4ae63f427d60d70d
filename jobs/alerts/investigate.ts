import { type Alert, type Finding, isFiring, type Resolution } from "../../lib/alerts/alert.ts";
import { isWithin, OTHER, type Slice, sliceName } from "../../lib/alerts/slice.ts";
import { groupBy, sumOf } from "../../lib/groups.ts";
import { DAY, MINUTE } from "../../lib/time/duration.ts";
import { MATCH_WAIT } from "../health/counts.ts";
import { MAX_FINDINGS, takeLargest } from "./crowding.ts";
import type { Sized, Verdicts, Watch } from "./verdicts.ts";

// What the statistical rules share: which slice to blame, since when, and when it is over. A rule only judges
// the latest events of a slice against a reference, for each possible beginning.

/** The events of one narrowest slice in one period. Periods are short near the present and long before it. */
export interface Cell {
  slice: Slice;
  period: number;
  /** When its first and last events may have come. */
  first: number;
  last: number;
  events: number;
}

/** How a slice looks from the start of some period until now. */
export interface Reading {
  from: number;
  sample: number;
  /** A log-likelihood ratio: the evidence that it differs from the reference. */
  score: number;
  /** It differs by at least the rule's `change`. */
  alarming: boolean;
  /** It clearly does not. */
  normal: boolean;
  words(): string;
}

/** Gives a reading for each period that can be judged, the latest first. */
export type Judge<Kind extends Cell> = (periods: [number, Kind[]][], isInReference: boolean, slice: Slice) => Reading[];

export interface Inquiry<Kind extends Cell> {
  cells: Kind[];
  /** All that was read, if `cells` is only a part: it tells which values are not pooled. */
  readCells?: Cell[];
  /** Dimensions whose values are never pooled, such as the field. */
  subject: string[];
  /** The sets of dimensions by which a slice may be blamed. */
  suspects: string[][];
  mayBlame?(slice: Slice): boolean;
  /** An app version is compared only with its own past and with versions that came before it. */
  onlyElders?: boolean;
  judgeAgainst(reference: Kind[]): Judge<Kind>;
}

/** About one chance in three million for each look. */
const CONVINCING = 15;
const LONGEST_ONSET = DAY;
const SHORTEST_RECOVERY = 10 * MINUTE;
const SHORTEST_ABSENCE = 15 * MINUTE;
/** A slice is gone once this many of its events should have come. */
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
    ({ normal, from, sample }) => normal && from <= now - SHORTEST_RECOVERY && sample >= tuning.min_sample,
  );
}

function isGone(periods: [number, Cell[]][], { now }: Watch): boolean {
  const last = Math.max(0, ...(periods[0]?.[1] ?? []).map((cell) => cell.last));
  let [events, since] = [0, last];
  for (const [period, cells] of periods) {
    if (events >= MISSED_EVENTS) break;
    [events, since] = [events + sumOf(cells, (cell) => cell.events), period];
  }
  return now - last > Math.max(SHORTEST_ABSENCE, (MISSED_EVENTS * (last - since)) / Math.max(events, 1));
}

/** One subject's cells, and how to judge any slice of them. What an alert covers is no part of the reference. */
function openCase<Kind extends Cell>(
  inquiry: Inquiry<Kind>,
  cells: Kind[],
  alerts: Alert[],
): { clean: Kind[]; judgeOf(slice: Slice): Judge<Kind> } {
  const clean = cells.filter((cell) => !alerts.some((alert) => covers(alert, cell)));
  const firstSeen = new Map<string | undefined, number>();
  for (const { slice, period } of cells) {
    firstSeen.set(slice.app_version, Math.min(period, firstSeen.get(slice.app_version) ?? Infinity));
  }
  const judges = new Map<string | undefined, Judge<Kind>>();
  function judgeOf(slice: Slice): Judge<Kind> {
    const version = inquiry.onlyElders ? slice.app_version : undefined;
    const isElder = ({ slice: { app_version } }: Cell): boolean =>
      app_version === version || Number(firstSeen.get(app_version)) < Number(firstSeen.get(version));
    const judge = judges.get(version) ?? inquiry.judgeAgainst(version === undefined ? clean : clean.filter(isElder));
    judges.set(version, judge);
    return judge;
  }
  return { clean, judgeOf };
}

/** Events with no version count as one release here: a build that forgets to send it is a likely culprit. */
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

function review<Kind extends Cell>(
  alert: Alert,
  cells: Kind[],
  judge: Judge<Kind>,
  watch: Watch,
): Resolution | undefined {
  const periods = latestFirst(cells.filter((cell) => covers(alert, cell)));
  if (isGone(periods, watch)) return "gone";
  if (judge(periods, false, alert.slice).length === 0) return "new_normal";
  // The latest outcomes may yet turn out unmatched.
  const final = periods.filter(([period]) => period < watch.now - MATCH_WAIT);
  return hasRecovered(judge(final, false, alert.slice), watch) ? "recovered" : undefined;
}

interface Lead {
  /** The blamed dimensions, without the subject. */
  blamed: Slice;
  slice: Slice;
  cells: Cell[];
  from: number;
  reading: Reading;
  isNew: boolean;
  isOver: boolean;
}

/** Of the slices that explain it about equally well, a new release is the likeliest, and then the widest. */
function chooseLead(leads: Lead[]): Lead | undefined {
  const narrowness = ({ blamed }: Lead): number => Object.keys(blamed).length;
  const strongest = Math.max(...leads.map(({ reading }) => reading.score));
  const ranked = leads.toSorted(
    (a, b) => Number(b.isNew) - Number(a.isNew) || narrowness(a) - narrowness(b) || b.reading.score - a.reading.score,
  );
  const lead = ranked.find(({ reading }) => reading.score >= 0.75 * strongest);
  if (!lead?.isNew) return lead;
  // One alert for a release, even if the evidence so far is all from one action.
  const release = keyOf(lead.blamed, RELEASE);
  return ranked.find(({ blamed }) => keyOf(blamed, RELEASE) === release);
}

/** The strongest leads that have no cell in common. It blames less well than `chooseLead`, but takes any number at once. */
function separateLeads(leads: Lead[]): Lead[] {
  const taken = new Set<Cell>();
  return leads
    .toSorted((a, b) => b.reading.score - a.reading.score)
    .filter(({ cells }) => {
      if (cells.some((cell) => taken.has(cell))) return false;
      for (const cell of cells) taken.add(cell);
      return true;
    });
}

function valuesBeside(slice: Slice, cells: Cell[]): Finding["besides"] {
  const pooled = Object.keys(slice).filter((name) => slice[name] === OTHER);
  const valuesOf = (name: string): string[] =>
    [...new Set(cells.map((cell) => cell.slice[name] ?? ""))].filter((value) => value !== OTHER).sort();
  return pooled.length ? Object.fromEntries(pooled.map((name) => [name, valuesOf(name)])) : undefined;
}

function search<Kind extends Cell>(inquiry: Inquiry<Kind>, cells: Kind[], alerts: Alert[], watch: Watch): Sized[] {
  const { rule, tuning, now } = watch;
  const { clean, judgeOf } = openCase(inquiry, cells, alerts);

  function leadOf(own: Kind[], names: string[]): Lead | [] {
    const [blamed, slice] = [
      pick(own[0]?.slice ?? {}, names),
      pick(own[0]?.slice ?? {}, [...inquiry.subject, ...names]),
    ];
    if (inquiry.mayBlame?.(slice) === false) return [];
    const periods = latestFirst(own);
    const readings = judgeOf(slice)(periods, true, slice);
    const [reading] = readings
      .filter(({ alarming, score }) => alarming && score >= CONVINCING)
      .sort((a, b) => b.score - a.score);
    if (!reading) return [];
    const from = Math.min(...own.filter(({ period }) => period === reading.from).map(({ first }) => first));
    const sinceOnset = readings.filter((later) => later.from >= reading.from);
    const isOver = hasRecovered(sinceOnset, watch) || isGone(periods, watch);
    return { blamed, slice, cells: own, from, reading, isOver, isNew: isNewRelease(cells, slice, reading.from) };
  }

  function findingOf({ blamed, slice, cells: own, from, reading, isNew, isOver }: Lead): Sized | [] {
    if (isOver || reading.sample < tuning.min_sample) return [];
    const finding = {
      rule,
      slice,
      from,
      // Unversioned events may have come long before the week that is looked at, so only their span is in doubt.
      new_release: isNew && slice.app_version !== "",
      besides: valuesBeside(slice, inquiry.readCells ?? inquiry.cells),
      summary: `In ${sliceName(blamed)}, ${reading.words()}.`,
    };
    return { finding, events: eventsSince(own, from) };
  }

  const chosen: Lead[] = [];
  for (let open = clean.filter(({ period }) => period >= now - LONGEST_ONSET); ; ) {
    const leads = inquiry.suspects.flatMap((names) =>
      [...groupBy(open, ({ slice }) => keyOf(slice, names)).values()].flatMap((own) => leadOf(own, names)),
    );
    // Each round judges every slice again, which would take too long for all the leads that a sender can invent.
    const next = chosen.length < MAX_FINDINGS ? [chooseLead(leads) ?? []].flat() : separateLeads(leads);
    if (next.length === 0) return chosen.flatMap(findingOf);
    chosen.push(...next);
    const explained = new Set(next.flatMap((lead) => lead.cells));
    open = open.filter((cell) => !explained.has(cell));
  }
}

export function investigate<Kind extends Cell>(inquiry: Inquiry<Kind>, watch: Watch): Verdicts {
  const watched = inquiry.cells.filter((cell) => !watch.tuning.ignore.some((ignored) => isWithin(cell.slice, ignored)));
  const subjects = groupBy(watched, ({ slice }) => keyOf(slice, inquiry.subject));
  const alertsOn = groupBy(watch.alerts, ({ slice }) => keyOf(slice, inquiry.subject));
  const ended = watch.alerts.filter(isFiring).flatMap((alert): Verdicts["ended"] => {
    const key = keyOf(alert.slice, inquiry.subject);
    const cells = subjects.get(key) ?? [];
    const resolution = review(
      alert,
      cells,
      openCase(inquiry, cells, alertsOn.get(key) ?? []).judgeOf(alert.slice),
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
