import { type Relation, relation, type Sql, sql } from "../../clickhouse/sql.ts";
import { IS_LOADED, LOAD_ID_PREFIXES } from "../../store/loads.ts";
import { type AggregateSource, isAttribute, type Source } from "../definition.ts";
import { HALF_LIVES_PER_EPOCH, REGISTER_BITS, type Span, spanOf } from "../span.ts";
import { decayScale, expiry, FIXED_POINT_SCALE, floorTo } from "./contributions.ts";

// A timeline says what a key's value became at each time `at`, so that one ASOF join gives the value for any number of
// moments. The cost follows events plus moments, and never their product.
//
// Where one running value cannot serve all moments, a key has several `series`, and each moment reads one of them: a
// series for each window bucket of a maximum, for each decay epoch of a sum, or for an attribute's posted and loaded
// values. `time_range` keeps apart the ranges of moments that lookup.ts reads separately.

export interface Timeline {
  /**
   * Gives `time_range`, `key`, `series`, `at`, `state`, and the latest event's time and arrival as `dated` and
   * `arrived`.
   */
  query(rows: Relation, wanted: Relation): Sql;
  /** The series that a moment reads. Undefined if there is only one. */
  series?(moment: Sql): Sql;
  /** The value as JSON text, for a moment at which the latest event still counts. */
  json(state: Sql, moment: Sql): Sql;
  /** The value as JSON text when no event counts. */
  empty: string;
}

const SO_FAR = sql`so_far AS (PARTITION BY time_range, key, series ORDER BY at)`;
const LATEST = sql`max(latest) OVER so_far AS dated, argMax(latest_arrival, latest) OVER so_far AS arrived`;
const LATEST_OF_GROUP = sql`max(event_time) AS latest, argMax(received_at, event_time) AS latest_arrival`;

/** An attribute's timeline: the versions that were the newest of their series when they became known. */
const latestValue = (series: Sql): Timeline => ({
  query(rows) {
    // The order of versions as one string of bytes, which compares far faster than a tuple.
    const order = sql`concat(reinterpretAsFixedString(byteSwap(toUInt128(event_time) * ${2 ** 50} + toUInt64(received_at))), id)`;
    return sql`
      SELECT time_range, key, toInt64(${series}) AS series, known_at + 1 AS at, event_time AS dated, received_at AS arrived,
        json AS state, startsWith(id, ${LOAD_ID_PREFIXES.confirmed}) AS is_confirmed
      FROM ${rows}
      WINDOW so_far AS (
        PARTITION BY time_range, key, series ORDER BY known_at, event_time DESC, received_at DESC, id DESC ROWS UNBOUNDED PRECEDING)
      QUALIFY ${order} = max(${order}) OVER so_far AND known_at != lagInFrame(known_at) OVER so_far`;
  },
  json: (state) => state,
  empty: "",
});

export const [POSTED_SERIES, LOADED_SERIES] = [0, 1];

/**
 * For an attribute that loads confirm: loaded and posted values are separate series, and `withConfirmedValue` chooses.
 */
export const postedAndLoaded: Timeline = latestValue(sql`if(${IS_LOADED}, ${LOADED_SERIES}, ${POSTED_SERIES})`);

/**
 * A sort key that puts the newest event first. The id gets a terminator before its bits are inverted, or an id would
 * sort before the longer ids that begin with it.
 */
const NEWEST_FIRST = sql`-event_time, -received_at, bitNot(concat(id, char(0)))`;

/**
 * For `last` and `list`. A row holds a whole list, so there is a row for each wanted moment at which the list has
 * changed, and not for each event.
 */
function newestValues({ aggregate, limit }: AggregateSource, span: Span): Timeline {
  const isList = aggregate === "list";
  return {
    // Use the -State form: finalizing the plain function in a window would reorder the state that the next row uses.
    query: (rows, wanted) => sql`
      SELECT time_range, key, series, at, ${LATEST},
        finalizeAggregation(groupArraySortedArrayState(${limit})(newest) OVER so_far) AS state
      FROM (
        SELECT time_range, key, toInt64(0) AS series, toInt64(moment) AS at, ${LATEST_OF_GROUP},
          groupArraySorted(${limit})((${NEWEST_FIRST}, json)) AS newest
        FROM (SELECT time_range, key, known_at, event_time, received_at, id, json FROM ${rows})
        ASOF JOIN (SELECT DISTINCT time_range AS wanted_range, key AS wanted_key, toInt64(moment) AS moment FROM ${wanted})
        ON time_range = wanted_range AND key = wanted_key AND known_at < moment
        GROUP BY time_range, key, moment)
      WINDOW ${SO_FAR}`,
    json(state, moment) {
      const values = sql`arrayMap(entry -> entry.4, arrayFilter(entry -> ${expiry(span, sql`(-entry.1)`)} > ${moment}, ${state}))`;
      return isList ? sql`concat('[', arrayStringConcat(${values}, ','), ']')` : sql`${values}[1]`;
    },
    empty: isList ? "[]" : "",
  };
}

/**
 * For `max` and `min`, which cannot subtract an event that expires. Each window bucket, during which nothing expires,
 * is therefore a series of its own. It starts from the best of the earlier buckets that still count, which are found by
 * a join on blocks of one window's length.
 */
