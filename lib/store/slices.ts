import { type Relation, relation, type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { inHours } from "./read-view.ts";

/** How many events a job holds in memory at a time. */
export const SLICE_ROWS = 500_000;
/**
 * A slice costs dozens of statements however few events it has, so sparse hours share one. This limit only keeps the
 * list of a slice's hours, which a statement may repeat several times, within the maximum size of a query.
 */
const MAX_HOURS = 50_000;

export interface HourCount {
  hour: number;
  rows: number;
}

/**
 * Whole hours that are processed together. An hour with too many events is a slice by itself, and is split by a hash
 * into `shards` parts, which have nothing to do with a cluster's shards.
 */
export interface Slice {
  hours: number[];
  rows: number;
  shards: number;
}

export const countByHour = (db: Db, events: Relation): Promise<HourCount[]> =>
  db.rows(sql`SELECT hour, count() AS rows FROM ${events} GROUP BY hour ORDER BY hour`);

export function planSlices(counts: readonly HourCount[], size: number): Slice[] {
  const slices: Slice[] = [];
  for (const { hour, rows } of counts) {
    const last = slices.at(-1);
    if (last && last.rows + rows <= size && last.hours.length < MAX_HOURS) {
      last.hours.push(hour);
      last.rows += rows;
    } else {
      slices.push({ hours: [hour], rows, shards: Math.max(1, Math.ceil(rows / size)) });
    }
  }
  return slices;
}

/** Conditions that split rows by a key, so that rows with the same key stay together. */
export const shardsBy = (key: Sql, shards: number): Sql[] =>
  Array.from({ length: shards }, (_, shard) =>
    shards === 1 ? sql`true` : sql`cityHash64(${key}) % ${shards} = ${shard}`,
  );

/** Splits a relation of events into several, each of about `size` rows at most. */
export async function inPieces(db: Db, events: Relation, size: number): Promise<Relation[]> {
  return planSlices(await countByHour(db, events), size).flatMap(({ hours, shards }) =>
    shardsBy(sql`id`, shards).map((shard) => relation`SELECT * FROM ${events} WHERE ${inHours(hours)} AND ${shard}`),
  );
}
