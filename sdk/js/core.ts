import {
  type Attribute,
  type Fields,
  type Impression,
  type Outcome,
  type Prediction,
  withoutPerson,
} from "./events.ts";
import { REQUEST_TIMEOUT_MS } from "./limits.ts";
import { createOutbox, type LoggerOptions, type Outbox, type Report } from "./outbox.ts";
import type { Answer } from "./transport.ts";

export type { Attribute, Fields, Impression, JoineryEvent, Outcome, Prediction } from "./events.ts";
export type { LoggerOptions, Problem, QueueStorage, Report } from "./outbox.ts";
export { type Answer, fetchTransport, type Transport } from "./transport.ts";

/** The methods that log return the event's id at once, and never throw. */
export interface Logger extends Pick<Outbox, "flush" | "sendNow" | "resume"> {
  impression(fields: Fields<Impression>): string;
  prediction(fields: Fields<Prediction>): string;
  outcome(fields: Fields<Outcome>): string;
  attribute(fields: Fields<Attribute>): string;
  /** Flushes and stops. */
  close(timeoutMs?: number): Promise<Report>;
}

function redactPrediction(event: object): object {
  const candidates = (event as Prediction).candidates?.map(({ inputs, ...candidate }) => candidate);
  return { ...withoutPerson(event), candidates };
}

function redactAttribute(event: object): object {
  const { entity, values } = event as Attribute;
  return {
    ...withoutPerson(event),
    values: values && {},
    ...((entity === "user" || entity === "session") && { key: "-" }),
  };
}

export function createLogger(options: LoggerOptions): Logger {
  let isClosed = false;
  const requests = new Set<AbortController>();

  /** React Native has no `AbortSignal.timeout`, and closing must end a request too. */
  async function transport(body: string): Promise<Answer> {
    const request = new AbortController();
    const deadline = setTimeout(() => request.abort(), REQUEST_TIMEOUT_MS);
    deadline.unref?.();
    requests.add(request);
    try {
      return await options.transport(body, request.signal);
    } finally {
      clearTimeout(deadline);
      requests.delete(request);
    }
  }

  const { log, flush, sendNow, resume, tell } = createOutbox({ ...options, transport }, () => isClosed);

  return {
    impression: (fields) => log("impression", fields),
    prediction: (fields) => log("prediction", fields, redactPrediction),
    outcome: (fields) => log("outcome", fields),
    attribute: (fields) => log("attribute", fields, redactAttribute),
    flush,
    sendNow,
    resume,
    async close(timeoutMs) {
      const wasOpen = !isClosed;
      // Flush a second time, for events that were logged during the first.
      if ((await flush(timeoutMs)).undelivered.length === 0) await flush(timeoutMs);
      isClosed = true;
      for (const request of requests) request.abort();
      const report = await flush();
      const left = report.undelivered;
      if (wasOpen && left.length > 0)
        void tell("undelivered", `${left.length} events were not confirmed before closing`, left);
      return report;
    },
  };
}
