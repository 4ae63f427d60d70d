import { identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Feature } from "../../lib/config/dataset.ts";
import { fieldText, typedValue, type ValueType } from "../../lib/events/where-sql.ts";
import { parseDuration } from "../../lib/time/duration.ts";
import { type History, openHistory } from "./baselines.ts";
import type { Join } from "./context.ts";

export interface JoinedFeature extends Feature {
  name: string;
  type: ValueType;
  history: History;
}

export async function openFeatures(join: Join, types: Record<string, ValueType>): Promise<JoinedFeature[]> {
  const typeOf = new Map(Object.entries(types));
  const features: JoinedFeature[] = [];
  for (const [name, feature] of Object.entries(join.definition.features)) {
    features.push({ ...feature, name, type: typeOf.get(name) ?? "number", history: await openHistory(join, feature) });
  }
  return features;
}

const column = (part: "key" | "known_key" | "known_at" | "dated" | "json", index: number): Sql =>
  identifier(`feature_${part}_${index}`);

/** Over the columns of an impression. */
export const featureKeys = (features: readonly Feature[]): Sql[] =>
  features.map(({ key }, index) => sql`${fieldText("impression", key)} AS ${column("key", index)}`);

/**
 * The versions that were the latest when they became known, one for each key and time. An event is never later than
 * its arrival, so a version that was known before a moment is also dated before it.
 */
function timeline(versions: Sql, index: number): Sql {
  const order = sql`(toInt128(event_time) * ${2 ** 50} + received_at)`;
  return sql`(
    SELECT key AS ${column("known_key", index)}, known_at AS ${column("known_at", index)},
      event_time AS ${column("dated", index)}, json AS ${column("json", index)}
    FROM ${versions}
    WINDOW so_far AS (
      PARTITION BY key ORDER BY known_at, event_time DESC, received_at DESC, id DESC ROWS UNBOUNDED PRECEDING)
    QUALIFY ${order} = max(${order}) OVER so_far AND known_at != lagInFrame(known_at) OVER so_far)`;
}

/** Adds to examples, which have `moment` and the features' keys, the version of each that was known just before. */
export async function withFeatures({ db }: Join, features: readonly JoinedFeature[], examples: Sql): Promise<Sql> {
  if (features.length === 0) return examples;
  const keys = features.map((_, index) => column("key", index));
  const moments = await db.stage("moments", sql`SELECT moment, ${list(keys)} FROM ${examples}`);
  let joined = examples;
  for (const [index, { history }] of features.entries()) {
    const key = column("key", index);
    const versions = await history.versionsFor(sql`(SELECT ${key} AS key, moment FROM ${moments} WHERE ${key} != '')`);
    const known = await db.stage(`feature_${index}`, timeline(versions, index));
    joined = sql`(
      SELECT * FROM ${joined}
      ASOF LEFT JOIN ${known} ON ${key} = ${column("known_key", index)} AND moment > ${column("known_at", index)})`;
  }
  return joined;
}

export interface FeatureColumns {
  value: Sql;
  age: Sql;
  stale: Sql;
  mistyped: Sql;
}

/** Over the result of `withFeatures`. A value that was never known, was cleared or has another type is missing. */
export function featureColumns({ type, stale_after, fallback }: JoinedFeature, index: number): FeatureColumns {
  const json = column("json", index);
  const value = typedValue(json, type);
  const isKnown = type === "list" ? sql`startsWith(${json}, '[')` : sql`(${value} IS NOT NULL)`;
  const age = sql`moment - ${column("dated", index)}`;
  const stale = stale_after === null ? sql`false` : sql`(${isKnown} AND ${age} > ${parseDuration(stale_after)})`;
  const replacement = typeof fallback === "object" ? JSON.stringify(fallback.constant) : "null";
  return {
    value: fallback === "keep" ? value : typedValue(sql`if(${stale}, ${replacement}, ${json})`, type),
    age: sql`if(${isKnown}, ${age}, NULL)`,
    stale,
    mistyped: sql`(${json} NOT IN ('', 'null') AND NOT ${isKnown})`,
  };
}
