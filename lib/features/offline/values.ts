import { identifier, list, type Relation, relation, type Sql, sql } from "../../clickhouse/sql.ts";
import { isJoinedField, overJoinedField } from "../../predictions/joined-fields.ts";
import { parseDuration } from "../../time/duration.ts";
import { type Feature, fieldOf, idOf, isAttribute, type KeyPart, withSubstitutes } from "../definition.ts";
import { groupingName, groupOf, joinKey, keyText } from "./contributions.ts";
import type { History } from "./history.ts";
import { stageLookup } from "./lookup.ts";
import type { Lookup, Reader } from "./reader.ts";

const fieldColumn = (part: KeyPart): Sql => identifier(`key_${idOf([fieldOf(part)])}`);
export const valueName = ({ source, key, delay }: Feature): string => `value_${idOf({ source, key, delay })}`;

const distinctBy = <Item>(items: Item[], nameOf: (item: Item) => string): Item[] => [
  ...new Map(items.map((item) => [nameOf(item), item])).values(),
];

const keyPartsOf = (features: readonly Feature[]): KeyPart[] =>
  features.flatMap(withSubstitutes).flatMap(({ key }) => key);

/** The key columns that `withValues` needs, as expressions on an impression. */
export const keyColumns = (features: readonly Feature[]): Sql[] =>
  distinctBy(keyPartsOf(features), fieldOf).map(
    (part) => sql`${keyText("impression", fieldOf(part))} AS ${fieldColumn(part)}`,
  );

/** The column names `moment` and those of `keyColumns`, as a list. */
export const momentAndKeys = (features: readonly Feature[]): Sql =>
  list([sql`moment`, ...distinctBy(keyPartsOf(features), fieldOf).map(fieldColumn)]);

/** The fields of the features' keys that a prediction can fill in. */
export const predictedKeys = (features: readonly Feature[]): string[] =>
  [...new Set(keyPartsOf(features).map(fieldOf))].filter(isJoinedField);

/** Fills in key columns from predictions. `rows` are impressions with their key columns and staged predictions. */
export function withPredictedKeys(features: readonly Feature[], rows: Relation): Relation {
  const filled = predictedKeys(features).map(
    (field) => sql`${overJoinedField(field, keyText("impression", field))} AS ${fieldColumn(field)}`,
  );
  return filled.length ? relation`SELECT * REPLACE (${list(filled)}) FROM ${rows}` : rows;
}

/** A feature's key, as an expression on the result of `withValues`. */
export const keyOf = ({ key }: Feature): Sql =>
  joinKey(
    key.map((part) => (isAttribute(part) ? groupOf(identifier(`${groupingName(part)}_json`)) : fieldColumn(part))),
  );

export const valueColumn = (feature: Feature, part: "json" | "dated" | "arrived"): Sql =>
  identifier(`${valueName(feature)}_${part}`);

/**
 * Adds to `rows`, which have `moment` and the key columns, the value of each feature and substitute as it was known at
 * that moment. `histories`, by `valueName`, replace those features' own histories.
 */
export async function lookUpValues(
  reader: Reader,
  features: readonly Feature[],
  rows: Relation,
  histories?: Map<string, History>,
): Promise<Relation> {
  if (features.length === 0) return rows;
  const parts = keyPartsOf(features);
  let joined = rows;
  let moments = await reader.db.stage("moments", sql`SELECT ${momentAndKeys(features)} FROM ${rows}`);

  const prepare = (source: Feature["source"], key: Sql, moment: Sql, name: string): Promise<Lookup> =>
    stageLookup(
      reader,
      source,
      relation`SELECT ${key} AS key, ${moment} AS moment FROM ${moments} WHERE key != ''`,
      name,
      { history: histories?.get(name) },
    );

  for (const attribute of distinctBy(parts.filter(isAttribute), idOf)) {
    const [key, name] = [fieldColumn(attribute), groupingName(attribute)];
    const lookup = await prepare(attribute, key, sql`moment`, name);
    joined = lookup(joined, key, sql`moment`, name);
    moments = await reader.db.stage(`moments_${name}`, sql`SELECT * FROM ${lookup(moments, key, sql`moment`, name)}`);
  }
  for (const feature of distinctBy(features.flatMap(withSubstitutes), valueName)) {
    const [key, moment, name] = [keyOf(feature), sql`(moment - ${parseDuration(feature.delay)})`, valueName(feature)];
    joined = (await prepare(feature.source, key, moment, name))(joined, key, moment, name);
  }
  return joined;
}

/** `lookUpValues` for examples, whose keys may come from their predictions' columns. */
export const withValues: typeof lookUpValues = (reader, features, examples, histories) =>
  lookUpValues(reader, features, withPredictedKeys(features, examples), histories);
