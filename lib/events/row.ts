import { EVENT_TYPES, type EventType } from "../../schemas/index.ts";
import type { Attribute } from "../../schemas/types/attribute.ts";
import type { Impression } from "../../schemas/types/impression.ts";
import type { Outcome } from "../../schemas/types/outcome.ts";
import type { Prediction } from "../../schemas/types/prediction.ts";
import { canonicalJson, type JsonObject } from "../json/canonical.ts";
import type { EventColumns, FieldColumnName, NamedFieldColumn } from "../store/event-columns.ts";
import type { Times } from "./clock-correction.ts";
import { columnsOfType } from "./fields.ts";
import type { HashUser } from "./user-hash.ts";

/** An event as it is sent, once it has passed its JSON Schema. */
export type WireEvent = Impression | Prediction | Outcome | Attribute;

/** The columns that the inbox has and `events` does not. */
type InboxColumns = { source: string; offset: number; file: number; arrival_assumed: boolean; rejection: string };

/** An import adds these to number identical events. See `jobs/import/inbox-lines.ts`. */
type NumberingColumns = { family: number; unit: number; rank: string; numbers_id: boolean; numbers_link: boolean };

/** A row of the inbox. A column that is undefined takes its default. */
export type InboxRow = { type: EventType | "rejected"; id: string; received_at: number } & Partial<
  EventColumns & InboxColumns & NumberingColumns
>;

const toText = (value: unknown): string => String(value).toWellFormed();

/** An empty object is stored as a missing one. */
function toJson(object: unknown): string | undefined {
  const written = object ? canonicalJson(object) : "{}";
  return written === "{}" ? undefined : written;
}

export const describesPerson = (event: { type?: unknown; entity?: unknown }): boolean =>
  event.type === "attribute" && (event.entity === "user" || event.entity === "session");

/** The stored form of a field that is present. */
function storedValue({ name, kind }: NamedFieldColumn, value: unknown, event: WireEvent, hashUser: HashUser): unknown {
  if (kind === "json") return toJson(value);
  if (kind !== "text") return value;
  const isUser = name === "user_id" || (name === "key" && (event as Attribute).entity === "user");
  return isUser ? hashUser(value as string | number) : toText(value);
}

const ARRIVAL_COLUMNS = ["id", "event_time", "device_time", "received_at", "arrival_assumed", "producer"];

interface RowLayout {
  columns: NamedFieldColumn[];
  /** Makes a row that has every column of the type, each undefined. */
  newRow(): InboxRow;
}

/**
 * `newRow` is compiled from an object literal, so that all rows of a type share one hidden class. V8 turns an object that
 * gains this many computed keys into a hash table, and gives each copy by spread a class of its own once an import adds
 * its columns. Either makes `toRow` several times slower.
 */
function layoutOf(type: EventType): RowLayout {
  const columns = columnsOfType(type);
  const names = [...ARRIVAL_COLUMNS, ...columns.map(({ name }) => name)];
  const literal = `{ type: "${type}", ${names.map((name) => `${name}: undefined`).join(", ")} }`;
  return { columns, newRow: new Function(`return ${literal}`) as () => InboxRow };
}

const LAYOUTS = Object.fromEntries(EVENT_TYPES.map((type) => [type, layoutOf(type)])) as Record<EventType, RowLayout>;

function addCandidates(row: InboxRow, { candidates }: Prediction, consent: boolean): void {
  row.candidate_items = candidates.map((candidate) => toText(candidate.item_id));
  row.candidate_scores = candidates.map((candidate) => candidate.score);
  row.candidate_propensities = candidates.map((candidate) => candidate.propensity);
  row.candidate_inputs = candidates.map((candidate) => (consent && toJson(candidate.inputs)) || "");
}

/** A checked event as it is stored: the user hashed, and nothing personal without consent. */
export function toRow(event: WireEvent, times: Times, producer: string, hashUser: HashUser): InboxRow {
  const { columns, newRow } = LAYOUTS[event.type];
  const consent = event.consent !== false;
  const row = newRow();
  const cells: Partial<Record<FieldColumnName, unknown>> = row;
  for (const column of columns) {
    const { name, needsConsent } = column;
    const value = ((column.inContext ? event.context : event) as JsonObject | null | undefined)?.[name];
    if (value === undefined || (value === null && !column.keepsNull)) continue;
    if (!consent && needsConsent && (needsConsent === "always" || describesPerson(event))) continue;
    cells[name] = storedValue(column, value, event, hashUser);
  }
  row.id = String(event.id);
  row.event_time = times.eventTime;
  row.device_time = times.deviceTime;
  row.received_at = times.receivedAt;
  row.arrival_assumed = times.arrivalAssumed || undefined;
  row.producer = producer;
  row.consent = consent;
  row.schema_version ??= 1;
  if (event.type === "prediction") addCandidates(row, event, consent);
  return row;
}
