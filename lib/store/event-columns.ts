import { identifier, list, sql } from "../clickhouse/sql.ts";

// The registry of event columns. Rows, the content hash, mappings, conditions, features, health, traces and examples all
// follow from its entries. docs/architecture.md has the steps for adding a field.

/** A missing value is stored as empty text for `text` and `json`, as null for a number, and as false for a `boolean`. */
export type ColumnKind = "text" | "json" | "number" | "integer" | "boolean";

export interface FieldColumn {
  kind: ColumnKind;
  /** The field is a member of the event's `context`, which every type of event has. */
  inContext?: true;
  /** Without consent the field is not stored, and quarantine neither keeps nor quotes it. */
  needsConsent?: "always" | "in_attribute_of_person";
  /** What health watches: how often the field is present, or also how its values are distributed. */
  health?: "presence" | "distribution";
  /**
   * The row keeps an explicit null apart from a missing value. The generated ids of imported events are hashes of rows,
   * so the fields that have this must keep it. A new field does not need it.
   */
  keepsNull?: true;
}

/**
 * The columns that each hold the event's field of the same name. The JSON Schemas say which types of event have the field.
 * Traces show fields in this order.
 */
const FIELD_COLUMNS = {
  action: { kind: "text" },
  impression_id: { kind: "text", health: "presence" },
  entity: { kind: "text" },
  key: { kind: "text", needsConsent: "in_attribute_of_person" },
  item_id: { kind: "text", health: "presence" },
  position: { kind: "integer", health: "distribution", keepsNull: true },
  value: { kind: "number", health: "distribution", keepsNull: true },
  request_id: { kind: "text", health: "presence" },
  model_version: { kind: "text", health: "presence" },
  score: { kind: "number", health: "distribution" },
  propensity: { kind: "number", health: "distribution", keepsNull: true },
  visible_fraction: { kind: "number", health: "distribution", keepsNull: true },
  visible_ms: { kind: "number", health: "distribution", keepsNull: true },
  inputs_ref: { kind: "text", needsConsent: "always", health: "presence" },
  user_id: { kind: "text", needsConsent: "always", health: "presence" },
  session_id: { kind: "text", needsConsent: "always", health: "presence" },
  consent: { kind: "boolean" },
  schema_version: { kind: "integer" },
  app_version: { kind: "text", inContext: true, health: "presence" },
  platform: { kind: "text", inContext: true, health: "presence" },
  surface: { kind: "text", inContext: true, health: "distribution" },
  locale: { kind: "text", inContext: true, health: "distribution" },
  region: { kind: "text", inContext: true, health: "distribution" },
  properties: { kind: "json", needsConsent: "always", health: "distribution" },
  inputs: { kind: "json", needsConsent: "always", health: "distribution" },
  experiments: { kind: "json", health: "presence" },
  values: { kind: "json", needsConsent: "always", health: "distribution" },
  shadow: { kind: "boolean" },
} as const satisfies Record<string, FieldColumn>;

/**
 * The columns of an impression that every example starts with, in order. A change here changes the columns and the checksum
 * of every dataset, so the next build of each computes all its hours. `inputs` and `properties` come last in an example,
 * split into the members that the dataset declares.
 */
export const COPIED_TO_EXAMPLES: readonly (FieldColumnName | "id" | "event_time")[] = [
  "id",
  "request_id",
  "user_id",
  "session_id",
  "item_id",
  "position",
  "event_time",
  "app_version",
  "platform",
  "surface",
  "locale",
  "region",
  "experiments",
  "model_version",
  "score",
  "propensity",
  "inputs_ref",
];

/** The columns that are not one field each. `toRow` and the jobs fill them by name. */
const OTHER_COLUMNS = {
  id: { kind: "text" },
  /** The event's `time`, corrected for the device's clock. All times are epoch milliseconds. */
  event_time: { kind: "integer" },
  /** The event's `time` as it was sent. */
  device_time: { kind: "integer" },
  received_at: { kind: "integer" },
  /** When a replay took the event out of quarantine, or 0. */
  replayed_at: { kind: "integer" },
  producer: { kind: "text" },
  /** The impression was imported from a log that may end before its outcomes. */
  open_ended: { kind: "boolean" },
  /** The event was sent with a placeholder such as "undefined" for an id, and is stored without that id. */
  had_placeholder: { kind: "boolean" },
  // A prediction's `candidates`, as parallel lists.
  candidate_items: { kind: "text_list" },
  candidate_scores: { kind: "number_list" },
  candidate_propensities: { kind: "number_list" },
  candidate_inputs: { kind: "text_list" },
} as const;

const COLUMNS = { ...OTHER_COLUMNS, ...FIELD_COLUMNS };

export type FieldColumnName = keyof typeof FIELD_COLUMNS;

export type ContextColumnName = {
  [Name in FieldColumnName]: (typeof FIELD_COLUMNS)[Name] extends { inContext: true } ? Name : never;
}[FieldColumnName];

interface ValueOfKind {
  text: string;
  json: string;
  number: number | null;
  integer: number | null;
  boolean: boolean;
  text_list: string[];
  number_list: (number | null | undefined)[];
}

/** The value of each column, by name. */
export type EventColumns = { -readonly [Name in keyof typeof COLUMNS]: ValueOfKind[(typeof COLUMNS)[Name]["kind"]] };

export interface NamedFieldColumn extends FieldColumn {
  name: FieldColumnName;
}

/** Every key is set, so that all entries have one shape: `toRow` reads them for each event. */
export function fieldColumn(name: FieldColumnName): NamedFieldColumn {
  const { kind, inContext, needsConsent, health, keepsNull }: FieldColumn = FIELD_COLUMNS[name];
  return { name, kind, inContext, needsConsent, health, keepsNull };
}

export const ALL_FIELD_COLUMNS: readonly NamedFieldColumn[] = (Object.keys(FIELD_COLUMNS) as FieldColumnName[]).map(
  fieldColumn,
);

/** The columns that `inbox`, `events` and `copies` share, apart from `type`. */
export const EVENT_COLUMN_NAMES: readonly string[] = Object.keys(COLUMNS);
export const EVENT_COLUMNS = list(EVENT_COLUMN_NAMES.map(identifier));

/** The earliest time at which serving could have known of an event. */
export const KNOWN_AT = sql`greatest(received_at, replayed_at)`;
