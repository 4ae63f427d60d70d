import type { JsonObject } from "../json/canonical.ts";
import { formatTime } from "../time/instant.ts";
import { CONTEXT_FIELDS } from "./fields.ts";

/** A stored event for people to read: its three times, and only the fields that it has. */
export interface EventView extends JsonObject {
  type: string;
  id: string;
  event_time: string;
  device_time: string;
  received_at: string;
}

/** A whole row of `events` or `copies`. */
export interface StoredEvent extends JsonObject {
  type: string;
  id: string;
  hour: number;
  event_time: number;
  device_time: number;
  received_at: number;
  replayed_at: number;
  candidate_items: string[];
  candidate_scores: (number | null)[];
  candidate_propensities: (number | null)[];
  candidate_inputs: string[];
}

const PLAIN_FIELDS = [
  ...["action", "impression_id", "entity", "key", "item_id", "position", "value", "request_id", "model_version"],
  ...["score", "propensity", "visible_fraction", "visible_ms", "inputs_ref", "user_id", "session_id", "consent"],
  ...["schema_version", "producer"],
];
const JSON_FIELDS = ["properties", "inputs", "experiments", "values"];

const parsed = (text: unknown): unknown => (text ? JSON.parse(String(text)) : undefined);
const given = (entries: [string, unknown][]): JsonObject =>
  Object.fromEntries(entries.filter(([, value]) => value !== "" && value !== null && value !== undefined));

/** A prediction shows only the candidates that `showsCandidate` picks, since it may have thousands. */
export function viewOf(
  row: StoredEvent,
  showsCandidate: (item: string, index: number) => boolean = () => false,
): EventView {
  const context = given(CONTEXT_FIELDS.map((name) => [name, row[name]]));
  const candidates = row.candidate_items.flatMap((item_id, index) => {
    if (!showsCandidate(item_id, index)) return [];
    const [score, propensity] = [row.candidate_scores[index], row.candidate_propensities[index]];
    return given(Object.entries({ item_id, score, propensity, inputs: parsed(row.candidate_inputs[index]) }));
  });
  return {
    type: row.type,
    id: row.id,
    event_time: formatTime(row.event_time),
    device_time: formatTime(row.device_time),
    received_at: formatTime(row.received_at),
    ...(row.replayed_at > 0 && { replayed_at: formatTime(row.replayed_at) }),
    ...given(PLAIN_FIELDS.map((name) => [name, row[name]])),
    ...(Object.keys(context).length > 0 && { context }),
    ...given(JSON_FIELDS.map((name) => [name, parsed(row[name])])),
    ...(row.type === "prediction" && { shadow: row.shadow, scored: row.candidate_items.length, candidates }),
  };
}
