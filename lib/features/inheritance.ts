import type { EventType } from "../../schemas/index.ts";
import { type Field, findField } from "../events/fields.ts";

// An aggregate over outcomes may name fields of their impressions. This file says which event a name is read from.

/** `either` is the outcome's own value, or its impression's where the outcome has none. */
export type Origin = "own" | "either" | "impression";

const PREFIX = "impression.";
/** No outcome is without these, so it never takes its impression's. */
const ALWAYS_OWN = ["id", "time", "consent", "schema_version"];

export const namesImpression = (name: string): boolean => name.startsWith(PREFIX);

/** `impression.context.surface` is the field `context.surface`. */
export const withoutPrefix = (name: string): string => (namesImpression(name) ? name.slice(PREFIX.length) : name);

export function originOf(from: EventType, name: string): Origin {
  if (from !== "outcome") return "own";
  if (namesImpression(name)) return "impression";
  if (ALWAYS_OWN.includes(name) || !findField("impression", name)) return "own";
  return findField("outcome", name) ? "either" : "impression";
}

/** The type of event whose schema has the field. */
export const holderOf = (from: EventType, name: string): EventType =>
  originOf(from, name) === "impression" ? "impression" : from;

/** The field that an aggregate over events of the type `from` means by a name. */
export const findAggregateField = (from: EventType, name: string): Field | undefined =>
  from === "attribute" ? findField(from, name) : findField(holderOf(from, name), withoutPrefix(name));
