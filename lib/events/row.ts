import type { Attribute } from "../../schemas/types/attribute.ts";
import type { Impression } from "../../schemas/types/impression.ts";
import type { Outcome } from "../../schemas/types/outcome.ts";
import type { Prediction } from "../../schemas/types/prediction.ts";
import { canonicalJson } from "../json/canonical.ts";
import type { Times } from "./times.ts";
import type { HashUser } from "./user-hash.ts";

export type WireEvent = Impression | Prediction | Outcome | Attribute;

/** Columns of the inbox. One that is undefined takes its default. */
export interface InboxRow {
  type: WireEvent["type"] | "rejected";
  id: string;
  received_at: number;
  [column: string]: unknown;
}

type Optional<Value> = Value | null | undefined;

const text = (value: Optional<string | number>): string | undefined =>
  value === null || value === undefined ? undefined : String(value).toWellFormed();

function json(object: Optional<object>): string | undefined {
  const written = object ? canonicalJson(object) : "{}";
  return written === "{}" ? undefined : written;
}

export const describesPerson = (event: { type?: unknown; entity?: unknown }): boolean =>
  event.type === "attribute" && (event.entity === "user" || event.entity === "session");

function addOwnFields(row: InboxRow, event: WireEvent, hashUser: HashUser, consent: boolean): void {
  if (event.type === "outcome") {
    row.action = text(event.action);
    row.impression_id = text(event.impression_id);
    row.item_id = text(event.item_id);
    row.value = event.value;
    return;
  }
  if (event.type === "attribute") {
    row.entity = text(event.entity);
    if (consent || !describesPerson(event)) row.key = event.entity === "user" ? hashUser(event.key) : text(event.key);
    if (consent) row.values = json(event.values);
    return;
  }
  row.request_id = text(event.request_id);
  row.model_version = text(event.model_version);
  row.experiments = json(event.experiments);
  if (consent) {
    row.inputs = json(event.inputs);
    row.inputs_ref = text(event.inputs_ref);
  }
  if (event.type === "impression") {
    row.item_id = text(event.item_id);
    row.position = event.position;
    row.score = event.score ?? undefined;
    row.propensity = event.propensity;
    row.visible_fraction = event.visible_fraction;
    row.visible_ms = event.visible_ms;
    return;
  }
  row.shadow = event.shadow ?? undefined;
  row.candidate_items = event.candidates.map((candidate) => text(candidate.item_id));
  row.candidate_scores = event.candidates.map((candidate) => candidate.score);
  row.candidate_propensities = event.candidates.map((candidate) => candidate.propensity);
  row.candidate_inputs = event.candidates.map((candidate) => (consent && json(candidate.inputs)) || "");
}

/** A checked event as it is stored: the user hashed, and nothing personal without consent. */
export function toRow(event: WireEvent, times: Times, producer: string, hashUser: HashUser): InboxRow {
  const consent = event.consent !== false;
  const row: InboxRow = {
    type: event.type,
    id: String(event.id),
    event_time: times.eventTime,
    device_time: times.deviceTime,
    received_at: times.receivedAt,
    arrival_assumed: times.arrivalAssumed || undefined,
    producer,
    schema_version: event.schema_version ?? 1,
    consent,
    user_id: consent && event.user_id !== null && event.user_id !== undefined ? hashUser(event.user_id) : undefined,
    session_id: consent ? text(event.session_id) : undefined,
    app_version: text(event.context?.app_version),
    platform: text(event.context?.platform),
    surface: text(event.context?.surface),
    locale: text(event.context?.locale),
    region: text(event.context?.region),
    properties: consent ? json(event.properties) : undefined,
  };
  addOwnFields(row, event, hashUser, consent);
  return row;
}
