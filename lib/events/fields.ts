import { EVENT_TYPES, type EventType, eventSchemas } from "../../schemas/index.ts";

export const CONTEXT_FIELDS = ["app_version", "platform", "surface", "locale", "region"] as const;

export const EVENT_FIELDS = [
  ...new Set(EVENT_TYPES.flatMap((type) => Object.keys(eventSchemas[type].properties as object))),
];

export type FieldKind = "text" | "number" | "boolean" | "time" | "json";

/** A field of an event, and where the store keeps it. `path` leads into a column of JSON text. */
export interface Field {
  kind: FieldKind;
  column: string;
  path: string[];
}

const KINDS: Record<FieldKind, string[]> = {
  text: [
    ...["id", "user_id", "session_id", "item_id", "request_id", "model_version", "inputs_ref"],
    ...["action", "impression_id", "entity", "key"],
  ],
  number: ["schema_version", "position", "score", "propensity", "visible_fraction", "visible_ms", "value"],
  boolean: ["consent", "shadow"],
  time: ["time"],
  json: ["properties", "inputs", "experiments", "values"],
};

/** Looks up a dotted name such as `context.surface` or `properties.seconds`. */
export function findField(type: EventType, name: string): Field | undefined {
  const [head = "", ...path] = name.split(".");
  if (head === "context") {
    const column = CONTEXT_FIELDS.find((field) => field === path.join("."));
    return column && { kind: "text", column, path: [] };
  }
  if (!Object.hasOwn(eventSchemas[type].properties as object, head)) return undefined;
  const kind = (Object.keys(KINDS) as FieldKind[]).find((candidate) => KINDS[candidate].includes(head));
  if (!kind || (kind === "json") !== path.length > 0) return undefined;
  return { kind, column: kind === "time" ? "event_time" : head, path };
}

export function fieldNames(type: EventType): string[] {
  return Object.keys(eventSchemas[type].properties as object)
    .flatMap((head) => {
      if (head === "context") return CONTEXT_FIELDS.map((field) => `context.${field}`);
      return KINDS.json.includes(head) ? `${head}.<name>` : head;
    })
    .filter((name) => findField(type, name));
}
