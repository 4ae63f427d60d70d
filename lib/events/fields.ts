import { EVENT_TYPES, type EventType, eventSchemas } from "../../schemas/index.ts";
import { ALL_FIELD_COLUMNS, type ContextColumnName, type NamedFieldColumn } from "../store/event-columns.ts";

// The names by which conditions, features and mappings refer to an event's fields, and the columns that they stand for.

export const CONTEXT_FIELDS = ALL_FIELD_COLUMNS.filter(({ inContext }) => inContext).map(
  ({ name }) => name as ContextColumnName,
);

const topLevelFields = (type: EventType): string[] => Object.keys(eventSchemas[type].properties as object);

/** The top-level fields of all types of event. */
export const EVENT_FIELDS = [...new Set(EVENT_TYPES.flatMap(topLevelFields))];

/** The field columns that an event of this type can fill. */
export const columnsOfType = (type: EventType): NamedFieldColumn[] =>
  ALL_FIELD_COLUMNS.filter(({ name, inContext }) => inContext || topLevelFields(type).includes(name));

/** The name that users write for a column's field, such as `context.surface`. */
export const fieldNameOf = ({ name, inContext }: NamedFieldColumn): string => (inContext ? `context.${name}` : name);

export type FieldKind = "text" | "number" | "boolean" | "time" | "json";

/** A field of an event, and where the store keeps it. `path` leads into a column of JSON text. */
export interface Field {
  kind: FieldKind;
  column: string;
  path: string[];
}

function indexFields(type: EventType): Map<string, Omit<Field, "path">> {
  const fields = new Map<string, Omit<Field, "path">>([
    ["id", { kind: "text", column: "id" }],
    ["time", { kind: "time", column: "event_time" }],
  ]);
  for (const column of columnsOfType(type))
    fields.set(fieldNameOf(column), { kind: column.kind === "integer" ? "number" : column.kind, column: column.name });
  return fields;
}

const FIELDS_BY_TYPE = new Map(EVENT_TYPES.map((type) => [type, indexFields(type)]));

/** Looks up a dotted name such as `context.surface` or `properties.seconds`. A JSON field needs the name of a member. */
export function findField(type: EventType, name: string): Field | undefined {
  const [head = "", ...path] = name.startsWith("context.") ? [name] : name.split(".");
  const field = FIELDS_BY_TYPE.get(type)?.get(head);
  return field && (field.kind === "json") === path.length > 0 ? { ...field, path } : undefined;
}

/** The names that `findField` knows, in the order of the type's schema, for error messages. */
export function fieldNames(type: EventType): string[] {
  return topLevelFields(type)
    .flatMap((head) =>
      head === "context" ? CONTEXT_FIELDS.map((name) => `context.${name}`) : [head, `${head}.<name>`],
    )
    .filter((name) => findField(type, name));
}
