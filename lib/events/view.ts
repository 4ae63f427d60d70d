import type { JsonObject } from "../json/canonical.ts";
import { ALL_FIELD_COLUMNS, type EventColumns } from "../store/event-columns.ts";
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
export type StoredEvent = EventColumns & {
  type: string;
  hour: number;
  batch: number;
  event_time: number;
  device_time: number;
  received_at: number;
  replayed_at: number;
};

// `shadow` is false in every event that is not a prediction, so it is shown only with a prediction's candidates.
const TOP_LEVEL_COLUMNS = ALL_FIELD_COLUMNS.filter(({ name, inContext }) => !inContext && name !== "shadow");
const PLAIN_FIELDS = TOP_LEVEL_COLUMNS.filter(({ kind }) => kind !== "json").map(({ name }) => name);
const JSON_FIELDS = TOP_LEVEL_COLUMNS.filter(({ kind }) => kind === "json").map(({ name }) => name);

const parsed = (text: unknown): unknown => (text ? JSON.parse(String(text)) : undefined);
const withoutMissing = (entries: [string, unknown][]): JsonObject =>
  Object.fromEntries(entries.filter(([, value]) => value !== "" && value !== null && value !== undefined));

/** A prediction shows only the candidates that `showsCandidate` picks, since it may have thousands. */
export function viewOf(
  row: StoredEvent,
  showsCandidate: (item: string, index: number) => boolean = () => false,
): EventView {
  const context = withoutMissing(CONTEXT_FIELDS.map((name) => [name, row[name]]));
  const candidates = row.candidate_items.flatMap((item_id, index) => {
    if (!showsCandidate(item_id, index)) return [];
    const [score, propensity] = [row.candidate_scores[index], row.candidate_propensities[index]];
    return withoutMissing(Object.entries({ item_id, score, propensity, inputs: parsed(row.candidate_inputs[index]) }));
  });
  return {
    type: row.type,
    id: row.id,
    event_time: formatTime(row.event_time),
    device_time: formatTime(row.device_time),
    received_at: formatTime(row.received_at),
    ...(row.replayed_at > 0 && { replayed_at: formatTime(row.replayed_at) }),
    ...withoutMissing(PLAIN_FIELDS.map((name) => [name, row[name]])),
    ...withoutMissing([["producer", row.producer]]),
    ...(Object.keys(context).length > 0 && { context }),
    ...withoutMissing(JSON_FIELDS.map((name) => [name, parsed(row[name])])),
    ...(row.type === "prediction" && { shadow: row.shadow, scored: row.candidate_items.length, candidates }),
  };
}
