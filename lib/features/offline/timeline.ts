import { type Relation, relation, type Sql, sql } from "../../clickhouse/sql.ts";
import { IS_LOADED, LOAD_ID_PREFIXES } from "../../store/loads.ts";
import { type AggregateSource, isAttribute, type Source } from "../definition.ts";
import { ERA_HALF_LIVES, REGISTER_BITS, type Span, spanOf } from "../span.ts";
import { expiry, floorTo, growth, ONE } from "./contributions.ts";

// A timeline says what a key's value became at each time `at`, so that one ASOF join gives it for any number of
// moments: the cost follows events plus moments, and never their product. Its rows are in lanes, where one running
// value cannot serve all moments. They come from contributions with a `stretch`, a run of moments that was read apart.

export interface Timeline {
  /** Gives `stretch`, `key`, `lane`, `at`, the latest event's `dated` and `arrived`, and `state`. */
  query(rows: Relation, wanted: Relation): Sql;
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

/** The versions that were the latest of their lane when they became known. The latest is also the last to expire. */
const latestValue = (lane: Sql): Timeline => ({
  query(rows) {
    // As bytes, which compare far faster than a tuple.
    const order = sql`concat(reinterpretAsFixedString(byteSwap(toUInt128(event_time) * ${2 ** 50} + toUInt64(received_at))), id)`;
    return sql`
      SELECT stretch, key, toInt64(${lane}) AS lane, known_at + 1 AS at, event_time AS dated, received_at AS arrived,
        json AS state, startsWith(id, ${LOAD_ID_PREFIXES.confirmed}) AS is_confirmed
      FROM ${rows}
      WINDOW so_far AS (
        PARTITION BY stretch, key, lane ORDER BY known_at, event_time DESC, received_at DESC, id DESC ROWS UNBOUNDED PRECEDING)
      QUALIFY ${order} = max(${order}) OVER so_far AND known_at != lagInFrame(known_at) OVER so_far`;
  },
  json: (state) => state,
  empty: "",
});

export const [POSTED_LANE, LOADED_LANE] = [0, 1];

/** For an attribute that loads confirm: what they wrote has a lane beside what was posted. */
export const postedAndLoaded: Timeline = latestValue(sql`if(${IS_LOADED}, ${LOADED_LANE}, ${POSTED_LANE})`);

/** Three values that ascend from the newest event. The inverted id needs an end, or one would sort before its extensions. */
const NEWEST_FIRST = sql`-event_time, -received_at, bitNot(concat(id, char(0)))`;

/** A row holds a whole list, so there is one for each wanted moment at which it has changed, and not for each event. */
function newestValues({ aggregate, limit }: AggregateSource, span: Span): Timeline {
  const isList = aggregate === "list";
  return {
    // Through the function's state, since its result would reorder the state that the next row goes on with.
    query: (rows, wanted) => sql`
      SELECT stretch, key, lane, at, ${LATEST},
        finalizeAggregation(groupArraySortedArrayState(${limit})(newest) OVER so_far) AS state
      FROM (
        SELECT stretch, key, toInt64(0) AS lane, toInt64(moment) AS at, ${LATEST_OF_GROUP},
          groupArraySorted(${limit})((${NEWEST_FIRST}, json)) AS newest
        FROM (SELECT stretch, key, known_at, event_time, received_at, id, json FROM ${rows})
        ASOF JOIN (SELECT DISTINCT stretch AS wanted_stretch, key AS wanted_key, toInt64(moment) AS moment FROM ${wanted})
        ON stretch = wanted_stretch AND key = wanted_key AND known_at < moment
        GROUP BY stretch, key, moment)
      WINDOW ${SO_FAR}`,
    json(state, moment) {
      const values = sql`arrayMap(entry -> entry.4, arrayFilter(entry -> ${expiry(span, sql`(-entry.1)`)} > ${moment}, ${state}))`;
      return isList ? sql`concat('[', arrayStringConcat(${values}, ','), ']')` : sql`${values}[1]`;
    },
    empty: isList ? "[]" : "",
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
function running(span: Span, rows: Relation): Sql {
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
  const plain = (rows: Relation): Relation =>
    relation`SELECT *, toInt64(0) AS lane, known_at + 1 AS start FROM ${rows}`;
  // A lane is an era, and its amounts are as they would weigh at the start of the one before.
  const decayed = (rows: Relation, length: number): Relation => relation`
    SELECT * REPLACE (if(later = 0, amount * toInt256(${2 ** ERA_HALF_LIVES}), amount) AS amount),
      toInt64(${floorTo(sql`event_time`, length)} + later * ${length}) AS lane, known_at + 1 AS start
    FROM ${rows} ARRAY JOIN [0, 1] AS later`;
  return {
    query: (rows) => running(span, era ? decayed(rows, era) : plain(rows)),
    lane: era ? (moment) => sql`toInt64(${floorTo(moment, era)})` : undefined,
    json(state, moment) {
      // Retractions can leave an average with no events.
      if (aggregate === "avg") return sql`if(${state}.1 = 0, '', toString(${state}.2 / ${state}.1))`;
      return sql`toString(${state}.2 / ${era ? 2 ** ERA_HALF_LIVES : 1} / ${growth(span, moment)})`;
    },
    empty: aggregate === "avg" ? "" : "0",
  };
}

/** A member counts from when its earlier sightings expire, so that they never overlap. */
const withoutOverlap = (span: Span, members: Relation): Relation => relation`
  SELECT * EXCEPT covered REPLACE (n * (covered < ${expiry(span)}) AS n, amount * (covered < ${expiry(span)}) AS amount),
    toInt64(0) AS lane, if(covered < ${expiry(span)}, greatest(known_at + 1, covered), known_at + 1) AS start
  FROM (
    SELECT *, max(${expiry(span)}) OVER (
      PARTITION BY stretch, key, member ORDER BY known_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS covered
    FROM ${members})`;

const SIGHTING = sql`stretch, key, event_time, received_at, known_at`;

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
 * HyperLogLog needs the sum of 2^-rank over its registers. That is 1 less 2^-r for each r up to the rank, so it is a sum
 * over the distinct pairs of a register and an r.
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
