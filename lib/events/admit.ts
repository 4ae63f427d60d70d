import type { ValidateFunction } from "ajv";
import { EVENT_TYPES, type EventType, eventSchemas } from "../../schemas/index.ts";
import type { Batch } from "../../schemas/types/batch.ts";
import { type Flaw, findFlaw, maxBytesOf } from "../json/bounds.ts";
import { isObject, type JsonObject, valueAt } from "../json/canonical.ts";
import { createValidator, describeError, show, type Violation } from "../json/schema-errors.ts";
import { LOAD_PREFIX } from "../store/loads.ts";
import { clockCorrection, correctEventTime, readTime, type Times } from "./clock-correction.ts";
import type { Limits } from "./limits.ts";
import { clearPlaceholders, isPlaceholder } from "./placeholders.ts";
import { describesPerson, type InboxRow, toRow, type WireEvent } from "./row.ts";
import { findViolation, type TeamSchema } from "./team-schemas.ts";
import type { HashUser } from "./user-hash.ts";

export type RejectionCode = "unreadable" | "over_limit" | "not_allowed" | "schema" | "team_schema" | "consent" | "time";

export interface Rejection extends Violation {
  code: RejectionCode;
  schemaOwner?: string;
}

/** The part of the configuration that the checks read. */
export interface DoorSettings {
  defaultConsent?: boolean;
  /** Paths into `properties`. */
  dropProperties: string[][];
  limits: Limits;
  teamSchemas: TeamSchema[];
}

/** What `admit` needs of a project. */
export interface Door {
  config: DoorSettings;
  hashUser: HashUser;
}

/** How some events arrived, and what they share. */
export interface DeliveryContext extends Pick<Batch, "consent" | "context"> {
  now: number;
  producer: string;
  allowedTypes: readonly EventType[];
  /** From the batch's `sent_at` or `clock_offset_ms`. */
  correction: number;
  /** The size of the whole delivery. If that is within the limit for one event, its events need not be measured. */
  bytes: number;
  imported: boolean;
}

/**
 * An event's row, or why it was rejected. If placeholders such as "undefined" were cleared from its ids, `literal` is the row
 * with them left in. An import hashes that row to generate an id.
 */
export type Verdict =
  | { row: InboxRow; literal?: InboxRow; rejection?: undefined }
  | { row?: undefined; literal?: undefined; rejection: Rejection };

const ajv = createValidator();

/** Compiles each schema when it is first needed: compiling is slow, and most commands check no event. */
function compiledOnUse(adapt: (schema: JsonObject) => JsonObject): (type: EventType) => ValidateFunction<WireEvent> {
  const compiled: Partial<Record<EventType, ValidateFunction<WireEvent>>> = {};
  return (type) => (compiled[type] ??= ajv.compile<WireEvent>(adapt(eventSchemas[type])));
}

const liveValidator = compiledOnUse((schema) => schema);
/** An imported event may have `received_at`, and an imported impression may lack `position`. */
const importValidator = compiledOnUse((schema) => {
  const properties = schema.properties as Record<string, JsonObject>;
  const position = properties.position && { position: { ...properties.position, type: ["integer", "null"] } };
  return {
    ...schema,
    required: (schema.required as string[]).filter((field) => field !== "position"),
    properties: { ...properties, ...position, received_at: { type: ["string", "number", "null"] } },
  };
});

const isGiven = (value: unknown): boolean => value !== undefined && value !== null;

/**
 * Fills in what the batch or the configuration supplies, and drops the properties that are not to be kept. In place:
 * copying an event costs more than checking it.
 */
export function addSharedValues(event: JsonObject, delivery: DeliveryContext, config: DoorSettings): JsonObject {
  const consent = event.consent ?? delivery.consent ?? config.defaultConsent;
  if (consent !== undefined) event.consent = consent;
  for (const path of config.dropProperties) {
    const holder = valueAt(event.properties, path.slice(0, -1));
    if (isObject(holder)) delete holder[path.at(-1) ?? ""];
  }
  if (delivery.context && (isObject(event.context) || !isGiven(event.context))) {
    const own = Object.entries(event.context ?? {}).filter(([, value]) => value !== null);
    event.context = own.length ? { ...delivery.context, ...Object.fromEntries(own) } : delivery.context;
  }
  return event;
}

/** Features add numbers up, across people. No sum of numbers within this range overflows. */
const LARGEST_NUMBER = 1e100;

