import { allOf, identifier, list, type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import { type AttributeSource, isAttribute, type Source } from "../../lib/features/definition.ts";
import { spanOf } from "../../lib/features/span.ts";
import { lookingUpAtMost } from "../../lib/store/hashes.ts";
import { columnsOf, loadsOf } from "../../lib/store/loads.ts";
import { expiry } from "./contributions.ts";
import { type History, historyOf } from "./history.ts";
import type { Reader } from "./reader.ts";
import { timelineOf } from "./timeline.ts";

/**
 * Adds to `rows` the value that was known just before their `moment`: `<name>_json`, empty without one, and the time and
 * arrival of its latest event as `<name>_dated` and `<name>_arrived`, 0 without one.
 */
export type Lookup = (rows: Sql, key: Sql, moment: Sql, name: string) => Sql;

/** More keys are spread over most of a baseline, and its index would only cost time. */
const MOST_KEY_LOOKUPS = 5000;
const TIMELINE_COLUMNS = ["stretch", "key", "lane", "at", "dated", "arrived", "state"];

const roundedDown = (moment: Sql, times: number[]): Sql =>
  sql`roundDown(toInt64(${moment}), CAST(${[0, ...times]}, 'Array(Int64)'))`;

const own = (column: string): Sql => identifier(`timeline_${column}`);

async function stageConfirmations(
  { db, snapshot }: Reader,
  source: AttributeSource,
  stage: string,
): Promise<Sql | undefined> {
  const loads = sql`
    SELECT toInt64(0) AS load_lane, known_at + 1 AS load_at, as_of AS load_as_of FROM ${loadsOf(snapshot, columnsOf(source))}`;
  return (await db.rows(sql`${loads} LIMIT 1`)).length ? db.stage(`${stage}_loads`, loads) : undefined;
}

/** A value that a load wrote is as old as the latest load, which would have written it again if it had changed. */
function confirmed(joined: Sql, loads: Sql, moment: Sql): Sql {
  const holds = sql`${own("is_confirmed")} AND load_at > 0`;
  return sql`(
    SELECT * EXCEPT (load_lane, load_at, load_as_of) REPLACE (
      if(${holds}, load_as_of, ${own("dated")}) AS ${own("dated")}, if(${holds}, load_at - 1, ${own("arrived")}) AS ${own("arrived")})
    FROM (SELECT * FROM ${joined}) ASOF LEFT JOIN ${loads} ON ${own("lane")} = load_lane AND ${moment} >= load_at)`;
}

interface Overrides {
  /** Over the columns of a contribution. It may put off when that counts as known. */
  knownAt?: Sql;
  history?: History;
}

/** Prepares the values for `wanted`, a table of `key` and `moment`, under a name of `stage`. */
export async function stageLookup(
  reader: Reader,
  source: Source,
  wanted: Sql,
  stage: string,
  { knownAt = sql`known_at`, history: given }: Overrides = {},
): Promise<Lookup> {
  const { db } = reader;
  const [history, timeline] = [given ?? (await historyOf(reader, source)), timelineOf(source)];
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
  const confirmations = isAttribute(source) ? await stageConfirmations(reader, source, stage) : undefined;
  const columns = [...TIMELINE_COLUMNS, ...(confirmations ? ["is_confirmed"] : [])];
  const renamed = columns.map((column) => sql`${identifier(column)} AS ${own(column)}`);
  const staged = await db.stage(
    stage,
    sql`SELECT ${list(renamed)} FROM (${query}) ${lookingUpAtMost(MOST_KEY_LOOKUPS)}`,
  );

  return (rows, key, moment, name) => {
    const counts = sql`${own("dated")} > 0 AND ${expiry(spanOf(source), own("dated"))} > ${moment}`;
    // A join on the key alone is half as costly.
    const same = [
      sql`${key} = ${own("key")}`,
      ...(stretches.length > 1 ? [sql`${stretchOf(moment)} = ${own("stretch")}`] : []),
      ...(timeline.lane ? [sql`${timeline.lane(moment)} = ${own("lane")}`] : []),
    ];
    const joined = sql`
      ${rows} ASOF LEFT JOIN ${staged}
      ON ${allOf(same)} AND ${moment} >= ${own("at")}`;
    return sql`(
      SELECT * EXCEPT (${list(columns.map(own))}),
        multiIf(${counts}, ${timeline.json(own("state"), moment)}, ${key} = '', '', ${timeline.empty}) AS ${identifier(`${name}_json`)},
        if(${counts}, ${own("dated")}, 0) AS ${identifier(`${name}_dated`)},
        if(${counts}, ${own("arrived")}, 0) AS ${identifier(`${name}_arrived`)}
      FROM ${confirmations ? confirmed(joined, confirmations, moment) : joined})`;
  };
}
