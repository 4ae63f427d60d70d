import { TextDecoder } from "node:util";
import { type EventType, eventSchemas, mappingSchema } from "../../schemas/index.ts";
import type { EventTemplate, MappingFile, Where } from "../../schemas/types/mapping.ts";
import { createTimeReader } from "../cells/times.ts";
import { violationOf } from "../config/check.ts";
import { fieldNames, findField } from "../events/fields.ts";
import { createValidator, type Violation } from "../json/schema-errors.ts";
import { parseYaml, type TextFile } from "../json/yaml-file.ts";

const validate = createValidator({ allErrors: true }).compile<MappingFile>(mappingSchema);

export const isElementName = (column: string): boolean => /^\$(index$|value($|\.))/.test(column);

/** An entry's conditions by column: those under `where`, and those under `when` if that is an object. */
export const conditionsOf = ({ when, where }: EventTemplate): [string, Where[string]][] =>
  [typeof when === "object" ? (when as Where) : {}, where ?? {}].flatMap((conditions) => Object.entries(conditions));

export const testedColumns = (template: EventTemplate): string[] => [
  ...(typeof template.when === "string" ? [template.when] : []),
  ...conditionsOf(template).map(([column]) => column),
];

export const listsOf = ({ each = [] }: EventTemplate): string[] => [each].flat();

export const mappedFields = ({ columns = {} }: EventTemplate): [field: string, columns: string[]][] =>
  Object.entries(columns).map(([field, names]) => [field, [names].flat().map(String)]);

/** It also takes named groups as Python writes them. */
export const compilePattern = (pattern: string): RegExp => new RegExp(pattern.replaceAll("(?P<", "(?<"));

const columnsUsedBy = (template: EventTemplate): string[] => [
  ...mappedFields(template).flatMap(([, columns]) => columns),
  ...testedColumns(template),
  ...listsOf(template),
];

/** The columns that a table must have. Without `events`, they are those that every event has. */
export const neededColumns = ({ events }: MappingFile): string[] =>
  events
    ? [...new Set(events.flatMap(columnsUsedBy))].filter((column) => !isElementName(column))
    : ["id", "type", "time"];

/** The columns that are read at all. Undefined if that is every column. */
export const wantedColumns = (mapping: MappingFile): string[] | undefined =>
  mapping.events?.every(({ properties }) => properties !== "rest") ? neededColumns(mapping) : undefined;

export const givenFields = ({ columns, constants }: EventTemplate): string[] =>
  Object.keys({ ...columns, ...constants });

const CANDIDATE_FIELDS = ["item_id", "score", "propensity", "inputs.<name>"].map((name) => `candidates.${name}`);
const CANDIDATE_FIELD = /^candidates\.(item_id|score|propensity|inputs(\..+)?)$/;

const isField = (type: EventType, name: string): boolean =>
  name === "received_at" ||
  (type === "prediction" && CANDIDATE_FIELD.test(name)) ||
  Object.hasOwn(eventSchemas[type].properties as object, name) ||
  Boolean(findField(type, name));

function checkElementSettings(template: EventTemplate, at: string[]): Violation[] {
  const { each, pattern } = template;
  if (!each) {
    const stray =
      pattern === undefined ? [] : [{ path: [...at, "pattern"], rule: "needs each, to name the list that it reads" }];
    const usesElements = columnsUsedBy(template).some(isElementName);
    return [...stray, ...(usesElements ? [{ path: at, rule: "uses $value or $index without each" }] : [])];
  }
  if (pattern === undefined) return [];
  if (Array.isArray(each)) return [{ path: [...at, "pattern"], rule: "reads one list, and each names several" }];
  return violationOf([...at, "pattern"], "cannot be used", () => compilePattern(pattern));
}

function checkTemplate(template: EventTemplate, at: string[]): Violation[] {
  const { type } = template;
  const given = givenFields(template).map((field) => field.split(".")[0]);
  const optional = ["id", "type", "position"];
  const missing = (eventSchemas[type].required as string[]).filter((field) => ![...optional, ...given].includes(field));
  return [
    ...(["columns", "constants"] as const).flatMap((part) =>
      Object.keys(template[part] ?? {})
        .filter((name) => name === "type" || !isField(type, name))
        .map((name) => ({
          path: [...at, part, name],
          rule: `is not a field of ${type}s (known: ${[...fieldNames(type), ...(type === "prediction" ? CANDIDATE_FIELDS : [])].join(", ")})`,
        })),
    ),
    ...missing.map((field) => ({ path: at, rule: `needs ${field} under columns or constants` })),
    ...(given.includes("candidates") &&
    !["candidates", "candidates.item_id"].some((name) => givenFields(template).includes(name))
      ? [{ path: at, rule: "needs candidates.item_id under columns" }]
      : []),
    ...(givenFields(template).includes("candidates") && givenFields(template).some((name) => CANDIDATE_FIELD.test(name))
      ? [{ path: at, rule: "takes either candidates, or fields such as candidates.item_id with each" }]
      : []),
    ...checkElementSettings(template, at),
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
