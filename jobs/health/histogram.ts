import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { sumOf } from "../../lib/groups.ts";

// Buckets are stored. Changing one changes the format.

/** Bucket to count. Numbers come first, in order, four buckets to each doubling. */
export type Histogram = Map<number, number>;

/** As the store gives it. */
export type StoredHistogram = [buckets: number[], counts: number[]];

const STEPS = 4;
const ONE = 500;
const FIRST_CATEGORY = 1000;
const CATEGORIES = 32;
/** For what is only known to be there: ids, lists and objects. */
export const PRESENT = 2000;

export const numberBucket = (number: Sql): Sql =>
  sql`toInt16(sign(${number}) * (${ONE} + round(clamp(${STEPS} * log2(abs(${number}) + 1e-300), -200, 200))))`;

export const categoryBucket = (text: Sql): Sql => sql`toInt16(${FIRST_CATEGORY} + cityHash64(${text}) % ${CATEGORIES})`;

const middleOf = (bucket: number): number => Math.sign(bucket) * 2 ** ((Math.abs(bucket) - ONE) / STEPS);

export const toHistogram = ([buckets, counts]: StoredHistogram): Histogram =>
  new Map(buckets.map((bucket, index) => [bucket, counts[index] ?? 0]));

export const sizeOf = (histogram: Histogram): number => sumOf([...histogram.values()], (count) => count);

export function addInto(target: Histogram, other: Histogram, weight = 1): Histogram {
  for (const [bucket, count] of other) target.set(bucket, (target.get(bucket) ?? 0) + count * weight);
  return target;
}

const numbersOf = (histogram: Histogram): [number, number][] =>
  [...histogram].filter(([bucket, count]) => bucket < FIRST_CATEGORY && count > 0).sort(([a], [b]) => a - b);

/** To two digits, since a bucket is right to about 9%. Null unless most values are numbers. */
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

/** How many numbers lie below each of the ascending `edges` and not below the one before, and how many are left. */
export function countsBetween(histogram: Histogram, edges: readonly number[]): number[] {
  const counts = [...edges, Infinity].map(() => 0);
  for (const [bucket, count] of numbersOf(histogram)) {
    const index = edges.filter((edge) => edge <= middleOf(bucket)).length;
    counts[index] = (counts[index] ?? 0) + count;
  }
  return counts;
}

/** The largest share of `a` that lies below where `b` has it. One bucket is forgiven: values may sit on an edge. */
function leadOf(a: Histogram, b: Histogram): number {
  const [sizeA, sizeB, others] = [sizeOf(a), sizeOf(b), numbersOf(b)];
  let [shareA, shareB, next, lead] = [0, 0, 0, 0];
  for (const [bucket, count] of numbersOf(a)) {
    shareA += count / sizeA;
    for (let other = others[next]; other && other[0] <= bucket + 1; other = others[++next]) shareB += other[1] / sizeB;
    lead = Math.max(lead, shareA - shareB);
  }
  return lead;
}

/** From 0 to 1, the share of values that moved: Kolmogorov-Smirnov for numbers, total variation for the rest. */
export function distance(a: Histogram, b: Histogram): number {
  const difference = addInto(addInto(new Map(), a, 1 / sizeOf(a)), b, -1 / sizeOf(b));
  const categories = [...difference].filter(([bucket]) => bucket >= FIRST_CATEGORY);
  const moved = [1, -1].map((sign) => sumOf(categories, ([, share]) => Math.max(0, sign * share)));
  return Math.min(1, Math.max(leadOf(a, b), leadOf(b, a), ...moved));
}

/** How much `distance` two samples of one distribution can show by chance, if the smaller has this many values. */
export function chanceDistance(histogram: Histogram, independentValues: number): number {
  const categories = [...histogram.keys()].filter((bucket) => bucket >= FIRST_CATEGORY).length;
  return (2 + Math.sqrt(categories) / 2) / Math.sqrt(independentValues);
}
