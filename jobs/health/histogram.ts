import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { sumOf } from "../../lib/groups.ts";

// Bucket numbers are stored, so changing how they are computed changes the store's format.

/** Bucket to count. Numbers come first, in order, four buckets to each doubling. */
export type Histogram = Map<number, number>;

/** A histogram as ClickHouse's `sumMap` returns it. */
export type StoredHistogram = [buckets: number[], counts: number[]];

const BUCKETS_PER_DOUBLING = 4;
const BUCKET_OF_ONE = 500;
const FIRST_CATEGORY = 1000;
const CATEGORIES = 32;
/** The bucket for values of which only the presence is counted: ids, lists and objects. */
export const PRESENT = 2000;

export const numberBucket = (number: Sql): Sql =>
  sql`toInt16(sign(${number}) * (${BUCKET_OF_ONE} + round(clamp(${BUCKETS_PER_DOUBLING} * log2(abs(${number}) + 1e-300), -200, 200))))`;

export const categoryBucket = (text: Sql): Sql => sql`toInt16(${FIRST_CATEGORY} + cityHash64(${text}) % ${CATEGORIES})`;

const middleOf = (bucket: number): number =>
  Math.sign(bucket) * 2 ** ((Math.abs(bucket) - BUCKET_OF_ONE) / BUCKETS_PER_DOUBLING);

export const toHistogram = ([buckets, counts]: StoredHistogram): Histogram =>
  new Map(buckets.map((bucket, index) => [bucket, counts[index] ?? 0]));

export const sizeOf = (histogram: Histogram): number => sumOf([...histogram.values()], (count) => count);

export function addInto(target: Histogram, other: Histogram, weight = 1): Histogram {
  for (const [bucket, count] of other) target.set(bucket, (target.get(bucket) ?? 0) + count * weight);
  return target;
}

const numbersOf = (histogram: Histogram): [number, number][] =>
  [...histogram].filter(([bucket, count]) => bucket < FIRST_CATEGORY && count > 0).sort(([a], [b]) => a - b);

/** Rounded to two digits, since a bucket is accurate to about 9%. Null unless most values are numbers. */
export function quantile(histogram: Histogram, level: number): number | null {
  const numbers = numbersOf(histogram);
  const total = sumOf(numbers, ([, count]) => count);
  if (total <= sizeOf(histogram) / 2) return null;
  let seen = 0;
  for (const [bucket, count] of numbers) {
    seen += count;
    if (seen >= level * total) return Number(middleOf(bucket).toPrecision(2));
  }
  return null;
}

/**
 * How many numbers lie in each interval between the ascending `edges`, including below the first and above the last.
 */
export function countsBetween(histogram: Histogram, edges: readonly number[]): number[] {
  const counts = [...edges, Infinity].map(() => 0);
  for (const [bucket, count] of numbersOf(histogram)) {
    const index = edges.filter((edge) => edge <= middleOf(bucket)).length;
    counts[index] = (counts[index] ?? 0) + count;
  }
  return counts;
}

/**
 * The most by which the cumulative share of `a` exceeds that of `b`. One bucket of slack is allowed, since equal values
 * may fall on either side of an edge.
 */
function largestExcess(a: Histogram, b: Histogram): number {
  const [sizeA, sizeB, others] = [sizeOf(a), sizeOf(b), numbersOf(b)];
  let [shareA, shareB, next, excess] = [0, 0, 0, 0];
  for (const [bucket, count] of numbersOf(a)) {
    shareA += count / sizeA;
    for (let other = others[next]; other && other[0] <= bucket + 1; other = others[++next]) shareB += other[1] / sizeB;
    excess = Math.max(excess, shareA - shareB);
  }
  return excess;
}

/** From 0 to 1, the share of values that moved: Kolmogorov-Smirnov for numbers, total variation for the rest. */
export function distance(a: Histogram, b: Histogram): number {
  const difference = addInto(addInto(new Map(), a, 1 / sizeOf(a)), b, -1 / sizeOf(b));
  const categories = [...difference].filter(([bucket]) => bucket >= FIRST_CATEGORY);
  const moved = [1, -1].map((sign) => sumOf(categories, ([, share]) => Math.max(0, sign * share)));
  return Math.min(1, Math.max(largestExcess(a, b), largestExcess(b, a), ...moved));
}

/** How much `distance` two samples of one distribution can show by chance, if the smaller has this many values. */
export function chanceDistance(histogram: Histogram, independentValues: number): number {
  const categories = [...histogram.keys()].filter((bucket) => bucket >= FIRST_CATEGORY).length;
  return (2 + Math.sqrt(categories) / 2) / Math.sqrt(independentValues);
}
