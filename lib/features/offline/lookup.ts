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
import { lookingUpAtMost } from "../../store/hashes.ts";
import { isAttribute, type Source } from "../definition.ts";
import { spanOf } from "../span.ts";
import { stageConfirmations, withConfirmedValue } from "./confirmations.ts";
import { expiry, holdsFreeText } from "./contributions.ts";
import { type History, historyOf } from "./history.ts";
import type { Lookup, Reader } from "./reader.ts";
import { LOADED_LANE, POSTED_LANE, postedAndLoaded, timelineOf } from "./timeline.ts";

/** More keys are spread over most of a baseline, and its index would only cost time. */
const MAX_KEY_LOOKUPS = 5000;
/** A further setting, for wide rows. */
const IN_SMALL_STEPS = sql`, max_block_size = 4096`;
const TIMELINE_COLUMNS = ["stretch", "key", "lane", "at", "dated", "arrived", "state"];

const roundedDown = (moment: Sql, times: number[]): Sql =>
  sql`roundDown(toInt64(${moment}), CAST(${[0, ...times]}, 'Array(Int64)'))`;

const own = (column: string): Sql => identifier(`timeline_${column}`);

interface Overrides {
  /** Over the columns of a contribution. It may put off when that counts as known. */
  knownAt?: Sql;
  history?: History;
}

/** Prepares the values for `wanted`, a table of `key` and `moment`, in tables with the label `stage`. */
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
  // Each stretch between two cuts is read apart, so that one wrong clock does not bring in all history.
  const stretches = await db.rows<{ first: number; last: number }>(sql`
    SELECT min(moment) AS first, max(moment) AS last FROM ${wanted}
    GROUP BY ${roundedDown(sql`moment`, history.cuts())} ORDER BY first`);
  const stretchOf = (moment: Sql): Sql =>
    roundedDown(
      moment,
      stretches.map(({ first }) => first),
    );

  const isWide = !isAttribute(source) && holdsFreeText(source);
  const onDisk = isWide ? sql`MergeTree ORDER BY tuple()` : undefined;
  async function contributionsIn({ first, last }: { first: number; last: number }): Promise<Sql> {
    const keys = sql`key IN (SELECT key FROM ${wanted} WHERE moment BETWEEN ${first} AND ${last})`;
    return sql`
      SELECT toInt64(${first}) AS stretch, * REPLACE (${knownAt} AS known_at)
      FROM ${await history.between(first, last, keys)}`;
  }
  async function readContributions(): Promise<Relation> {
    const ranges = stretches.length ? stretches : [{ first: 0, last: 0 }];
    // An aggregate stages tables for each stretch, so its rows are copied out and those tables dropped as it goes.
    const gathered = !isAttribute(source) && (await stageEach(db, "contributions", ranges, contributionsIn, onDisk));
    if (gathered) return gathered;
    const parts: Sql[] = [];
    for (const range of ranges) parts.push(await contributionsIn(range));
    return subquery(unionAll(parts));
  }
  const columns = [...TIMELINE_COLUMNS, ...(confirmations ? ["is_confirmed"] : [])];
  const renamed = columns.map((column) => sql`${identifier(column)} AS ${own(column)}`);
  const staged = await stagePrepared(db, stage, async () => {
    const query = timeline.query(
      await readContributions(),
      relation`SELECT *, ${stretchOf(sql`moment`)} AS stretch FROM ${wanted}`,
    );
    return sql`SELECT ${list(renamed)}
    FROM (${query}) ${lookingUpAtMost(MAX_KEY_LOOKUPS)}${isWide ? IN_SMALL_STEPS : sql``}`;
  });

  const hasPosted =
    confirmations &&
    (await db.rows(sql`SELECT 1 FROM ${staged} WHERE ${own("lane")} = ${POSTED_LANE} LIMIT 1`)).length > 0;

  function lookUp(rows: Relation, key: Sql, moment: Sql, name: string, lane = timeline.lane?.(moment)): Relation {
    const counts = sql`${own("dated")} > 0 AND ${expiry(spanOf(source), own("dated"))} > ${moment}`;
    // A join on the key alone is half as costly.
    const same = [
      sql`${key} = ${own("key")}`,
      ...(stretches.length > 1 ? [sql`${stretchOf(moment)} = ${own("stretch")}`] : []),
      ...(lane ? [sql`${lane} = ${own("lane")}`] : []),
    ];
    const added = {
      json: sql`multiIf(${counts}, ${timeline.json(own("state"), moment)}, ${key} = '', '', ${timeline.empty})`,
      dated: sql`if(${counts}, ${own("dated")}, 0)`,
      arrived: sql`if(${counts}, ${own("arrived")}, 0)`,
      ...(confirmations && { is_confirmed: own("is_confirmed") }),
    };
    return relation`
      SELECT * EXCEPT (${list(columns.map(own))}),
        ${list(Object.entries(added).map(([part, value]) => sql`${value} AS ${identifier(`${name}_${part}`)}`))}
      FROM ${rows} ASOF LEFT JOIN ${staged} ON ${allOf(same)} AND ${moment} >= ${own("at")}`;
  }

  if (!confirmations) return lookUp;
  return (rows, key, moment, name) => {
    // A join needs a column on each side, and not a constant.
    const inLane = (lane: number): Sql | undefined => (hasPosted ? sql`toInt64(${moment} * 0 + ${lane})` : undefined);
    const loaded = lookUp(rows, key, moment, "loaded", inLane(LOADED_LANE));
    const both = hasPosted ? lookUp(loaded, key, moment, "posted", inLane(POSTED_LANE)) : undefined;
    return withConfirmedValue(both ?? loaded, both !== undefined, confirmations, moment, name);
  };
}
