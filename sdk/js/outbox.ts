import type { ErrorBody, EventReceipt } from "../../schemas/types/api.ts";
import { encode, type Fields, type Impression, type JoineryEvent, withoutPerson } from "./events.ts";
import { uuid } from "./ids.ts";
import { FLUSH_TIMEOUT_MS, LONGEST_BACKOFF_MS, LONGEST_PAUSE_MS } from "./limits.ts";
import { createQueue, type Entry, type Limits } from "./queue.ts";
import type { Answer, Transport } from "./transport.ts";

/** Keeps unsent events across restarts. Each method may be asynchronous, and may throw. */
export interface QueueStorage {
  /** What an earlier run left, as keys and values. */
  load(): Iterable<readonly [string, string]> | Promise<Iterable<readonly [string, string]>>;
  save(key: string, json: string): unknown;
  remove(key: string): unknown;
}

export interface Problem {
  /**
   * `rejected`, `dropped` and `undelivered` events are lost. With the other kinds they are kept, and it is reported
   * once.
   */
  kind: "rejected" | "dropped" | "undelivered" | "retrying" | "storage";
  message: string;
  events: JoineryEvent[];
}

export interface Report {
  /** No event has been rejected or dropped, and none is waiting. */
  ok: boolean;
  /** Counted since the logger was made. */
  delivered: number;
  rejected: number;
  dropped: number;
  /** The events that were logged before the call and are still not confirmed. */
  undelivered: JoineryEvent[];
}

export interface LoggerOptions {
  transport: Transport;
  storage?: QueueStorage;
  /** The default for events without their own `consent`. */
  consent?: boolean;
  /** Defaults for each event's `context`. */
  context?: Impression["context"];
  /** By default, a warning on the console. */
  onProblem?(problem: Problem): void;
  /** How long an event waits for others to be sent with. */
  lingerMs?: number;
  batch?: Limits;
  queue?: Limits;
  /** The wall clock, for `time` and `sent_at`. Waits do not use it. */
  clock?(): number;
}

interface OutboxOptions extends Omit<LoggerOptions, "transport"> {
  /** It must give up on a request that takes too long. */
  transport(body: string): Promise<Answer>;
}

/** Holds events until the collector has answered for them. */
export interface Outbox {
  /** Returns the event's id at once, and never throws. `redact` gives what may be sent of it without consent. */
  log<Type extends JoineryEvent["type"]>(
    type: Type,
    fields: Fields<Extract<JoineryEvent, { type: Type }>>,
    redact?: (event: object) => object,
  ): string;
  /** Calls `onProblem`, and never rejects. */
  tell(kind: Problem["kind"], message: string, events?: JoineryEvent[]): Promise<void>;
  /** Resolves when what was logged so far has been answered, or the time is up. */
  flush(timeoutMs?: number): Promise<Report>;
  /** Starts up to `requests` now, unless the collector asked for a pause. For when the app hides or is online again. */
  sendNow(requests?: number): void;
  /** Queues the events that are in the storage. It is called once at the start. */
  resume(): Promise<void>;
}

function parse<Value>(text: string): Partial<Value> {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return {};
  }
}

const eventsOf = (entries: Entry[]): JoineryEvent[] => entries.map((entry) => JSON.parse(entry.json));

