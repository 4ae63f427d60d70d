import { anyOf, identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Definition } from "../../lib/config/dataset.ts";
import { EXAMPLE_FIELDS, type ExampleField } from "../../lib/events/example-fields.ts";
import { typedValue } from "../../lib/events/where-sql.ts";
import { ownValue } from "../../lib/json/canonical.ts";
import { INPUT_LAYERS, JOINED_FIELDS, membersOf, merged, objectText } from "../../lib/predictions/joined-fields.ts";
import type { ScalarType } from "../../schemas/types/config.ts";
import { featureColumns, type TypedFeature } from "./features.ts";
import { isAnyPositive, labelColumn } from "./labels.ts";

type Entry = [column: string, value: Sql];

const orNull = (text: Sql): Sql => sql`nullIf(${text}, '')`;

/** The impression's column, or for some fields its prediction's. In examples a missing value is null, not empty text. */
function copiedValue({ name, type, nullable }: ExampleField): Sql {
  if (name === "impression_id") return sql`id`;
  if (name === "shown_at") return sql`fromUnixTimestamp64Milli(shown_at, 'UTC')`;
  const value = (ownValue(JOINED_FIELDS, name) as Sql | undefined) ?? identifier(name);
  return nullable && (type === "text" || type === "json") ? orNull(value) : value;
}

/** The declared members as typed columns, and the rest as JSON. A value of another type stays with the rest. */
function splitObject(prefix: string, rest: string, declared: Record<string, ScalarType>, layers: Sql[]): Entry[] {
  const types = Object.entries(declared);
  if (types.length === 0) return [[rest, orNull(merged(layers))]];
  const members = membersOf(layers);
  const isTaken = anyOf(
    types.map(([name, type]) => sql`name = ${name} AND (json = 'null' OR ${typedValue(sql`json`, type)} IS NOT NULL)`),
  );
  return [
    ...types.map(([name, type]): Entry => [`${prefix}${name}`, typedValue(sql`${members}[${name}]`, type)]),
    [rest, orNull(objectText(sql`mapFilter((name, json) -> NOT ${isTaken}, ${members})`))],
  ];
}

/** What goes into each column of the examples table, from an impression with its labels, prediction and features. */
export function exampleColumns(definition: Definition, features: readonly TypedFeature[]): Entry[] {
  const perFeature = features.map((feature) => ({ name: feature.name, ...featureColumns(feature) }));
  const mistyped = perFeature.map(({ name, mistyped }) => sql`if(${mistyped}, ${name}, '')`);
  return [
    ...EXAMPLE_FIELDS.map((field): Entry => [field.name, copiedValue(field)]),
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
    ...splitObject("input_", "inputs", definition.inputs, INPUT_LAYERS),
    ...splitObject("property_", "properties", definition.properties, [sql`properties`]),
    ["_mistyped", sql`arrayFilter(name -> name != '', CAST(${mistyped}, 'Array(String)'))`],
  ];
}
