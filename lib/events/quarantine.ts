import { EVENT_TYPES, eventSchemas } from "../../schemas/index.ts";
import { canonicalJson, findFlaw, isObject, type JsonObject, ownValue } from "../json/canonical.ts";
import { fieldName, sentence, shorten } from "../json/schema-errors.ts";
import { addSharedValues, type Delivery, type Door, type Rejection } from "./admit.ts";
import { CONTEXT_FIELDS } from "./fields.ts";
import type { InboxRow } from "./row.ts";
import type { HashUser } from "./user-hash.ts";

const EVENT_FIELDS = EVENT_TYPES.flatMap((type) => Object.keys(eventSchemas[type].properties as object));
const KNOWN_FIELDS = new Set([...EVENT_FIELDS, "received_at"]);
const PERSONAL_FIELDS = new Set(["user_id", "session_id", "key", "properties", "inputs", "inputs_ref", "values"]);
const CANDIDATE_FIELDS = ["item_id", "score", "propensity"];

const isScalar = (value: unknown): boolean => typeof value !== "object" || value === null;

export const idText = (value: unknown): string | undefined =>
  typeof value === "string" || typeof value === "number" ? shorten(String(value), 128) : undefined;

function pickScalars(object: unknown, fields: readonly string[]): JsonObject {
  return Object.fromEntries(
    fields.map((field) => [field, ownValue(object, field)]).filter(([, kept]) => isScalar(kept)),
  );
}

/** Keeps only what is known to be impersonal, since a rejected event may hold anything anywhere. */
function strip(event: JsonObject): JsonObject {
  const impersonal = [...KNOWN_FIELDS].filter((field) => !PERSONAL_FIELDS.has(field));
  return {
    ...pickScalars(event, impersonal),
    context: isObject(event.context) ? pickScalars(event.context, CONTEXT_FIELDS) : undefined,
    candidates: Array.isArray(event.candidates)
      ? event.candidates.map((candidate) => pickScalars(candidate, CANDIDATE_FIELDS))
      : undefined,
  };
}

/** Also under a misspelt name such as `userId`, which may be why the event was rejected. */
function hashUsers(object: JsonObject, hashUser: HashUser): JsonObject {
  const keyIsUser = /user/i.test(canonicalJson(object.entity)) || !isGivenText(object.entity);
  const entries = Object.entries(object).map(([field, value]) => {
    if (field === "context" && isObject(value)) return [field, hashUsers(value, hashUser)];
    const namesUser = /user|^uid$/i.test(field) || (field === "key" && keyIsUser);
    if (!namesUser || value === null || value === undefined) return [field, value];
    return [field, hashUser(typeof value === "string" ? value : canonicalJson(value))];
  });
  return Object.fromEntries(entries);
}

const isGivenText = (value: unknown): boolean => typeof value === "string" && value !== "";

/** A rejected event as a row of the inbox, so that it shares the fsync of the events around it. */
export function quarantineRow(
  id: string,
  input: unknown,
  rejection: Rejection,
  delivery: Delivery,
  door: Door,
): InboxRow {
  const event = isObject(input) ? addSharedValues(input, delivery, door.config) : {};
  const storable = rejection.code !== "over_limit" && !findFlaw(event, door.config.limits.nesting);
  const stripped = event.consent !== true || !storable;
  const payload = canonicalJson(stripped ? strip(event) : hashUsers(event, door.hashUser));
  const [head = ""] = rejection.path;
  const quotesPerson = stripped
    ? PERSONAL_FIELDS.has(head) || rejection.path.includes("inputs") || !KNOWN_FIELDS.has(head)
    : head === "user_id" || head === "key";
  const record = {
    event_type: EVENT_TYPES.find((type) => type === event.type),
    event_id: idText(event.id),
    app_version: idText(ownValue(event.context, "app_version")),
    platform: idText(ownValue(event.context, "platform")),
    code: rejection.code,
    field: fieldName(rejection.path),
    message: sentence(quotesPerson ? { ...rejection, got: undefined } : rejection),
    schema_owner: rejection.schemaOwner,
    stripped,
    payload: payload.length > door.config.limits.event_bytes ? "" : payload,
  };
  return {
    type: "rejected",
    id,
    received_at: delivery.now,
    producer: delivery.producer,
    rejection: canonicalJson(record),
  };
}
