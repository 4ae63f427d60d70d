import {
  allOf,
  identifier,
  list,
  type Relation,
  relation,
  type Sql,
  sql,
  subquery,
  unionAll,
} from "../../clickhouse/sql.ts";
import { stageEach, stagePrepared } from "../../clickhouse/staging.ts";
import { lookingUpAtMost } from "../../store/lookups.ts";
import { isAttribute, type Source } from "../definition.ts";
import { spanOf } from "../span.ts";
import { stageConfirmations, withConfirmedValue } from "./confirmations.ts";
import { expiry, holdsFreeText } from "./contributions.ts";
import { type History, historyOf } from "./history.ts";
import type { Lookup, Reader } from "./reader.ts";
import { LOADED_SERIES, POSTED_SERIES, postedAndLoaded, timelineOf } from "./timeline.ts";

/** With more keys than this, a read touches most of a checkpoint anyway, and using its index would only cost time. */
const MAX_KEY_LOOKUPS = 5000;
/** Appended to a SETTINGS clause for wide rows, so that a block fits in memory. */
const SMALL_BLOCKS = sql`, max_block_size = 4096`;
const TIMELINE_COLUMNS = ["time_range", "key", "series", "at", "dated", "arrived", "state"];

const roundedDown = (moment: Sql, times: number[]): Sql =>
  sql`roundDown(toInt64(${moment}), CAST(${[0, ...times]}, 'Array(Int64)'))`;

const timelineColumn = (column: string): Sql => identifier(`timeline_${column}`);

interface Overrides {
  /** Replaces each contribution's `known_at`. The parity check uses it to hide batches that were not yet served. */
  knownAt?: Sql;
  history?: History;
}

/**
 * Builds a source's timeline for `wanted`, a table of `key` and `moment`, and returns the join that reads values from
 * it. `stage` labels its temporary tables.
 */
export async function stageLookup(
  reader: Reader,
  source: Source,
  wanted: Relation,
  stage: string,
  { knownAt = sql`known_at`, history: given }: Overrides = {},
): Promise<Lookup> {
  const { db } = reader;
  const history = given ?? (await historyOf(reader, source));
  const confirmations = isAttribute(source) ? await stageConfirmations(reader, source, stage, knownAt) : undefined;
  const timeline = confirmations ? postedAndLoaded : timelineOf(source);
  // Split the moments at the history's cuts and read each range by itself. Otherwise one impression with a wrong clock
  // would have all the history in between read.
  const timeRanges = await db.rows<{ first: number; last: number }>(sql`
    SELECT min(moment) AS first, max(moment) AS last FROM ${wanted}
    GROUP BY ${roundedDown(sql`moment`, history.cuts())} ORDER BY first`);
  const timeRangeOf = (moment: Sql): Sql =>
    roundedDown(
      moment,
      timeRanges.map(({ first }) => first),
    );

  const isWide = !isAttribute(source) && holdsFreeText(source);
  const onDisk = isWide ? sql`MergeTree ORDER BY tuple()` : undefined;
  async function contributionsIn({ first, last }: { first: number; last: number }): Promise<Sql> {
    const keys = sql`key IN (SELECT key FROM ${wanted} WHERE moment BETWEEN ${first} AND ${last})`;
    return sql`
      SELECT toInt64(${first}) AS time_range, * REPLACE (${knownAt} AS known_at)
      FROM ${await history.between(first, last, keys)}`;
  }
  async function readContributions(): Promise<Relation> {
    const ranges = timeRanges.length ? timeRanges : [{ first: 0, last: 0 }];
    // An aggregate stages tables for each range, so its rows are copied out and those tables dropped as it goes.
    const gathered = !isAttribute(source) && (await stageEach(db, "contributions", ranges, contributionsIn, onDisk));
    if (gathered) return gathered;
    const parts: Sql[] = [];
    for (const range of ranges) parts.push(await contributionsIn(range));
    return subquery(unionAll(parts));
  }
  const columns = [...TIMELINE_COLUMNS, ...(confirmations ? ["is_confirmed"] : [])];
  const renamed = columns.map((column) => sql`${identifier(column)} AS ${timelineColumn(column)}`);
  const staged = await stagePrepared(db, stage, async () => {
    const query = timeline.query(
      await readContributions(),
      relation`SELECT *, ${timeRangeOf(sql`moment`)} AS time_range FROM ${wanted}`,
    );
    return sql`SELECT ${list(renamed)}
    FROM (${query}) ${lookingUpAtMost(MAX_KEY_LOOKUPS)}${isWide ? SMALL_BLOCKS : sql``}`;
  });

  const hasPosted =
    confirmations &&
    (await db.rows(sql`SELECT 1 FROM ${staged} WHERE ${timelineColumn("series")} = ${POSTED_SERIES} LIMIT 1`)).length >
      0;

  function lookUp(rows: Relation, key: Sql, moment: Sql, name: string, series = timeline.series?.(moment)): Relation {
    const counts = sql`${timelineColumn("dated")} > 0 AND ${expiry(spanOf(source), timelineColumn("dated"))} > ${moment}`;
    // Join on the range and the series only where there are several: a join on the key alone costs half as much.
    const same = [
      sql`${key} = ${timelineColumn("key")}`,
      ...(timeRanges.length > 1 ? [sql`${timeRangeOf(moment)} = ${timelineColumn("time_range")}`] : []),
      ...(series ? [sql`${series} = ${timelineColumn("series")}`] : []),
    ];
    const added = {
      json: sql`multiIf(${counts}, ${timeline.json(timelineColumn("state"), moment)}, ${key} = '', '', ${timeline.empty})`,
      dated: sql`if(${counts}, ${timelineColumn("dated")}, 0)`,
      arrived: sql`if(${counts}, ${timelineColumn("arrived")}, 0)`,
      ...(confirmations && { is_confirmed: timelineColumn("is_confirmed") }),
    };
    return relation`
      SELECT * EXCEPT (${list(columns.map(timelineColumn))}),
        ${list(Object.entries(added).map(([part, value]) => sql`${value} AS ${identifier(`${name}_${part}`)}`))}
      FROM ${rows} ASOF LEFT JOIN ${staged} ON ${allOf(same)} AND ${moment} >= ${timelineColumn("at")}`;
  }

  if (!confirmations) return lookUp;
  return (rows, key, moment, name) => {
    // A join condition needs a column on each side, so the constant is made to depend on `moment`.
    const inSeries = (series: number): Sql | undefined =>
      hasPosted ? sql`toInt64(${moment} * 0 + ${series})` : undefined;
    const loaded = lookUp(rows, key, moment, "loaded", inSeries(LOADED_SERIES));
    const both = hasPosted ? lookUp(loaded, key, moment, "posted", inSeries(POSTED_SERIES)) : undefined;
    return withConfirmedValue(both ?? loaded, both !== undefined, confirmations, moment, name);
  };
}
