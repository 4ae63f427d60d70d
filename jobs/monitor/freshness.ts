import { list, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { isAttribute, type ServedFeature } from "../../lib/features/definition.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import {
  keyColumns,
  keyOf,
  lookUpValues,
  momentAndKeys,
  predictedKeys,
  valueColumn,
  withPredictedKeys,
} from "../../lib/features/offline/values.ts";
import { stagePredictions } from "../../lib/predictions/match.ts";
import { betweenHours, eventsOf } from "../../lib/store/read-view.ts";
import { MINUTE, parseDuration } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import type { Freshness, Reads } from "../../schemas/types/api.ts";

const SAMPLE_ROWS = 50_000;
const READ_MINUTES = 15;

export const coverageWindow = ({ entry }: ServedFeature): string => entry.freshness.coverage?.window ?? "1d";

/** Stages a sample of the active entities, which are those in an impression within the window. */
export async function stageActive(
  { db, view }: Reader,
  features: ServedFeature[],
  window: string,
  now: number,
): Promise<Relation> {
  const since = now - parseDuration(window);
  const impressions = eventsOf(view, "impression", betweenHours(hourOf(since), hourOf(now)));
  const isActive = sql`event_time >= ${since} AND consent`;
  const { rows } = await db.one<{ rows: number }>(sql`SELECT count() AS rows FROM ${impressions} WHERE ${isActive}`);
  let sample = relation`
    SELECT *, event_time AS shown_at, ${list([sql`toInt64(${now}) AS moment`, ...keyColumns(features)])}
    FROM ${impressions} WHERE ${isActive} AND intHash32(event_time) % ${Math.max(1, Math.ceil(rows / SAMPLE_ROWS))} = 0`;
  if (predictedKeys(features).length > 0) {
    const predictions = await stagePredictions(db, view, sample);
    sample = withPredictedKeys(
      features,
      relation`SELECT * FROM ${sample} LEFT JOIN ${predictions} ON id = predicted_id`,
    );
  }
  return db.stage("active", sql`SELECT DISTINCT ${momentAndKeys(features)} FROM ${sample}`);
}

async function measure(
  reader: Reader,
  feature: ServedFeature,
  active: Relation,
): Promise<Omit<Freshness, "sampled_from">> {
  const [dated, arrived, json] = (["dated", "arrived", "json"] as const).map((part) => valueColumn(feature, part)) as [
    Sql,
    Sql,
    Sql,
  ];
  const percentiles = (ms: Sql): Sql =>
    sql`CAST(tuple(${list([0.5, 0.95, 0.99].map((level) => sql`quantileExactOrNullIf(${level})(${ms}, is_known)`))}),
      'Tuple(p50 Nullable(Int64), p95 Nullable(Int64), p99 Nullable(Int64))')`;
  const limit =
    feature.stale_after === null ? undefined : parseDuration(feature.stale_after) + parseDuration(feature.delay);
  return reader.db.one(sql`
    SELECT count() AS entities, countIf(NOT is_known) AS never_known, ${percentiles(sql`age`)} AS age_ms,
      ${percentiles(sql`lag`)} AS lag_ms, ${limit === undefined ? null : sql`avgOrNullIf(age <= ${limit}, is_known)`} AS coverage
    FROM (
      SELECT DISTINCT ${keyOf(feature)} AS entity, moment - ${dated} AS age, ${arrived} - ${dated} AS lag,
        ${dated} > 0 AND ${json} != 'null' AS is_known
      FROM ${await lookUpValues(reader, [{ ...feature, fallback: "keep" }], active)} WHERE entity != '')`);
}

export async function measureFreshness(
  reader: Reader,
  feature: ServedFeature,
  active: Relation,
  now: number,
): Promise<Freshness> {
  const { source } = feature;
  const shown = await measure(reader, feature, active);
  if (shown.entities > 0 || !isAttribute(source)) return { sampled_from: "impressions", ...shown };
  // No impression had this key, so sample the entities that have the attribute. Their keys pose as impressions'
  // `item_id`, whatever the feature is usually looked up by.
  const byOwnKey: ServedFeature = { ...feature, key: ["item_id"], fallback: "keep" };
  const withAttribute = await reader.db.stage(
    "with_attribute",
    sql`
      SELECT DISTINCT toInt64(${now}) AS moment, ${list(keyColumns([byOwnKey]))}
      FROM (
        SELECT key AS item_id FROM ${eventsOf(reader.view, "attribute")}
        WHERE entity = ${source.entity} AND JSONHas(values, ${source.attribute}))
      ORDER BY cityHash64(*) LIMIT ${SAMPLE_ROWS}`,
  );
  return { sampled_from: "feed", ...(await measure(reader, byOwnKey, withAttribute)) };
}

export const countReads = ({ db }: Reader, { name }: ServedFeature, now: number): Promise<Reads> =>
  db.one(sql`
    SELECT sum(reads) AS reads, sum(stale) / nullIf(sum(reads), 0) AS stale_share, sum(fallbacks) / nullIf(sum(reads), 0) AS fallback_rate
    FROM feature_counts WHERE feature = ${name} AND minute > ${Math.floor(now / MINUTE) - READ_MINUTES}`);
