import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { type AggregateSource, isAttribute, type Source } from "../../lib/features/definition.ts";
import { ERA_HALF_LIVES, REGISTER_BITS, type Span, spanOf } from "../../lib/features/span.ts";
import { MARKS } from "../../lib/store/loads.ts";
import { expiry, floorTo, growth, ONE } from "./contributions.ts";

// A timeline says what a key's value became at each time `at`, so that one ASOF join gives it for any number of
// moments: the cost follows events plus moments, and never their product. Its rows are in lanes, where one running
// value cannot serve all moments. They come from contributions with a `stretch`, a run of moments that was read apart.

export interface Timeline {
  /** Gives `stretch`, `key`, `lane`, `at`, the latest event's `dated` and `arrived`, and `state`. */
  query(rows: Sql, wanted: Sql): Sql;
  /** Without it there is one. */
  lane?(moment: Sql): Sql;
  /** The value as JSON text, while the latest event counts. */
  json(state: Sql, moment: Sql): Sql;
  /** The value when no event does. */
  empty: string;
}

const SO_FAR = sql`so_far AS (PARTITION BY stretch, key, lane ORDER BY at)`;
const LATEST = sql`max(latest) OVER so_far AS dated, argMax(latest_arrival, latest) OVER so_far AS arrived`;
const LATEST_OF_GROUP = sql`max(event_time) AS latest, argMax(received_at, event_time) AS latest_arrival`;

/** The versions that were the latest when they became known. The latest is also the last to expire. */
const latestValue: Timeline = {
  query(rows) {
    // As bytes, which compare far faster than a tuple.
    const order = sql`concat(reinterpretAsFixedString(byteSwap(toUInt128(event_time) * ${2 ** 50} + toUInt64(received_at))), id)`;
    return sql`
      SELECT stretch, key, toInt64(0) AS lane, known_at + 1 AS at, event_time AS dated, received_at AS arrived, json AS state,
        startsWith(id, ${MARKS.confirmed}) AS is_confirmed
      FROM ${rows}
      WINDOW so_far AS (
        PARTITION BY stretch, key ORDER BY known_at, event_time DESC, received_at DESC, id DESC ROWS UNBOUNDED PRECEDING)
      QUALIFY ${order} = max(${order}) OVER so_far AND known_at != lagInFrame(known_at) OVER so_far`;
  },
  json: (state) => state,
  empty: "",
};

function newestValues({ limit }: AggregateSource, span: Span): Timeline {
  return {
    // Through the function's state, since its result would reorder the state that the next row goes on with.
    query: (rows) => sql`
      SELECT stretch, key, lane, at, ${LATEST},
        finalizeAggregation(groupArraySortedState(${limit})((place, latest, json)) OVER so_far) AS state
      FROM (
        SELECT stretch, key, toInt64(0) AS lane, known_at + 1 AS at, event_time AS latest, received_at AS latest_arrival, json,
          row_number() OVER (PARTITION BY stretch, key ORDER BY event_time DESC, received_at DESC, id DESC) AS place
        FROM ${rows})
      WINDOW ${SO_FAR}`,
    json: (state, moment) => sql`concat('[', arrayStringConcat(
      arrayMap(entry -> entry.3, arrayFilter(entry -> ${expiry(span, sql`entry.2`)} > ${moment}, ${state})), ','), ']')`,
    empty: "[]",
  };
}

/**
 * A maximum cannot be taken back, so there is a lane for each period in which nothing expires. It begins with the best
 * of the earlier buckets that still count, which a join by blocks of one window's length finds.
 */
function extreme({ aggregate }: AggregateSource, span: Span): Timeline {
  const best = aggregate === "max" ? sql`max` : sql`min`;
  const lane = (moment: Sql): Sql => expiry(span, sql`(${moment} - ${span.length})`);
  const block = (time: Sql): Sql => sql`intDiv(${time}, ${span.length + (span.step ?? 1)})`;
  return {
    query: (rows, wanted) => sql`
      WITH known AS (
        SELECT *, ${lane(sql`(known_at + 1)`)} AS first_lane, ${expiry(span)} AS last_lane, toFloat64(json) AS number
        FROM ${rows} WHERE last_lane > known_at + 1)
      SELECT stretch, key, lane, at, ${LATEST}, ${best}(kept) OVER so_far AS state
      FROM (
        SELECT stretch, key, first_lane AS lane, known_at + 1 AS at, ${LATEST_OF_GROUP}, ${best}(number) AS kept
        FROM known GROUP BY ALL
        UNION ALL
        SELECT stretch, key, lane, toInt64(0), ${LATEST_OF_GROUP}, ${best}(number)
        FROM (SELECT DISTINCT stretch, key, ${lane(sql`moment`)} AS lane, ${block(sql`lane`)} AS block FROM ${wanted})
        JOIN (
          SELECT stretch, key, first_lane, last_lane, latest AS event_time, latest_arrival AS received_at, kept AS number,
            arrayJoin(arrayDistinct([${block(sql`first_lane`)}, ${block(sql`last_lane`)}])) AS block
          FROM (
            SELECT stretch, key, first_lane, last_lane, ${LATEST_OF_GROUP}, ${best}(number) AS kept
            FROM known WHERE first_lane < last_lane GROUP BY ALL))
        USING (stretch, key, block)
        WHERE first_lane < lane AND lane <= last_lane GROUP BY stretch, key, lane)
      WINDOW ${SO_FAR}`,
    lane,
    json: (state) => sql`toString(${state})`,
    empty: "",
  };
}