function describeFlaw({ kind, path }: Flaw, limits: Limits, largest: number): Rejection {
  if (kind === "number") {
    // An outcome's `value` has a narrower range in its schema, so the message gives that one.
    const range = path.join() === "value" ? "-1e15 and 1e15" : "-1e100 and 1e100";
    return {
      code: "schema",
      path,
      rule: `must be a finite number${largest === LARGEST_NUMBER ? ` between ${range}` : ""}`,
    };
  }
  const rules = {
    nesting: `is nested beyond the limit of ${limits.nesting} levels`,
    name_length: `has a name longer than the limit of ${limits.name_length} characters`,
    object_members: `has an object with more than the limit of ${limits.object_members} members`,
  };
  return { code: "over_limit", path: path.slice(0, 1), rule: `${path.length ? "" : "the event "}${rules[kind]}` };
}

function checkLimits(event: JsonObject, { bytes }: DeliveryContext, { limits }: DoorSettings): Rejection | undefined {
  // Models mask an item with the lowest float, so a prediction's numbers and an impression's score may be any finite
  // number. The schema checks that of the score, and a feature ignores one that is too large to add up.
  const largest = event.type === "prediction" ? Number.MAX_VALUE : LARGEST_NUMBER;
  const isMasked = typeof event.score === "number" && Math.abs(event.score) > largest;
  const flaw = findFlaw(isMasked ? { ...event, score: null } : event, limits, largest);
  if (flaw) return describeFlaw(flaw, limits, largest);
  if (bytes <= limits.event_bytes || maxBytesOf(event) <= limits.event_bytes) return undefined;
  if (Buffer.byteLength(JSON.stringify(event)) <= limits.event_bytes) return undefined;
  return { code: "over_limit", path: [], rule: `the event is larger than the limit of ${limits.event_bytes} bytes` };
}

function checkType({ type, events }: JsonObject, { allowedTypes }: DeliveryContext): Rejection | undefined {
  if (allowedTypes.includes(type as EventType)) return undefined;
  if (EVENT_TYPES.includes(type as EventType)) {
    return { code: "not_allowed", path: ["type"], rule: `${type} needs a server key; a client key is public` };
  }
  if (events) return { code: "schema", path: [], rule: "a batch must be the whole body, as JSON and not NDJSON" };
  return { code: "schema", path: ["type"], rule: `must be one of ${EVENT_TYPES.join(", ")}`, got: show(type) };
}

function checkSchema(event: JsonObject, { imported }: DeliveryContext): Rejection | undefined {
  if (!imported && isGiven(event.received_at)) {
    return { code: "schema", path: ["received_at"], rule: "is stamped by the collector; only an import may set it" };
  }
  const validate = (imported ? importValidator : liveValidator)(event.type as EventType);
  const error = validate(event) ? undefined : validate.errors?.[0];
  if (!error) return undefined;
  // A required field is often missing because it is misspelt, and the misspelling is the better clue.
  const known = error.keyword === "required" && isObject(error.data) ? error.parentSchema?.properties : undefined;
  const stray = known && Object.keys(error.data as JsonObject).find((field) => !Object.hasOwn(known, field));
  const violation = describeError(error);
  const rule = stray ? `${violation.rule} (and ${show(stray)} is not a known field)` : violation.rule;
  return { code: "schema", ...violation, rule, schemaOwner: String(eventSchemas[event.type as EventType]["x-owner"]) };
}

const ID_FIELDS = ["id", "user_id", "session_id", "item_id", "request_id", "impression_id", "key"];

const isDamaged = (id: unknown): boolean => typeof id === "string" && (!id.isWellFormed() || id.includes("\ufffd"));

/** Broken Unicode is repaired in other text. In an id it is rejected, since repair could make two different ids equal. */
function checkIds(event: JsonObject): Rejection | undefined {
  if (event.type === "attribute" && String(event.id).startsWith(LOAD_PREFIX))
    return { code: "schema", path: ["id"], rule: `must not begin with ${LOAD_PREFIX}, as the rows of snapshots do` };
  const broken = ID_FIELDS.find((field) => isDamaged(event[field]));
  return broken
    ? { code: "schema", path: [broken], rule: "holds a broken character: send whole UTF-8 text" }
    : undefined;
}

/** The name of an id that the event cannot do without, if it holds a placeholder. */
export function findRequiredPlaceholder(event: JsonObject): string | undefined {
  if (isPlaceholder(event.id)) return "id";
  if (event.type === "prediction" && isPlaceholder(event.request_id)) return "request_id";
  return describesPerson(event) && isPlaceholder(event.key) ? "key" : undefined;
}