/** Once `isClosed`, it sends nothing more and drops what is logged. */
export function createOutbox(
  {
    transport,
    storage,
    consent,
    context,
    onProblem = ({ kind, message }) => console.warn(`Joinery (${kind}): ${message}`),
    lingerMs = 1000,
    batch: batchLimits = { events: 500, bytes: 1e6 },
    queue: queueLimits = { events: 1000, bytes: 1e6 },
    clock = Date.now,
  }: OutboxOptions,
  isClosed = (): boolean => false,
): Outbox {
  const queue = createQueue();
  const counts = { delivered: 0, rejected: 0, dropped: 0 };
  let requests = 0;
  const flushes = new Set<() => void>();
  let timer: ReturnType<typeof setTimeout> | undefined;
  let maxEvents = batchLimits.events;
  let failures = 0;
  let pausedUntil = 0;
  let storageFailed = false;

  async function tell(kind: Problem["kind"], message: string, events: JoineryEvent[] = []): Promise<void> {
    try {
      await onProblem({ kind, message, events });
    } catch {
      // The app's own fault must not stop delivery.
    }
  }

  async function withStorage(work: (storage: QueueStorage) => unknown): Promise<void> {
    try {
      if (storage) await work(storage);
    } catch (error) {
      if (!storageFailed) void tell("storage", `The queue cannot be saved: ${error}`);
      storageFailed = true;
    }
  }

  function finish(entry: Entry, result: keyof typeof counts, message = ""): void {
    queue.remove(entry);
    counts[result]++;
    void withStorage((storage) => storage.remove(entry.key));
    if (result !== "delivered") void tell(result, message, eventsOf([entry]));
  }

  function sendIn(ms: number): void {
    clearTimeout(timer);
    timer = setTimeout(sendNow, ms);
    timer.unref?.();
  }

  function backOff(answer: Answer, message: string): void {
    // A client error is reported at once. Being offline or a busy collector is reported only at the third failure.
    const isClientError = answer.status > 0 && answer.status < 500 && answer.status !== 429;
    if (++failures === (isClientError ? 1 : 3)) void tell("retrying", message);
    const pause = Math.min(Number(answer.retryAfter) * 1000 || 0, LONGEST_PAUSE_MS);
    pausedUntil = performance.now() + pause;
    sendIn(pause + Math.min(500 * 2 ** failures, LONGEST_BACKOFF_MS) * (0.5 + Math.random() / 2));
  }

  async function send(batch: Entry[]): Promise<void> {
    requests++;
    for (const entry of batch) entry.isSending = true;
    let answer: Answer = { status: 0, body: "" };
    try {
      answer = await transport(`{"sent_at":${clock()},"events":[${batch.map((entry) => entry.json)}]}`);
    } catch {
      // No answer.
    }
    requests--;
    for (const entry of batch) entry.isSending = false;
    if (isClosed()) return;

    const {
      accepted,
      rejected,
      message = answer.status ? `Status ${answer.status}` : "No answer",
    } = parse<EventReceipt & ErrorBody>(answer.body);
    // Only a receipt counts: a hotel's login page answers 200 too.
    if (typeof accepted === "number" && Array.isArray(rejected)) {
      batch.forEach((entry, index) => {
        const rejection = rejected.find((each) => each.index === index);
        finish(entry, rejection ? "rejected" : "delivered", rejection?.message);
      });
      maxEvents = Math.min(batchLimits.events, maxEvents + 1);
    } else if (answer.status !== 400 && answer.status !== 413) {
      return backOff(answer, message);
    } else if (batch.length > 1) {
      maxEvents = Math.ceil(batch.length / 2);
    } else {
      for (const entry of batch) finish(entry, "dropped", message);
    }
    failures = 0;
    for (const check of flushes) check();
    // A trickle of new events waits, so that it is not sent one by one.
    if (batch.length >= maxEvents || flushes.size || queue.isOver({ events: batch.length, bytes: batchLimits.bytes }))
      sendNow();
    else if (queue.spare()) sendIn(lingerMs);
  }

  function sendNow(atOnce = 1): void {
    clearTimeout(timer);
    timer = undefined;
    const pause = pausedUntil - performance.now();
    if (pause > 0) sendIn(pause);
    else
      while (!isClosed() && requests < atOnce) {
        const batch = queue.batch({ ...batchLimits, events: maxEvents });
        if (!batch[0]) return;
        void send(batch);
      }
  }

  function enqueue(key: string, json: string, type: string): void {
    const entry = {
      key,
      json,
      bytes: new TextEncoder().encode(json).length,
      isOutcome: type === "outcome",
    };
    if (isClosed() || entry.bytes > queueLimits.bytes) {
      finish(entry, "dropped", isClosed() ? "The logger is closed" : "The event is too large");
      return;
    }
    queue.add(entry);
    while (queue.isOver(queueLimits)) finish(queue.spare() ?? entry, "dropped", "The queue is full");
    if (!failures && !requests && queue.isOver(batchLimits)) sendIn(0);
    else if (!timer) sendIn(lingerMs);
  }

  function log(type: JoineryEvent["type"], fields: Fields<JoineryEvent>, redact = withoutPerson): string {
    const key = uuid();
    try {
      const event = {
        ...fields,
        type,
        id: fields.id ?? key,
        time: fields.time ?? clock(),
        consent: fields.consent ?? consent,
        context: (context ?? fields.context) && { ...context, ...fields.context },
      };
      const json = encode(event.consent === false ? redact(event) : event);
      void withStorage((storage) => storage.save(key, json));
      enqueue(key, json, type);
      return String(event.id);
    } catch (error) {
      counts.dropped++;
      void tell("dropped", `The ${type} cannot be written as JSON: ${error}`);
      return key;
    }
  }

  const resume = (): Promise<void> =>
    withStorage(async (storage) => {
      for (const [key, json] of await storage.load()) {
        const { type } = parse<JoineryEvent>(json);
        if (!type) await storage.remove(key);
        else if (!isClosed() && !queue.has(key)) enqueue(key, json, type);
      }
    });
  const resumed = resume();

  async function flush(timeoutMs = FLUSH_TIMEOUT_MS): Promise<Report> {
    await resumed;
    const logged = queue.all();
    const left = (): Entry[] => logged.filter((entry) => queue.has(entry.key));
    await new Promise<void>((resolve) => {
      const end = (): void => {
        flushes.delete(check);
        clearTimeout(deadline);
        resolve();
      };
      const check = (): unknown => left()[0] || end();
      const deadline = setTimeout(end, isClosed() ? 0 : timeoutMs);
      flushes.add(check);
      check();
      sendNow();
    });
    return { ok: !(left().length + counts.rejected + counts.dropped), ...counts, undelivered: eventsOf(left()) };
  }

  return { log, flush, sendNow, resume, tell };
}
