import type { DeliveryContext, Rejection } from "../../lib/events/admit.ts";
import { clockCorrection } from "../../lib/events/clock-correction.ts";
import { CONTEXT_FIELDS } from "../../lib/events/fields.ts";
import type { Limits } from "../../lib/events/limits.ts";
import { isObject, type JsonObject } from "../../lib/json/canonical.ts";
import { createValidator, describeError } from "../../lib/json/schema-errors.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";
import { batchSchema } from "../../schemas/index.ts";
import type { Batch } from "../../schemas/types/batch.ts";

/** Stands for a line of NDJSON that is not JSON. */
export const UNREADABLE = Symbol("unreadable");

export interface Envelope {
  events: unknown[];
  shared: Pick<DeliveryContext, "consent" | "context" | "correction">;
  /** A fault in the batch's own fields. It rejects every event, so that they reach quarantine and health. */
  fault?: Rejection;
}

const validateBatch = createValidator().compile<Batch>(batchSchema);

function checkCount(count: number, limits: Limits): void {
  if (count <= limits.batch_events) return;
  throw new UserError("too_large", `The batch has ${count} events, and the limit is ${limits.batch_events}. Split it.`);
}

export function parseLine(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return UNREADABLE;
  }
}

export function openLines(text: string, limits: Limits): Envelope {
  // Not `split`, which would make a string of each of millions of blank lines.
  const lines = text.match(/\S[^\n]*/g) ?? [];
  checkCount(lines.length, limits);
  const events = lines.map(parseLine);
  if (events.length > 0 && events.every((event) => event === UNREADABLE)) {
    throw new UserError("invalid", "The content type says NDJSON, and no line of the body is JSON");
  }
  return { events, shared: { correction: 0 } };
}

/** The valid members of a faulty batch's context. They are copied into every event, so invalid ones are left out. */
function validContext(context: unknown): Batch["context"] {
  if (!isObject(context)) return undefined;
  const members = CONTEXT_FIELDS.map((name) => [name, context[name]] as const);
  return Object.fromEntries(
    members.filter(([name, value]) => value !== undefined && validateBatch({ events: [], context: { [name]: value } })),
  );
}

function openBatch(batch: JsonObject, events: unknown[], now: number): Envelope {
  const error = validateBatch(batch) ? undefined : validateBatch.errors?.[0];
  const correction = error ? describeError(error) : clockCorrection(batch, now);
  const consent = typeof batch.consent === "boolean" ? batch.consent : undefined;
  const context = error ? validContext(batch.context) : (batch.context as Batch["context"]);
  if (typeof correction === "number") return { events, shared: { consent, context, correction } };
  const fault: Rejection = { ...correction, code: error ? "schema" : "time", rule: `of the batch ${correction.rule}` };
  // The faulty field may be a misspelt `consent: false`, so nothing personal is kept unless consent was given.
  return { events, shared: { consent: consent ?? false, context, correction: 0 }, fault };
}

/** The body is one event, a list of events or a batch. */
export function openJson(text: string, limits: Limits, now: number): Envelope {
  if (text.startsWith("\x1f")) throw new UserError("invalid", "The body looks gzipped: send Content-Encoding: gzip");
  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch (error) {
    throw new UserError(
      "invalid",
      `The body is not JSON: ${messageOf(error)}. NDJSON needs the content type application/x-ndjson.`,
    );
  }
  const batch = isObject(body) && "events" in body && !("type" in body) ? body : undefined;
  const events = batch ? batch.events : isObject(body) ? [body] : body;
  if (!Array.isArray(events)) {
    throw new UserError(
      "invalid",
      'The body must be an event, a list of events, or a batch with a list under "events"',
    );
  }
  checkCount(events.length, limits);
  return batch ? openBatch(batch, events, now) : { events, shared: { correction: 0 } };
}
