import { LOAD_ID_PREFIXES, LOAD_PREFIX } from "../../store/loads.ts";
import { type AggregateSource, isAttribute, type Source } from "../definition.ts";
import { expiryOf, REGISTER_BITS, type Span, spanOf } from "../span.ts";
import type { Cursor } from "./store.ts";

// What the online store keeps for a key: a few cells, each starting with the time of its latest event. For most
// aggregates a cell is a bucket of the window, and for `last`, `list` and attributes it is one of the newest values.

/** A contribution that stands for `n` events. In a sum, `json` is their total, decayed to `time`. */
export type Row = [time: number, received: number, id: string, json: string, n: number];

type Bucket = [latest: number, n: number, value: number];
type ValueCell = [time: number, received: number, id: string, json: string];
export type Cell = Bucket | ValueCell;

/** For a distinct count: when each member stops counting. Adding a row updates it. */
export type Members = Map<string, number>;

/** The online half of an aggregate. Its offline half is a `Timeline`, and the two must give the same values. */
export interface Aggregator<Kind extends Cell = Cell> {
  add(cells: Kind[], row: Row, members: Members): void;
  /** The value at `moment`, given only cells that still count then. Null if there is no value. */
  value(cells: Kind[], moment: number): unknown;
  /** Only for distinct counts: the members that a row's value stands for, and what each adds to a bucket. */
  membersOf?(json: string): [member: string, n: number, value: number][];
}

const newestFirst = (a: ValueCell, b: ValueCell): number =>
  b[0] - a[0] || b[1] - a[1] || Buffer.compare(Buffer.from(b[2]), Buffer.from(a[2]));

function newest(limit: number, isList: boolean): Aggregator<ValueCell> {
  return {
    add(cells, [time, received, id, json]) {
      cells.push([time, received, id, json]);
      cells.sort(newestFirst).splice(limit);
    },
    value: (cells) => (isList ? cells.map((cell) => JSON.parse(cell[3])) : JSON.parse(cells[0]?.[3] ?? "null")),
  };
}

const isLoaded = (cell: ValueCell): boolean => cell[2].startsWith(LOAD_PREFIX);

/** An attribute keeps both its newest posted and its newest loaded value. `withoutOverruled` chooses at read time. */
const attribute: Aggregator<ValueCell> = {
  ...newest(1, false),
  add(cells, [time, received, id, json]) {
    cells.push([time, received, id, json]);
    const other = cells.sort(newestFirst).find((cell) => isLoaded(cell) !== isLoaded(cells[0] as ValueCell));
    cells.length = 1;
    if (other) cells.push(other);
  },
};

const bucketExpiringAt = (span: Span, cells: Bucket[], expiry: number): Bucket | undefined =>
  cells.findLast(([latest]) => expiryOf(span, latest) === expiry);

function total(cells: Bucket[], amountOf: (cell: Bucket) => number): number {
  let sum = 0;
  for (const cell of cells) sum += amountOf(cell);
  return sum;
}

function summed({ aggregate }: AggregateSource, span: Span): Aggregator<Bucket> {
  const weight = (age: number): number => (span.halfLife ? 2 ** (-age / span.halfLife) : 1);
  return {
    add(cells, [time, , , json, n]) {
      const bucket = bucketExpiringAt(span, cells, expiryOf(span, time));
      if (!bucket) return void cells.push([time, n, Number(json)]);
      const latest = Math.max(bucket[0], time);
      bucket.splice(
        0,
        3,
        latest,
        bucket[1] + n,
        bucket[2] * weight(latest - bucket[0]) + Number(json) * weight(latest - time),
      );
    },
    value(cells, moment) {
      const sum = total(cells, ([latest, , value]) => value * weight(moment - latest));
      const events = total(cells, ([, n]) => n);
      // Retractions can leave cells with no events, and with a rounding error for a sum.
      if (events === 0) return aggregate === "avg" ? null : 0;
      return aggregate === "avg" ? sum / events : sum;
    },
  };
}

function extreme(pick: typeof Math.max, span: Span): Aggregator<Bucket> {
  return {
    add(cells, [time, , , json]) {
      const bucket = bucketExpiringAt(span, cells, expiryOf(span, time));
      if (bucket) bucket.splice(0, 3, Math.max(bucket[0], time), 0, pick(bucket[2], Number(json)));
      else cells.push([time, 0, Number(json)]);
    },
    value: (cells) => (cells.length ? pick(...cells.map(([, , value]) => value)) : null),
  };
}