function extreme({ aggregate }: AggregateSource, span: Span): Timeline {
  const best = aggregate === "max" ? sql`max` : sql`min`;
  const series = (moment: Sql): Sql => expiry(span, sql`(${moment} - ${span.length})`);
  const block = (time: Sql): Sql => sql`intDiv(${time}, ${span.length + (span.step ?? 1)})`;
  return {
    query: (rows, wanted) => sql`
      WITH known AS (
        SELECT *, ${series(sql`(known_at + 1)`)} AS first_bucket, ${expiry(span)} AS last_bucket, toFloat64(json) AS number
        FROM ${rows} WHERE last_bucket > known_at + 1)
      SELECT time_range, key, series, at, ${LATEST}, ${best}(kept) OVER so_far AS state
      FROM (
        SELECT time_range, key, first_bucket AS series, known_at + 1 AS at, ${LATEST_OF_GROUP}, ${best}(number) AS kept
        FROM known GROUP BY ALL
        UNION ALL
        SELECT time_range, key, series, toInt64(0), ${LATEST_OF_GROUP}, ${best}(number)
        FROM (SELECT DISTINCT time_range, key, ${series(sql`moment`)} AS series, ${block(sql`series`)} AS block FROM ${wanted})
        JOIN (
          SELECT time_range, key, first_bucket, last_bucket, latest AS event_time, latest_arrival AS received_at, kept AS number,
            arrayJoin(arrayDistinct([${block(sql`first_bucket`)}, ${block(sql`last_bucket`)}])) AS block
          FROM (
            SELECT time_range, key, first_bucket, last_bucket, ${LATEST_OF_GROUP}, ${best}(number) AS kept
            FROM known WHERE first_bucket < last_bucket GROUP BY ALL))
        USING (time_range, key, block)
        WHERE first_bucket < series AND series <= last_bucket GROUP BY time_range, key, series)
      WINDOW ${SO_FAR}`,
    series,
    json: (state) => sql`toString(${state})`,
    empty: "",
  };
}

/** A running total that adds each of `rows` at its `start`, and subtracts it when it expires. */
function running(span: Span, rows: Relation): Sql {
  const moves = [
    sql`(known_at + 1, 0)`,
    sql`(start, 1)`,
    ...(span.step || span.decayEpoch ? [sql`(${expiry(span)}, -1)`] : []),
  ];
  return sql`
    SELECT time_range, key, series, at, ${LATEST}, (sum(events) OVER so_far, toFloat64(sum(total) OVER so_far) / ${FIXED_POINT_SCALE}) AS state
    FROM (
      SELECT time_range, key, series, move.1 AS at, ${LATEST_OF_GROUP}, sum(n * move.2) AS events, sum(amount * move.2) AS total
      FROM ${rows} ARRAY JOIN ${moves} AS move
      WHERE known_at + 1 < ${expiry(span)} GROUP BY ALL)
    WINDOW ${SO_FAR}`;
}

function summed({ aggregate }: AggregateSource, span: Span): Timeline {
  const { decayEpoch } = span;
  const plain = (rows: Relation): Relation =>
    relation`SELECT *, toInt64(0) AS series, known_at + 1 AS start FROM ${rows}`;
  // Each decay epoch is a series, with amounts as they would weigh at the start of the epoch before it.
  const decayed = (rows: Relation, length: number): Relation => relation`
    SELECT * REPLACE (if(later = 0, amount * toInt256(${2 ** HALF_LIVES_PER_EPOCH}), amount) AS amount),
      toInt64(${floorTo(sql`event_time`, length)} + later * ${length}) AS series, known_at + 1 AS start
    FROM ${rows} ARRAY JOIN [0, 1] AS later`;
  return {
    query: (rows) => running(span, decayEpoch ? decayed(rows, decayEpoch) : plain(rows)),
    series: decayEpoch ? (moment) => sql`toInt64(${floorTo(moment, decayEpoch)})` : undefined,
    json(state, moment) {
      // Retractions can leave an average with no events.
      if (aggregate === "avg") return sql`if(${state}.1 = 0, '', toString(${state}.2 / ${state}.1))`;
      return sql`toString(${state}.2 / ${decayEpoch ? 2 ** HALF_LIVES_PER_EPOCH : 1} / ${decayScale(span, moment)})`;
    },
    empty: aggregate === "avg" ? "" : "0",
  };
}

/** Starts each sighting of a member only when its earlier sightings expire, so that a member never counts twice. */
const withoutOverlap = (span: Span, members: Relation): Relation => relation`
  SELECT * EXCEPT covered REPLACE (n * (covered < ${expiry(span)}) AS n, amount * (covered < ${expiry(span)}) AS amount),
    toInt64(0) AS series, if(covered < ${expiry(span)}, greatest(known_at + 1, covered), known_at + 1) AS start
  FROM (
    SELECT *, max(${expiry(span)}) OVER (
      PARTITION BY time_range, key, member ORDER BY known_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered
    FROM ${members})`;

const SIGHTING = sql`time_range, key, event_time, received_at, known_at`;

const distinct = (span: Span): Timeline => ({
  query: (rows) =>
    running(
      span,
      withoutOverlap(span, relation`SELECT ${SIGHTING}, json AS member, 1 AS n, toInt256(0) AS amount FROM ${rows}`),
    ),
  json: (state) => sql`toString(${state}.1)`,
  empty: "0",
});

/**
 * HyperLogLog needs the sum of 2^-rank over its registers. 2^-rank is 1 minus the sum of 2^-r for r from 1 to the rank,
 * so the estimate can be computed as a distinct count over the pairs of a register and an r.
 */
function approximateDistinct(span: Span): Timeline {
  const registers = 2 ** REGISTER_BITS;
  const members = (rows: Relation): Relation => relation`
    SELECT ${SIGHTING}, (splitByChar(':', json)[1], r) AS member, r = 1 AS n, toInt256(exp2(64 - r)) AS amount
    FROM ${rows} ARRAY JOIN range(1, toUInt8(splitByChar(':', json)[2]) + 1) AS r`;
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
  if (isAttribute(source)) return latestValue(sql`0`);
  const span = spanOf(source);
  switch (source.aggregate) {
    case "last":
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