/** Adds each of `rows` at its `start` and takes it away when it expires. */
function running(span: Span, rows: Sql): Sql {
  const moves = [
    sql`(known_at + 1, 0)`,
    sql`(start, 1)`,
    ...(span.step || span.era ? [sql`(${expiry(span)}, -1)`] : []),
  ];
  return sql`
    SELECT stretch, key, lane, at, ${LATEST}, (sum(events) OVER so_far, toFloat64(sum(total) OVER so_far) / ${ONE}) AS state
    FROM (
      SELECT stretch, key, lane, move.1 AS at, ${LATEST_OF_GROUP}, sum(n * move.2) AS events, sum(amount * move.2) AS total
      FROM ${rows} ARRAY JOIN ${moves} AS move
      WHERE known_at + 1 < ${expiry(span)} GROUP BY ALL)
    WINDOW ${SO_FAR}`;
}

function summed({ aggregate }: AggregateSource, span: Span): Timeline {
  const { era } = span;
  const plain = (rows: Sql): Sql => sql`(SELECT *, toInt64(0) AS lane, known_at + 1 AS start FROM ${rows})`;
  // A lane is an era, and its amounts are as they would weigh at the start of the one before.
  const decayed = (rows: Sql, length: number): Sql => sql`(
    SELECT * REPLACE (if(later = 0, amount * toInt256(${2 ** ERA_HALF_LIVES}), amount) AS amount),
      toInt64(${floorTo(sql`event_time`, length)} + later * ${length}) AS lane, known_at + 1 AS start
    FROM ${rows} ARRAY JOIN [0, 1] AS later)`;
  return {
    query: (rows) => running(span, era ? decayed(rows, era) : plain(rows)),
    lane: era ? (moment) => sql`toInt64(${floorTo(moment, era)})` : undefined,
    json(state, moment) {
      const scale =
        aggregate === "avg" ? sql`${state}.1` : sql`${era ? 2 ** ERA_HALF_LIVES : 1} / ${growth(span, moment)}`;
      return sql`toString(${state}.2 / ${scale})`;
    },
    empty: aggregate === "avg" ? "" : "0",
  };
}

/** A member counts from when its earlier sightings expire, so that they never overlap. */
const withoutOverlap = (span: Span, members: Sql): Sql => sql`(
  SELECT * EXCEPT covered REPLACE (n * (covered < ${expiry(span)}) AS n, amount * (covered < ${expiry(span)}) AS amount),
    toInt64(0) AS lane, if(covered < ${expiry(span)}, greatest(known_at + 1, covered), known_at + 1) AS start
  FROM (
    SELECT *, max(${expiry(span)}) OVER (
      PARTITION BY stretch, key, member ORDER BY known_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered
    FROM ${members}))`;

const SIGHTING = sql`stretch, key, event_time, received_at, known_at`;

const distinct = (span: Span): Timeline => ({
  query: (rows) =>
    running(
      span,
      withoutOverlap(span, sql`(SELECT ${SIGHTING}, json AS member, 1 AS n, toInt256(0) AS amount FROM ${rows})`),
    ),
  json: (state) => sql`toString(${state}.1)`,
  empty: "0",
});

/**
 * HyperLogLog needs the sum of 2^-rank over its registers. That is 1 less 2^-r for each r up to the rank, so it is a sum
 * over the distinct pairs of a register and an r.
 */
function approximateDistinct(span: Span): Timeline {
  const registers = 2 ** REGISTER_BITS;
  const members = (rows: Sql): Sql => sql`(
    SELECT ${SIGHTING}, (splitByChar(':', json)[1], r) AS member, r = 1 AS n, toInt256(exp2(64 - r)) AS amount
    FROM ${rows} ARRAY JOIN range(1, toUInt8(splitByChar(':', json)[2]) + 1) AS r)`;
  return {
    query: (rows) => running(span, withoutOverlap(span, members(rows))),
    json(state) {
      const raw = sql`${(0.7213 / (1 + 1.079 / registers)) * registers ** 2} / (${registers} - ${state}.2)`;
      const linear = sql`${registers * Math.LN2} * log2(${registers} / (${registers} - ${state}.1))`;
      return sql`toString(round(if(${raw} <= ${2.5 * registers} AND ${state}.1 < ${registers}, ${linear}, ${raw})))`;
    },
    empty: "0",
  };
}

export function timelineOf(source: Source): Timeline {
  if (isAttribute(source)) return latestValue;
  const span = spanOf(source);
  switch (source.aggregate) {
    case "last":
      return latestValue;
    case "list":
      return newestValues(source, span);
    case "max":
    case "min":
      return extreme(source, span);
    case "distinct":
      return distinct(span);
    case "approximate_distinct":
      return approximateDistinct(span);
    default:
      return summed(source, span);
  }
}
