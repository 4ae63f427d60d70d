import { TextDecoder } from "node:util";
import { violationOf } from "../../lib/config/check.ts";
import { parseYaml, type TextFile } from "../../lib/config/yaml-file.ts";
import { fieldNames, findField } from "../../lib/events/fields.ts";
import { createValidator, type Violation } from "../../lib/json/schema-errors.ts";
import { type EventType, eventSchemas, mappingSchema } from "../../schemas/index.ts";
import type { EventTemplate, MappingFile, Where } from "../../schemas/types/mapping.ts";
import { createTimeReader } from "./times.ts";

const validate = createValidator({ allErrors: true }).compile<MappingFile>(mappingSchema);

export const isElementName = (column: string): boolean => /^\$(index$|value($|\.))/.test(column);

/** `when` may hold a `where`. */
export const conditionsOf = ({ when, where }: EventTemplate): [string, Where[string]][] =>
  [typeof when === "object" ? (when as Where) : {}, where ?? {}].flatMap((conditions) => Object.entries(conditions));

export const testedColumns = (template: EventTemplate): string[] => [
  ...(typeof template.when === "string" ? [template.when] : []),
  ...conditionsOf(template).map(([column]) => column),
];

const columnsUsedBy = (template: EventTemplate): string[] => [
  ...Object.values(template.columns ?? {}).map(String),
  ...testedColumns(template),
  ...(template.each ? [template.each] : []),
];

/** The columns that a table must have. One that is made of events is known by these. */
export const neededColumns = ({ events }: MappingFile): string[] =>
  events
    ? [...new Set(events.flatMap(columnsUsedBy))].filter((column) => !isElementName(column))
    : ["id", "type", "time"];

export const givenFields = ({ columns, constants }: EventTemplate): string[] =>
  Object.keys({ ...columns, ...constants });

const isField = (type: EventType, name: string): boolean =>
  name === "received_at" ||
  Object.hasOwn(eventSchemas[type].properties as object, name) ||
  Boolean(findField(type, name));

function checkTemplate(template: EventTemplate, at: string[]): Violation[] {
  const { type, each } = template;
  const given = givenFields(template).map((field) => field.split(".")[0]);
  const optional = ["id", "type", "position"];
  const missing = (eventSchemas[type].required as string[]).filter((field) => ![...optional, ...given].includes(field));
  return [
    ...(["columns", "constants"] as const).flatMap((part) =>
      Object.keys(template[part] ?? {})
        .filter((name) => name === "type" || !isField(type, name))
        .map((name) => ({
          path: [...at, part, name],
          rule: `is not a field of ${type}s (known: ${fieldNames(type).join(", ")})`,
        })),
    ),
    ...missing.map((field) => ({ path: at, rule: `needs ${field} under columns or constants` })),
    ...(!each && columnsUsedBy(template).some(isElementName)
      ? [{ path: at, rule: "uses $value or $index without each" }]
      : []),
  ];
}

function checkMapping(mapping: MappingFile): Violation[] {
  const { timezone, time_format, encoding, events = [] } = mapping;
  return [
    ...violationOf(["timezone"], "cannot be used", () => createTimeReader({ timezone })),
    ...violationOf(["time_format"], "cannot be used", () => createTimeReader({ time_format })),
    ...violationOf(["encoding"], "cannot be used", () => new TextDecoder(encoding)),
    ...events.flatMap((template, index) => checkTemplate(template, ["events", String(index)])),
  ];
}

export const parseMapping = (file: TextFile): MappingFile => parseYaml(file, validate, checkMapping);
