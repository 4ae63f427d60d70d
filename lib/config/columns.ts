import { EXAMPLE_FIELDS } from "../events/example-fields.ts";
import type { ValueType } from "../events/where-sql.ts";
import type { Definition } from "./dataset.ts";

export type ColumnType = ValueType | "integer" | "label" | "timestamp" | "json";

export interface Column {
  name: string;
  type: ColumnType;
  nullable: boolean;
}

const required = (name: string, type: ColumnType): Column => ({ name, type, nullable: false });
// ClickHouse has no null list, so a missing list is an empty one.
const optional = (name: string, type: ColumnType): Column => ({ name, type, nullable: !type.endsWith("list") });

/** A dataset's columns, in order. A feature that has never had a value is a number. */
export function columnsOf(definition: Definition, featureTypes: ReadonlyMap<string, ValueType> = new Map()): Column[] {
  return [
    ...EXAMPLE_FIELDS,
    required("weight", "number"),
    ...Object.keys(definition.labels).flatMap((name) => [
      required(name, "label"),
      optional(`${name}_value`, "number"),
      optional(`${name}_delay_ms`, "integer"),
    ]),
    ...Object.keys(definition.features).flatMap((name) => [
      optional(name, featureTypes.get(name) ?? "number"),
      optional(`${name}_age_ms`, "integer"),
      required(`${name}_stale`, "boolean"),
    ]),
    ...Object.entries(definition.inputs).map(([name, type]) => optional(`input_${name}`, type)),
    ...Object.entries(definition.properties).map(([name, type]) => optional(`property_${name}`, type)),
    optional("inputs", "json"),
    optional("properties", "json"),
  ];
}