function checkPlaceholders(event: JsonObject): Rejection | undefined {
  const field = findRequiredPlaceholder(event);
  if (!field) return undefined;
  return { code: "schema", path: [field], rule: `is required, and ${show(event[field])} is a placeholder, not an id` };
}

/**
 * Rejects near misses such as `Users` or `session_id`, under which a person's key would be stored unhashed and without
 * consent.
 */
function checkEntity({ entity }: JsonObject): Rejection | undefined {
  const meant =
    typeof entity === "string" ? /^\s*(user|session)(s|_?id)?\s*$/i.exec(entity)?.[1]?.toLowerCase() : undefined;
  return meant && meant !== entity
    ? { code: "schema", path: ["entity"], rule: `must be ${meant}`, got: show(entity) }
    : undefined;
}

function checkConsent(event: WireEvent): Rejection | undefined {
  const personal = isGiven(event.user_id) || isGiven(event.session_id) || describesPerson(event);
  if (!personal || isGiven(event.consent)) return undefined;
  const rule = "is required with a user or session: set it on the event or its batch, or set default_consent";
  return { code: "consent", path: ["consent"], rule };
}

function checkTeamSchemas(event: WireEvent, { teamSchemas }: DoorSettings): Rejection | undefined {
  const version = event.schema_version ?? 1;
  const covering = teamSchemas.filter((schema) => schema.covers(event));
  const known = covering.length ? covering : teamSchemas.filter((schema) => schema.type === event.type);
  if (version !== 1 && !known.some((schema) => schema.version === version)) {
    const versions = [...new Set([1, ...known.map((schema) => schema.version)])].join(", ");
    const rule = `must be a version declared under schemas (${versions})`;
    return { code: "team_schema", path: ["schema_version"], rule, got: String(version), schemaOwner: known[0]?.owner };
  }
  // Without consent the parts that these schemas describe are not stored, and a careful app does not send them.
  if (event.consent === false) return undefined;
  for (const schema of covering) {
    const violation = schema.version === version && findViolation(schema, event);
    if (violation) return { code: "team_schema", ...violation, schemaOwner: schema.owner };
  }
  return undefined;
}

function correctedTimes(event: WireEvent & { received_at?: unknown }, delivery: DeliveryContext): Times | Violation {
  let receivedAt = delivery.imported ? undefined : delivery.now;
  if (isGiven(event.received_at)) {
    const stated = readTime("received_at", event.received_at);
    if (typeof stated !== "number") return stated;
    if (stated > delivery.now) return { path: ["received_at"], rule: "is in the future", got: show(event.received_at) };
    receivedAt = stated;
  }
  const hints = receivedAt === undefined ? { clock_offset_ms: event.clock_offset_ms } : event;
  const hasOwnHints = isGiven(event.sent_at) || isGiven(event.clock_offset_ms);
  const correction = hasOwnHints ? clockCorrection(hints, receivedAt ?? delivery.now) : delivery.correction;
  return typeof correction === "number"
    ? correctEventTime(event.time, correction, receivedAt, delivery.now)
    : correction;
}

/** Checks an event, corrects its clock and makes its row. Posted, imported and replayed events all pass through here. */
export function admit(input: unknown, delivery: DeliveryContext, { config, hashUser }: Door): Verdict {
  if (!isObject(input)) return { rejection: { code: "schema", path: [], rule: "an event must be a JSON object" } };
  const event = addSharedValues(input, delivery, config) as unknown as WireEvent;
  const malformed =
    checkLimits(input, delivery, config) ??
    checkType(input, delivery) ??
    checkSchema(input, delivery) ??
    checkIds(input) ??
    checkPlaceholders(input) ??
    checkEntity(input);
  if (malformed) return { rejection: malformed };
  const placeholders = clearPlaceholders(input);
  const rejection = checkConsent(event) ?? checkTeamSchemas(event, config);
  if (rejection) return { rejection };
  const times = correctedTimes(event, delivery);
  if ("rule" in times) return { rejection: { code: "time", ...times } };
  const row = toRow(event, times, delivery.producer, hashUser);
  if (!placeholders) return { row };
  row.had_placeholder = true;
  return { row, literal: toRow({ ...event, ...placeholders }, times, delivery.producer, hashUser) };
}
