import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Definition } from "../../lib/config/dataset.ts";
import { hasType, typedValue, type ValueType } from "../../lib/events/where-sql.ts";
import type { Feature } from "../../lib/features/definition.ts";
import { valueColumn } from "../../lib/features/offline/values.ts";
import { ownValue } from "../../lib/json/canonical.ts";
import { parseDuration } from "../../lib/time/duration.ts";

export interface TypedFeature extends Feature {
  name: string;
  type: ValueType;
}

export const typedFeatures = ({ features }: Definition, types: Record<string, ValueType>): TypedFeature[] =>
  Object.entries(features).map(([name, feature]) => ({
    ...feature,
    name,
    type: (ownValue(types, name) as ValueType) ?? "number",
  }));

export interface FeatureColumns {
  value: Sql;
  age: Sql;
  stale: Sql;
  mistyped: Sql;
}

function ageOf(feature: Feature, type: ValueType): Sql {
  const dated = valueColumn(feature, "dated");
  return sql`if(${dated} > 0 AND ${hasType(valueColumn(feature, "json"), type)}, moment - ${dated}, NULL)`;
}

/** A delay is there on purpose, so it does not count against the target. */
const isStale = (feature: Feature, type: ValueType): Sql =>
  feature.stale_after === null
    ? sql`false`
    : sql`ifNull(${ageOf(feature, type)} > ${parseDuration(feature.stale_after) + parseDuration(feature.delay)}, false)`;

function afterFallback(feature: Feature, type: ValueType): Sql {
  const { fallback, stale_after } = feature;
  if (fallback === "keep" || stale_after === null) return valueColumn(feature, "json");
  const replacement =
    fallback === "drop"
      ? ""
      : "constant" in fallback
        ? JSON.stringify(fallback.constant)
        : afterFallback(fallback.substitute, type);
  return sql`if(${isStale(feature, type)}, ${replacement}, ${valueColumn(feature, "json")})`;
}

/**
 * A feature's columns in an example, from the result of `withValues`. A value that was never known, was cleared or has
 * another type is missing.
 */
export function featureColumns(feature: TypedFeature): FeatureColumns {
  const [json, { type }] = [valueColumn(feature, "json"), feature];
  return {
    value: typedValue(afterFallback(feature, type), type),
    age: ageOf(feature, type),
    stale: isStale(feature, type),
    mistyped: sql`(${json} NOT IN ('', 'null') AND NOT ${hasType(json, type)})`,
  };
}
