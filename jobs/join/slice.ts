import { v4 as uuid } from "uuid";
import { identifier, list, type Relation, relation, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import { stagePrepared } from "../../lib/clickhouse/staging.ts";
import type { Column } from "../../lib/config/columns.ts";
import { RUN_PREFIX } from "../../lib/datasets/examples.ts";
import type { Counts } from "../../lib/datasets/manifest.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { groupBy, sumOf } from "../../lib/groups.ts";
import { eventsOf, inHours } from "../../lib/store/read-view.ts";
import { type Slice, shardsBy } from "../../lib/store/slices.ts";
import { conditionsReadPredictions, prepareConditions } from "./conditions.ts";
import type { JoinContext } from "./context.ts";
import { featuresHaveExpired, isKeptNegative, leftOutBecause, maturesAt } from "./eligibility.ts";
import { exampleColumns } from "./example-columns.ts";
import type { TypedFeature } from "./features.ts";
import {
  addCounts,
  addStats,
  type BuiltHours,
  EMPTY_STATS,
  type HourStats,
  stageRuns,
  statsColumns,
} from "./hour-stats.ts";
import { labelColumn, pairUp } from "./labels.ts";
import { touchesOf } from "./last-touch.ts";
import type { LookAhead } from "./look-ahead.ts";
import { stageCandidates, withInputs, withLabels } from "./stages.ts";

/** Where a build writes its examples, and what all slices on one node share. */
export interface Target {
  table: string;
  columns: Column[];
  features: TypedFeature[];
  lookAhead: LookAhead;
  touches?: Relation;
  previous?: Revision & { hours: BuiltHours };
}

export interface SliceResult {
  /** Tags the rows. They stay invisible unless a published revision names it. */
  run: string;
  stats: Map<number, HourStats>;
  labelsChanged: Counts;
}

/** Some of the counts of one hour. `unwritten` impressions were labelled and then left out, by consent or by sampling. */
type PartialStats = Partial<HourStats> & { hour: number; unwritten?: number };

async function countEligibility(
  { db, definition, cutoffs }: JoinContext,
  impressions: Relation,
): Promise<PartialStats[]> {
  const groups = await db.rows<{ hour: number; reason: string; count: number; openEnded: number; matures: number }>(sql`
    SELECT hour, ${leftOutBecause(definition, cutoffs)} AS reason, count() AS count, countIf(open_ended) AS openEnded,
      min(${maturesAt(definition)}) AS matures
    FROM ${impressions} GROUP BY hour, reason`);
  return groups.map(({ hour, reason, count, openEnded, matures }) => ({
    hour,
    openEnded,
    ...(reason ? { leftOut: { [reason]: count } } : { labelled: count }),
    ...(reason === "immature" && { nextMaturesAt: matures }),
  }));
}

/**
 * A condition on `impressions`: the revision before labelled it negative and then dropped it by sampling. It has no row
 * there, but if it is positive now, it counts as a changed label.
 */
async function wasDroppedNegative(join: JoinContext, impressions: Relation, previous?: Revision): Promise<Sql> {
  const { db, view, definition, cutoffs } = join;
  if (!previous || definition.keep_negatives === 1) return sql`false`;
  const { as_of, position, exclude } = previous.manifest;
  const asOf = Date.parse(as_of);
  const earlier: JoinContext = {
    ...join,
    view: { ...view, position: Math.min(position, view.position), asOf },
    cutoffs: { ...cutoffs, asOf, exclude, logs: previous.logs ?? cutoffs.logs },
  };
  const reason = leftOutBecause(definition, earlier.cutoffs);
  const wasDropped = sql`(batch <= ${position} AND ${reason} = '' AND NOT ${isKeptNegative(definition)})`;
  if (!conditionsReadPredictions(earlier)) return wasDropped;
  // The conditions are judged with the predictions that had arrived by then.
  const dropped = await stagePrepared(db, "dropped", async () => {
    const { rows } = await prepareConditions(earlier, impressions);
    return sql`SELECT id FROM ${rows} WHERE ${wasDropped}`;
  });
  return sql`id IN (SELECT id FROM ${dropped})`;
}

async function countChangedLabels(
  join: JoinContext,
  previous: NonNullable<Target["previous"]>,
  hours: number[],
  labelled: Relation,
): Promise<Counts> {
  const wasBuilt = await stageRuns(join.db, previous.hours, hours);
  const names = Object.keys(join.definition.labels);
  const before = names.map((name, index) => sql`${identifier(name)} AS ${identifier(`was_${index}`)}`);
  const differs = names.map(
    (_, index) => sql`countIf(${labelColumn("positive", index)} != ${identifier(`was_${index}`)})`,
  );
  const { changed } = await join.db.one<{ changed: number[] }>(sql`
    SELECT ${differs} AS changed
    FROM ${labelled}
    LEFT JOIN (
      SELECT impression_id AS _earlier_id, ${list(before)} FROM ${tableNamed(previous.table)}
      WHERE ${wasBuilt})
    ON id = _earlier_id
    WHERE NOT consent_refused AND (_earlier_id != '' OR was_dropped)`);
  return Object.fromEntries(names.map((name, index) => [name, changed[index] ?? 0]));
}

async function writeExamples(join: JoinContext, target: Target, run: string, examples: Relation): Promise<void> {
  const columns = exampleColumns(join.definition, target.features);
  await join.db.run(sql`
    INSERT INTO ${tableNamed(target.table)} (_stored_on, _hour, _run, ${list(columns.map(([name]) => identifier(name)))})
    SELECT ${join.today}, hour, ${run}, ${list(columns.map(([, value]) => value))}
    FROM ${examples} WHERE NOT ${featuresHaveExpired(join)}`);
}

/** Read back from the table, so that the manifest describes what was stored. */
function countExamples({ db }: JoinContext, target: Target, run: string, hours: number[]): Promise<PartialStats[]> {
  return db.rows(sql`
    SELECT _hour AS hour, ${statsColumns(target.columns)}
    FROM ${tableNamed(target.table)} WHERE ${inHours(hours, sql`_hour`)} AND _run = ${run}
    GROUP BY _hour`);
}

/** Writes the examples of some hours. Nothing in it depends on how the hours were cut into slices. */
export async function buildSlice(join: JoinContext, target: Target, { hours, shards }: Slice): Promise<SliceResult> {
  const { db, view, definition } = join;
  const run = RUN_PREFIX + uuid();
  const parts: PartialStats[] = [];
  let labelsChanged: Counts = {};

  for (const shard of shardsBy(sql`id`, shards)) {
    await db.withScope(async () => {
      const impressions = relation`SELECT * FROM ${eventsOf(view, "impression", inHours(hours))} WHERE ${shard}`;
      const wasDropped = await wasDroppedNegative(join, impressions, target.previous);
      const { rows, predictions } = await prepareConditions(join, impressions);
      const eligibility = await countEligibility(join, rows);
      parts.push(...eligibility);
      if (!eligibility.some((part) => part.labelled)) return;

      const eligible = relation`SELECT * FROM ${rows} WHERE ${leftOutBecause(definition, join.cutoffs)} = ''`;
      const candidates = await stageCandidates(join, eligible, wasDropped);
      const pairs = await pairUp(join, candidates, target.touches && touchesOf(target.touches, hours, candidates));
      const labelled = await withLabels(join, candidates, pairs);
      parts.push(
        ...(await db.rows<PartialStats>(sql`
        SELECT hour, map(reason, count()) AS leftOut, count() AS unwritten FROM ${labelled} WHERE reason != '' GROUP BY hour, reason`)),
      );
      if (target.previous) {
        labelsChanged = addCounts(labelsChanged, await countChangedLabels(join, target.previous, hours, labelled));
      }
      const kept = relation`SELECT * FROM ${labelled} WHERE reason = ''`;
      const histories = await target.lookAhead(hours);
      await writeExamples(join, target, run, await withInputs(join, kept, candidates, { histories, predictions }));
    });
  }

  const stats = new Map(hours.map((hour) => [hour, EMPTY_STATS]));
  for (const part of [...parts, ...(await countExamples(join, target, run, hours))]) {
    stats.set(part.hour, addStats(stats.get(part.hour) ?? EMPTY_STATS, part));
  }
  // Any other labelled impression that was not written needs expired events for its features. See `featuresHaveExpired`.
  for (const [hour, own] of groupBy(parts, (part) => part.hour)) {
    const ofHour = stats.get(hour) ?? EMPTY_STATS;
    const expired = ofHour.labelled - ofHour.rows - sumOf(own, ({ unwritten = 0 }) => unwritten);
    if (expired && view.expiry) stats.set(hour, addStats(ofHour, { leftOut: { expired } }));
  }
  return { run, stats, labelsChanged };
}
