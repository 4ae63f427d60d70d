import type { EventType } from "../../schemas/index.ts";
import { type Field, findField } from "../events/fields.ts";

// An aggregate over outcomes may name fields of their impressions. This file says which event a name is read from.

/** Where a field is read from. `either` is the outcome's own value, or its impression's if the outcome has none. */
export type Origin = "own" | "either" | "impression";

const PREFIX = "impression.";
/** Every outcome has these fields, so it never inherits them. */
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

/** Looks up the field that `name` means in an aggregate over events of the type `from`. */
export const findAggregateField = (from: EventType, name: string): Field | undefined =>
  from === "attribute" ? findField(from, name) : findField(holderOf(from, name), withoutPrefix(name));
