import type { EventType } from "../../schemas/index.ts";
import type { JsonObject } from "../json/canonical.ts";
import type { EventColumns, FieldColumnName } from "../store/event-columns.ts";
import { formatTime } from "../time/instant.ts";
import { CONTEXT_FIELDS, columnsOfType } from "./fields.ts";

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
  type: EventType;
  hour: number;
  batch: number;
  event_time: number;
  device_time: number;
  received_at: number;
  replayed_at: number;
};

/** Only the type's own fields are shown, since a boolean column is false in the events of every other type. */
const namesOf = (type: EventType, areJson: boolean): FieldColumnName[] =>
  columnsOfType(type).flatMap(({ name, kind, inContext }) => (!inContext && (kind === "json") === areJson ? name : []));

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
    ...withoutMissing(namesOf(row.type, false).map((name) => [name, row[name]])),
    ...withoutMissing([["producer", row.producer]]),
    ...(Object.keys(context).length > 0 && { context }),
    ...withoutMissing(namesOf(row.type, true).map((name) => [name, parsed(row[name])])),
    ...(row.type === "prediction" && { scored: row.candidate_items.length, candidates }),
  };
}
