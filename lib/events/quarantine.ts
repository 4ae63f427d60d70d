import { EVENT_TYPES } from "../../schemas/index.ts";
import { canonicalJson, findFlaw, isObject, type JsonObject, ownValue } from "../json/canonical.ts";
import { fieldName, sentence, shorten } from "../json/schema-errors.ts";
import { addSharedValues, type Delivery, type Door, type Rejection } from "./admit.ts";
import { CONTEXT_FIELDS, EVENT_FIELDS } from "./fields.ts";
import type { InboxRow } from "./row.ts";
import type { HashUser } from "./user-hash.ts";

const KNOWN_FIELDS = new Set([...EVENT_FIELDS, "received_at"]);
const KNOWN_CONTEXT = new Set<string>(CONTEXT_FIELDS);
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

/**
 * At any depth and also under a misspelt name such as `userId`, since either may be why the event was rejected. With
 * `known`, any other name may be a misspelling too. What is to be dropped may also be in the wrong place.
 */
function hashAnyUser(value: unknown, door: Door, known?: ReadonlySet<string>): unknown {
  if (Array.isArray(value)) return value.map((element) => hashAnyUser(element, door));
  if (!isObject(value)) return value;
  const keyIsUser = typeof value.entity !== "string" || /user|^$/i.test(value.entity);
  const entries = Object.entries(value).flatMap(([field, member]) => {
    if (!KNOWN_FIELDS.has(field) && door.config.dropProperties.some((path) => path.at(-1) === field)) return [];
    const mayBeId = known?.has(field) === false && idText(member) !== undefined;
    const namesUser = mayBeId || /user|^uid$/i.test(field) || (field === "key" && keyIsUser);
    if (namesUser && member !== null && member !== undefined)
      return [[field, door.hashUser(typeof member === "string" ? member : canonicalJson(member))]];
    return [[field, hashAnyUser(member, door, known && field === "context" ? KNOWN_CONTEXT : undefined)]];
  });
  return Object.fromEntries(entries);
}

/** For an event whose own fields are sound. A replay stores what this gives. */
function hashUserFields(event: JsonObject, hashUser: HashUser): JsonObject {
  const hashed = (id: unknown): unknown => (id === null || id === undefined ? id : hashUser(id as string));
  return { ...event, user_id: hashed(event.user_id), key: event.entity === "user" ? hashed(event.key) : event.key };
}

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
  const mustStrip = event.consent !== true || !storable;
  const breaksOnlyTeamSchema = rejection.code === "team_schema";
  const payload = canonicalJson(
    mustStrip
      ? strip(event)
      : breaksOnlyTeamSchema
        ? hashUserFields(event, door.hashUser)
        : hashAnyUser(event, door, event.user_id ? undefined : KNOWN_FIELDS),
  );
  const isKept = payload.length <= door.config.limits.event_bytes;
  const stripped = !isKept || !storable || (mustStrip && payload !== canonicalJson(event));
  const [head = ""] = rejection.path;
  const quotesPerson = mustStrip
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
    // Not from an import: its row was rejected whole, and only one of the row's events is here.
    replayable: breaksOnlyTeamSchema && !delivery.imported && !stripped,
    correction: delivery.correction,
    payload: isKept ? payload : "",
  };
  return {
    type: "rejected",
    id,
    received_at: delivery.now,
    producer: delivery.producer,
    rejection: canonicalJson(record),
  };
}
