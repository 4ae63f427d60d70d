import { v7 as uuid } from "uuid";
import { createLogger, type Fields, type Impression, type Logger, type LoggerOptions, type Outcome } from "./core.ts";
import { openDevice } from "./device.ts";
import { post, routeAt } from "./transport.ts";
import { type Threshold, watchVisibility } from "./visibility.ts";

export type { Fields, Impression, Outcome, Problem, Report } from "./core.ts";

export interface TrackerOptions extends Pick<LoggerOptions, "context" | "onProblem" | "lingerMs" | "queue"> {
  url: string;
  /** The client key, which is public. */
  key: string;
  /** Without it, events carry nothing personal and never become examples, and nothing is kept on the device. */
  consent: boolean;
  user_id?: Impression["user_id"];
  /** Keep it equal to the dataset's `visible`. */
  visible?: Partial<Threshold>;
}

export interface Observed {
  /** The impression's id. */
  id: string;
  /** Logs an outcome of this impression, and the impression itself if it is not logged yet. */
  outcome(action: string, fields?: Partial<Fields<Outcome>>): string;
  stop(): void;
}

export interface Tracker extends Pick<Logger, "flush"> {
  /** Logs an impression once the element has been seen or is clicked, and each click as `clickAction`, unless null. */
  observe(element: Element, fields: Omit<Fields<Impression>, "id" | "time">, clickAction?: string | null): Observed;
  /** With an `item_id`, it names the impression of that item that was last acted on, or else last seen. */
  outcome(action: string, fields?: Partial<Fields<Outcome>>): string;
  /** Null after signing out. */
  identify(userId: Impression["user_id"]): void;
  /** Withdrawing it clears what is on the device. */
  setConsent(consent: boolean): void;
}

interface Showing {
  id: string;
  isLogged?: boolean;
  session_id?: string;
}

type Remembered = [item: string, impression: string, at: number, user: string];

const SESSION_GAP_MS = 1_800_000;
const REMEMBERED_MS = 30 * 86_400_000;
const MOST_REMEMBERED = 200;
const MOST_SHOWINGS = 5000;
/** Requests that outlive the page share 64 KB, and two are sent when it hides. */
const BATCH_BYTES = 30_000;

export function createTracker({ url, key, consent, user_id, visible, context, ...options }: TrackerOptions): Tracker {
  const threshold = { fraction: 0.5, ms: 1000, ...visible };
  const device = openDevice(url, () => consent);
  const showings = new Map<string, Showing>();
  const observed = new WeakMap<Element, Observed>();
  const logger = createLogger({
    ...options,
    storage: device.queue,
    context: { platform: "web", locale: navigator.language, ...context },
    batch: { events: 500, bytes: BATCH_BYTES },
    // Plain text with the key in the URL needs no preflight, for which a closing page has no time.
    transport: (body, signal) =>
      post(routeAt(url, `events?key=${encodeURIComponent(key)}`), {
        body,
        signal,
        credentials: "omit",
        keepalive: new Blob([body]).size < BATCH_BYTES + 100,
      }),
  });
  const user = (): string => String(user_id ?? "");
  const listOf = (name: string): Remembered[] =>
    [device.get<Remembered[]>(name) || []].flat().filter(Array.isArray) as Remembered[];

  function person(): { consent: boolean; user_id: Impression["user_id"]; session_id: string } {
    const { id = "", at = 0, by = "" } = device.get<{ id: string; at: number; by: string }>("session") || {};
    // Signing in continues a session. Signing out, or another user, ends it.
    const session_id = Math.abs(Date.now() - at) <= SESSION_GAP_MS && (!by || by === user()) ? id : uuid();
    device.set("session", { id: session_id, at: Date.now(), by: user() });
    return { consent: consent === true, user_id, session_id };
  }

  function remember(name: string, item: string, id: string): void {
    const others = listOf(name).filter(([known]) => known !== item);
    device.set(name, [[item, id, Date.now(), user()], ...others].slice(0, MOST_REMEMBERED));
  }

  const recall = (item: string): string | undefined =>
    [...listOf("acted"), ...listOf("seen")].find(
      ([known, , at, by]) => known === item && Date.now() - at < REMEMBERED_MS && (!by || by === user()),
    )?.[1];

  /** An item that a list draws again for the same request and position is the same impression. */
  function showingOf({ request_id, item_id, position }: Omit<Fields<Impression>, "id" | "time">): Showing {
    const name = `${request_id} ${position} ${item_id}`;
    const showing = showings.get(name) ?? { id: uuid() };
    if (request_id) showings.set(name, showing);
    if (showings.size > MOST_SHOWINGS) showings.delete(showings.keys().next().value ?? "");
    return showing;
  }

  function leave(): void {
    if (document.hidden) logger.sendNow(2);
  }

  document.addEventListener("visibilitychange", leave);
  addEventListener("pagehide", () => {
    logger.sendNow(2);
    device.mark(false);
  });
  addEventListener("pageshow", logger.resume);
  addEventListener("online", () => logger.sendNow());
  setInterval(logger.resume, 30_000);

  return {
    flush: logger.flush,
    identify(id) {
      user_id = id;
    },
    setConsent(given) {
      if (consent && !given) device.clear();
      consent = given;
      void logger.resume();
    },
    outcome(action, fields = {}) {
      const id = logger.outcome({ impression_id: recall(String(fields.item_id)), ...person(), ...fields, action });
      leave();
      return id;
    },
    observe(element, fields, clickAction = "click") {
      const showing = showingOf(fields);
      const [{ id }, item, earlier] = [showing, String(fields.item_id), observed.get(element)];
      if (earlier?.id === id) return earlier;
      earlier?.stop();
      const listening = new AbortController();
      const watch = watchVisibility(element, threshold, (fraction) =>
        show({ visible_fraction: fraction, visible_ms: threshold.ms }),
      );

      function show(measured?: Partial<Impression>): void {
        const time = watch.since();
        watch.stop();
        if (showing.isLogged) return;
        const who = person();
        Object.assign(showing, { isLogged: true, session_id: who.session_id });
        logger.impression({ ...who, ...fields, ...measured, id, time });
        remember("seen", item, id);
      }

      const handle: Observed = {
        id,
        outcome(action, own) {
          show();
          remember("acted", item, id);
          // A long watch belongs to the session in which it began.
          const { session_id } = showing;
          const shared = { item_id: fields.item_id, context: fields.context, impression_id: id };
          const outcomeId = logger.outcome({ ...person(), session_id, ...shared, ...own, action });
          leave();
          return outcomeId;
        },
        stop() {
          watch.stop();
          listening.abort();
          if (observed.get(element) === handle) observed.delete(element);
        },
      };
      // In the capture phase, so that the app's own handlers cannot hide it. The middle button opens a new tab.
      for (const type of clickAction ? ["click", "auxclick"] : []) {
        const onClick = (event: Event): unknown =>
          (event as MouseEvent).button === 2 || handle.outcome(String(clickAction));
        element.addEventListener(type, onClick, { capture: true, signal: listening.signal });
      }
      observed.set(element, handle);
      return handle;
    },
  };
}
