import { isDeepStrictEqual } from "node:util";
import { list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { isAttribute, type ServedFeature } from "../../lib/features/definition.ts";
import { stageLookup } from "../../lib/features/offline/lookup.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import { tableName } from "../../lib/features/online/tables.ts";
import { sumOf } from "../../lib/groups.ts";
import { columnsOf, loadsOf } from "../../lib/store/loads.ts";
import { epochOf, type ReadView } from "../../lib/store/read-view.ts";
import { HOUR } from "../../lib/time/duration.ts";
import type { Parity } from "../../schemas/types/api.ts";

interface Sample {
  key: string;
  position: number;
  moment: number;
  served: string;
}

const MAX_SAMPLES = 1000;
/**
 * An erasure removes the checkpoints, so samples from before it are slow to check. They are used only until there are
 * this many newer ones.
 */
const ENOUGH_SAMPLES = 500;
/** Online sums are floats, and offline ones exact. */
const TOLERANCE = 1e-9;

/** A condition on `feature_samples`: the events from which the value was computed have not been rewritten since. */
export const isCurrentSample = (view: ReadView): Sql => sql`greatest(position, unchanged_by) >= ${epochOf(view)}`;

const areNumbers = (pair: unknown[]): pair is [number, number] => pair.every((value) => typeof value === "number");

const agree = (pair: [unknown, unknown]): boolean =>
  areNumbers(pair)
    ? Math.abs(pair[0] - pair[1]) <= TOLERANCE * Math.max(1, ...pair.map(Math.abs))
    : isDeepStrictEqual(...pair);

function shiftOf(pairs: [number, number][]): number | null {
  const moves = new Map<number, number>();
  for (const pair of pairs.filter((each) => !agree(each))) {
    for (const [side, value] of pair.entries()) moves.set(value, (moves.get(value) ?? 0) + (side ? -1 : 1));
  }
  let [lead, widest] = [0, 0];
  for (const [, move] of [...moves].sort(([a], [b]) => a - b)) {
    lead += move;
    widest = Math.max(widest, Math.abs(lead));
  }
  return pairs.length ? widest / pairs.length : null;
}

/**
 * Keeps the samples whose batch never goes down as their moment goes up, since only those can share one lookup. Samples
 * from several processes can break that order.
 */
function inBatchOrder(samples: Sample[]): Sample[] {
  const chain: Sample[] = [];
  for (const sample of samples) {
    const last = chain.at(-1) ?? sample;
    if (sample.position === last.position || (sample.position > last.position && sample.moment > last.moment))
      chain.push(sample);
  }
  return chain;
}

/**
 * Computes served values again with the SQL that builds datasets, from exactly the events that the online store had
 * read. So a difference is a fault, and never an event that was on its way.
 */
export async function checkParity(reader: Reader, { source, delay }: ServedFeature, now: number): Promise<Parity> {
  const { db, view } = reader;
  const baseline = isAttribute(source) ? undefined : source.baseline;
  const switched = baseline ? sql`(SELECT max(batch) FROM ${loadsOf(view, columnsOf(baseline))})` : 0;
  const latest = await db.rows<Sample>(sql`
    SELECT key, position, known_before AS moment, json AS served FROM feature_samples
    WHERE online_table = ${tableName(source, delay)} AND at > ${now - HOUR}
      AND ${isCurrentSample(view)} AND position BETWEEN ${switched} AND ${view.position}
    ORDER BY moment DESC, position DESC LIMIT ${MAX_SAMPLES}`);
  const sinceErasure = latest.filter(({ position }) => position >= view.erasedAt);
  const samples = inBatchOrder((sinceErasure.length >= ENOUGH_SAMPLES ? sinceErasure : latest).reverse());
  let rows: (Sample & { offline_json: string })[] = [];
  if (samples[0]) {
    const wanted = await db.stage("samples", sql`SELECT '' AS key, toInt64(0) AS moment, '' AS served LIMIT 0`);
    await db.insert(wanted, samples.map(({ position, ...sample }) => JSON.stringify(sample)).join("\n"));
    // Hide each batch from the samples that were served without it, by delaying its `known_at` to the last such moment.
    const unread = [...new Map(samples.map(({ position, moment }) => [position, moment]))].reverse();
    const knownAt = sql`greatest(known_at, toInt64(multiIf(${list(unread.map(([position, moment]) => sql`batch > ${position}, ${moment}`))}, 0)))`;
    const lookup = await stageLookup({ ...reader, checkpointsUpTo: samples[0].position }, source, wanted, "parity", {
      knownAt,
    });
    rows = await db.rows(
      sql`SELECT key, served, offline_json FROM ${lookup(wanted, sql`key`, sql`moment`, "offline")} ORDER BY moment`,
    );
  }
  const compared = rows.map(({ key, served, offline_json }) => ({
    key,
    pair: [JSON.parse(served), JSON.parse(offline_json || "null")] as [unknown, unknown],
  }));
  const differing = compared.filter(({ pair }) => !agree(pair));
  const sizes = differing.flatMap(({ pair }) => (areNumbers(pair) ? Math.abs(pair[0] - pair[1]) : []));
  const last = differing.at(-1);
  return {
    checked: compared.length,
    differing: differing.length,
    mean_difference: sizes.length ? sumOf(sizes, Number) / sizes.length : null,
    largest_difference: sizes.length ? Math.max(...sizes) : null,
    shift: shiftOf(compared.map(({ pair }) => pair).filter(areNumbers)),
    example: last ? { key: last.key, served: last.pair[0], offline: last.pair[1] } : null,
  };
}