/** A member is counted in the bucket of its latest sighting, so a read adds up buckets and never sees members. */
function distinct(
  span: Span,
  membersOf: NonNullable<Aggregator["membersOf"]>,
  estimate: (n: number, value: number) => number,
): Aggregator<Bucket> {
  return {
    membersOf,
    add(cells, [time, , , json], members) {
      const expiry = expiryOf(span, time);
      const bucket = bucketExpiringAt(span, cells, expiry) ?? (cells[cells.push([time, 0, 0]) - 1] as Bucket);
      bucket[0] = Math.max(bucket[0], time);
      for (const [member, n, value] of membersOf(json)) {
        const before = members.get(member) ?? 0;
        if (before >= expiry) continue;
        members.set(member, expiry);
        for (const [cell, sign] of [
          [bucketExpiringAt(span, cells, before), -1],
          [bucket, 1],
        ] as const) {
          cell?.splice(1, 2, cell[1] + sign * n, cell[2] + sign * value);
        }
      }
    },
    value: (cells) =>
      estimate(
        total(cells, ([, n]) => n),
        total(cells, ([, , value]) => value),
      ),
  };
}

/**
 * The members of a HyperLogLog value. As in the offline timeline, a register counts once for each rank up to its own.
 */
function ranksOf(json: string): [string, number, number][] {
  const [register, rank] = json.split(":");
  return Array.from({ length: Number(rank) }, (_, below) => [
    `${register}:${below + 1}`,
    Number(below === 0),
    2 ** -(below + 1),
  ]);
}

function hyperLogLog(used: number, lost: number): number {
  const registers = 2 ** REGISTER_BITS;
  const raw = ((0.7213 / (1 + 1.079 / registers)) * registers ** 2) / (registers - lost);
  return Math.round(
    raw <= 2.5 * registers && used < registers ? registers * Math.log(registers / (registers - used)) : raw,
  );
}

export function aggregatorOf(source: Source): Aggregator {
  if (isAttribute(source)) return attribute;
  const span = spanOf(source);
  switch (source.aggregate) {
    case "last":
    case "list":
      return newest(source.limit, source.aggregate === "list");
    case "max":
    case "min":
      return extreme(Math[source.aggregate], span);
    case "distinct":
      return distinct(
        span,
        (json) => [[json, 1, 0]],
        (n) => n,
      );
    case "approximate_distinct":
      return distinct(span, ranksOf, hyperLogLog);
    default:
      return summed(source, span);
  }
}

export interface Entry {
  /** The last step that was applied to the entry, so that a repeated step can skip it. */
  step: number;
  cells: Cell[];
}

export const writeEntry = ({ step, cells }: Entry): string => JSON.stringify([step, ...cells]);

/** Parses an entry, and keeps only the cells that still count at `moment`. */
export function parseEntry(text: string | undefined, span: Span, moment: number): Entry {
  const cells = text ? JSON.parse(text) : [0];
  const step = cells.shift();
  return {
    step,
    cells: span.step || span.decayEpoch ? cells.filter((cell: Cell) => expiryOf(span, cell[0]) > moment) : cells,
  };
}

export function latestOf(cells: Cell[]): number {
  let latest = 0;
  for (const cell of cells) latest = Math.max(latest, cell[0]);
  return latest;
}

/** Whether a load wrote the cell in such a way that each later load confirms it, which resets its age. */
export const isConfirmed = (cell?: Cell): boolean =>
  typeof cell?.[2] === "string" && cell[2].startsWith(LOAD_ID_PREFIXES.confirmed);

export type Confirmation = NonNullable<NonNullable<Cursor["served"]>["loads"]>[string];

/**
 * Where an attribute's entry has both a posted value and one that the load in force confirms, keeps only the newer.
 * offline/confirmations.ts has the same rule in SQL.
 */
export function withoutOverruled(text: string, { asOf, knownAt = 0 }: Confirmation): string {
  // Most entries have one cell, and are not parsed twice.
  if (!text.includes("],[")) return text;
  const [step, ...cells] = JSON.parse(text) as [number, ...ValueCell[]];
  const [loaded, posted] = [cells.find(isConfirmed), cells.find((cell) => !isLoaded(cell))];
  if (!loaded || !posted || loaded[1] > knownAt) return text;
  return writeEntry({ step, cells: [(asOf - posted[0] || knownAt - posted[1]) > 0 ? loaded : posted] });
}
