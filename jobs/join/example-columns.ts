import { anyOf, identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Definition } from "../../lib/config/dataset.ts";
import { CONTEXT_FIELDS } from "../../lib/events/fields.ts";
import { typedValue } from "../../lib/events/where-sql.ts";
import type { ScalarType } from "../../schemas/types/config.ts";
import { featureColumns, type TypedFeature } from "./features.ts";
import { isAnyPositive, labelColumn } from "./labels.ts";

type Entry = [column: string, value: Sql];

const orNull = (text: Sql): Sql => sql`nullIf(${text}, '')`;
const ownOr = (own: Sql, predicted: Sql): Sql => orNull(sql`if(${own} != '', ${own}, ${predicted})`);

/** JSON objects laid over each other, as a map from name to JSON text. A later layer's member wins. */
const membersOf = (layers: Sql[]): Sql =>
  layers
    .map((layer) => sql`CAST(JSONExtractKeysAndValuesRaw(${layer}), 'Map(String, String)')`)
    .reduce((below, above) => sql`mapUpdate(${below}, ${above})`);

function objectText(members: Sql): Sql {
  const written = sql`arrayMap(
    member -> concat(toJSONString(member.1), ':', member.2),
    arraySort(CAST(${members}, 'Array(Tuple(String, String))')))`;
  return sql`nullIf(concat('{', arrayStringConcat(${written}, ','), '}'), '{}')`;
}

function merged(layers: Sql[]): Sql {
  const joined = layers.reduce((left, right) => sql`concat(${left}, ${right})`);
  const present = layers.map((layer) => sql`(${layer} != '')`).reduce((left, right) => sql`${left} + ${right}`);
  return sql`if(${present} <= 1, ${orNull(joined)}, ${objectText(membersOf(layers))})`;
}

/** The declared members as typed columns, and the rest as JSON. A value of another type stays with the rest. */
function splitObject(prefix: string, rest: string, declared: Record<string, ScalarType>, layers: Sql[]): Entry[] {
  const types = Object.entries(declared);
  if (types.length === 0) return [[rest, merged(layers)]];
  const members = membersOf(layers);
  const isTaken = anyOf(
    types.map(([name, type]) => sql`name = ${name} AND (json = 'null' OR ${typedValue(sql`json`, type)} IS NOT NULL)`),
  );
  return [
    ...types.map(([name, type]): Entry => [`${prefix}${name}`, typedValue(sql`${members}[${name}]`, type)]),
    [rest, objectText(sql`mapFilter((name, json) -> NOT ${isTaken}, ${members})`)],
  ];
}

/** What goes into each column of the examples table, from an impression with its labels, prediction and features. */
export function exampleColumns(definition: Definition, features: readonly TypedFeature[]): Entry[] {
  const perFeature = features.map((feature) => ({ name: feature.name, ...featureColumns(feature) }));
  const mistyped = perFeature.map(({ name, mistyped }) => sql`if(${mistyped}, ${name}, '')`);
  return [
    ["impression_id", sql`id`],
    ...["request_id", "user_id", "session_id", "item_id", ...CONTEXT_FIELDS].map(
      (name): Entry => [name, orNull(identifier(name))],
    ),
    ["position", sql`position`],
    ["shown_at", sql`fromUnixTimestamp64Milli(shown_at, 'UTC')`],
    ["experiments", merged([sql`scored_experiments`, sql`experiments`])],
    ["model_version", ownOr(sql`model_version`, sql`scored_model`)],
    ["score", sql`score`],
    ["propensity", sql`coalesce(propensity, scored_propensity)`],
    ["inputs_ref", ownOr(sql`inputs_ref`, sql`scored_inputs_ref`)],
    ["weight", sql`if(${isAnyPositive(definition)}, 1, ${1 / definition.keep_negatives})`],
    ...Object.keys(definition.labels).flatMap((name, index): Entry[] => [
      [name, labelColumn("positive", index)],
      [`${name}_value`, labelColumn("value", index)],
      [`${name}_delay_ms`, labelColumn("delay", index)],
    ]),
    ...perFeature.flatMap(({ name, value, age, stale }): Entry[] => [
      [name, value],
      [`${name}_age_ms`, age],
      [`${name}_stale`, stale],
    ]),
    ...splitObject("input_", "inputs", definition.inputs, [sql`shared_inputs`, sql`scored_inputs`, sql`inputs`]),
    ...splitObject("property_", "properties", definition.properties, [sql`properties`]),
    ["_mistyped", sql`arrayFilter(name -> name != '', CAST(${mistyped}, 'Array(String)'))`],
  ];
}
