import type { Attribute } from "../../schemas/types/attribute.ts";
import type { Impression } from "../../schemas/types/impression.ts";
import type { Outcome } from "../../schemas/types/outcome.ts";
import type { Prediction } from "../../schemas/types/prediction.ts";

export type { Attribute, Impression, Outcome, Prediction };
export type JoineryEvent = Impression | Prediction | Outcome | Attribute;

/** What a caller gives. The id and the time are filled in unless the caller gives them. */
export type Fields<Event extends JoineryEvent> = Omit<Event, "type" | "id" | "time" | "sent_at" | "clock_offset_ms"> & {
  id?: Event["id"];
  time?: Event["time"] | Date;
};

function jsonValue(_name: string, value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  return ArrayBuffer.isView(value) ? [...(value as Float32Array)] : value;
}

/** The collector would not store what is personal without consent, so it is not sent. */
export function withoutPerson(event: object): object {
  const { user_id, session_id, properties, inputs, inputs_ref, ...rest } = event as Prediction;
  return rest;
}

export const encode = (value: object): string => JSON.stringify(value, jsonValue);
