import { identifier, list, type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import { isAttribute, type Source } from "../../lib/features/definition.ts";
import { spanOf } from "../../lib/features/span.ts";
import { expiry } from "./contributions.ts";
import { historyOf } from "./history.ts";
import type { Reader } from "./reader.ts";
import { timelineOf } from "./timeline.ts";

/**
 * Adds to `rows` the value that was known just before their `moment`: `<name>_json`, empty without one, and the time and
 * arrival of its latest event as `<name>_dated` and `<name>_arrived`, 0 without one.
 */
export type Lookup = (rows: Sql, key: Sql, moment: Sql, name: string) => Sql;

const TIMELINE_COLUMNS = ["stretch", "key", "lane", "at", "dated", "arrived", "state"];

const roundedDown = (moment: Sql, times: number[]): Sql =>
  sql`roundDown(toInt64(${moment}), CAST(${[0, ...times]}, 'Array(Int64)'))`;

/**
 * Prepares the values for `wanted`, a table of `key` and `moment`, under a name of `stage`. `knownAt`, over the columns
 * of a contribution, may put off when it counts as known.
 */
export async function stageLookup(
  reader: Reader,
  source: Source,
  wanted: Sql,
  stage: string,
  knownAt: Sql = sql`known_at`,
): Promise<Lookup> {
  const { db } = reader;
  const [history, timeline] = [await historyOf(reader, source), timelineOf(source)];
  // Each stretch between two cuts is read apart, so that one wrong clock does not bring in all history.
  const stretches = await db.rows<{ first: number; last: number }>(sql`
    SELECT min(moment) AS first, max(moment) AS last FROM ${wanted}
    GROUP BY ${roundedDown(sql`moment`, history.cuts())} ORDER BY first`);
  const stretchOf = (moment: Sql): Sql =>
    roundedDown(
      moment,
      stretches.map(({ first }) => first),
    );

  const parts: Sql[] = [];
  for (const { first, last } of stretches.length ? stretches : [{ first: 0, last: 0 }]) {
    const keys = sql`key IN (SELECT key FROM ${wanted} WHERE moment BETWEEN ${first} AND ${last})`;
    const part = sql`
      SELECT toInt64(${first}) AS stretch, * REPLACE (${knownAt} AS known_at) FROM ${await history.between(first, last, keys)}`;
    if (isAttribute(source)) parts.push(part);
    else if (parts.length === 0) parts.push(sql`SELECT * FROM ${await db.stage("contributions", part)}`);
    else await db.run(sql`INSERT INTO stage_contributions ${part}`);
  }
  const query = timeline.query(
    sql`(${unionAll(parts)})`,
    sql`(SELECT *, ${stretchOf(sql`moment`)} AS stretch FROM ${wanted})`,
  );
  const own = (column: string): Sql => identifier(`timeline_${column}`);
  const renamed = TIMELINE_COLUMNS.map((column) => sql`${identifier(column)} AS ${own(column)}`);
  const staged = await db.stage(stage, sql`SELECT ${list(renamed)} FROM (${query})`);

  return (rows, key, moment, name) => {
    const counts = sql`${own("dated")} > 0 AND ${expiry(spanOf(source), own("dated"))} > ${moment}`;
    return sql`(
      SELECT * EXCEPT (${list(TIMELINE_COLUMNS.map(own))}),
        multiIf(${counts}, ${timeline.json(own("state"), moment)}, ${key} = '', '', ${timeline.empty}) AS ${identifier(`${name}_json`)},
        if(${counts}, ${own("dated")}, 0) AS ${identifier(`${name}_dated`)},
        if(${counts}, ${own("arrived")}, 0) AS ${identifier(`${name}_arrived`)}
      FROM ${rows} ASOF LEFT JOIN ${staged}
      ON ${key} = ${own("key")} AND ${stretchOf(moment)} = ${own("stretch")} AND ${timeline.lane(moment)} = ${own("lane")}
        AND ${moment} >= ${own("at")})`;
  };
}
