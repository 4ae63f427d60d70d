import { EVENT_TYPES } from "../../schemas/index.ts";
import { findFlaw } from "../json/bounds.ts";
import { canonicalJson, isObject, type JsonObject, ownValue } from "../json/canonical.ts";
import { fieldName, sentence, shorten } from "../json/schema-errors.ts";
import { ALL_FIELD_COLUMNS } from "../store/event-columns.ts";
import { addSharedValues, type DeliveryContext, type Door, findRequiredPlaceholder, type Rejection } from "./admit.ts";
import { CONTEXT_FIELDS, EVENT_FIELDS } from "./fields.ts";
import { clearPlaceholders } from "./placeholders.ts";
import type { InboxRow } from "./row.ts";
import type { HashUser } from "./user-hash.ts";

const KNOWN_FIELDS = new Set([...EVENT_FIELDS, "received_at"]);
const KNOWN_CONTEXT = new Set<string>(CONTEXT_FIELDS);
const PERSONAL_FIELDS = new Set<string>(
  ALL_FIELD_COLUMNS.filter(({ needsConsent }) => needsConsent).map(({ name }) => name),
);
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
  const impersonal = (fields: Iterable<string>): string[] => [...fields].filter((field) => !PERSONAL_FIELDS.has(field));
  return {
    ...pickScalars(event, impersonal(KNOWN_FIELDS)),
    context: isObject(event.context) ? pickScalars(event.context, impersonal(CONTEXT_FIELDS)) : undefined,
    candidates: Array.isArray(event.candidates)
      ? event.candidates.map((candidate) => pickScalars(candidate, CANDIDATE_FIELDS))
      : undefined,
  };
}

/**
 * Hashes everything in a malformed event that may be a user id: at any depth, and under misspelt names such as `userId`,
 * since either mistake may be why it was rejected. If `known` is given, text and numbers under all other names are hashed
 * too. The properties that the configuration drops are likewise removed at any depth.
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

/** Hashes only the real user fields, for an event that passed the built-in schema. A replay stores the result as it is. */
function hashUserFields(event: JsonObject, hashUser: HashUser): JsonObject {
  const hashed = (id: unknown): unknown => (id === null || id === undefined ? id : hashUser(id as string));
  return { ...event, user_id: hashed(event.user_id), key: event.entity === "user" ? hashed(event.key) : event.key };
}

function payloadOf(event: JsonObject, mustStrip: boolean, isWellFormed: boolean, door: Door): unknown {
  if (mustStrip) return strip(event);
  if (isWellFormed) return hashUserFields(event, door.hashUser);
  return hashAnyUser(event, door, event.user_id ? undefined : KNOWN_FIELDS);
}

/** Erasure follows the ids in quarantine too. Strangers share a placeholder, so one left in would get their events erased. */
function withoutPlaceholders(event: JsonObject): JsonObject {
  const copy = { ...event };
  clearPlaceholders(copy);
  for (let field = findRequiredPlaceholder(copy); field; field = findRequiredPlaceholder(copy)) copy[field] = undefined;
  return copy;
}

/**
 * A rejected event as a row of the inbox, so that it shares the fsync of the events around it. A payload longer than
 * `room` is left out, unless a replay needs it.
 */
export function quarantineRow(
  id: string,
  input: unknown,
  rejection: Rejection,
  delivery: DeliveryContext,
  door: Door,
  room = Infinity,
): InboxRow {
  const { limits } = door.config;
  const event = isObject(input) ? withoutPlaceholders(addSharedValues(input, delivery, door.config)) : {};
  const storable = rejection.code !== "over_limit" && !findFlaw(event, limits, Number.MAX_VALUE);
  const breaksOnlyTeamSchema = rejection.code === "team_schema";
  // An event that broke only a team's schema has passed the consent check, so it is kept as it would have been stored.
  const mayKeep = breaksOnlyTeamSchema ? event.consent !== false : event.consent === true;
  const mustStrip = !mayKeep || !storable;
  const longest = breaksOnlyTeamSchema ? limits.event_bytes : Math.min(limits.event_bytes, room);
  const payload = longest > 0 ? canonicalJson(payloadOf(event, mustStrip, breaksOnlyTeamSchema, door)) : "";
  const isKept = longest > 0 && payload.length <= longest;
  const stripped = !isKept || !storable || (mustStrip && payload !== canonicalJson(event));
  const [head = ""] = rejection.path;
  // Erasure finds a row by the ids in its payload. If those were removed, the message must not quote personal data either.
  const quotesPerson =
    mustStrip || !isKept
      ? PERSONAL_FIELDS.has(head) || rejection.path.includes("inputs") || !KNOWN_FIELDS.has(head)
      : head === "user_id" || head === "key";
  const record = {
    event_type: EVENT_TYPES.find((type) => type === event.type),
    event_id: idText(ownValue(input, "id")),
    app_version: idText(ownValue(event.context, "app_version")),
    platform: idText(ownValue(event.context, "platform")),
    code: rejection.code,
    field: fieldName(rejection.path),
    message: sentence(quotesPerson ? { ...rejection, got: undefined } : rejection),
    schema_owner: rejection.schemaOwner,
    stripped,
    // An imported event cannot be replayed: its file's row was rejected whole, and only one of that row's events is here.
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
