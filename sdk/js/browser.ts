import { openDevice } from "./device.ts";
import type { Fields, Impression, Outcome } from "./events.ts";
import { idText } from "./ids.ts";
import { BATCH_BYTES, ECHO_MS, REQUEST_TIMEOUT_MS } from "./limits.ts";
import { createOutbox, type LoggerOptions, type Outbox } from "./outbox.ts";
import { type CardFields, createShowings, type Showing } from "./showings.ts";
import { post, routeAt } from "./transport.ts";
import { createWatcher, type Threshold } from "./visibility.ts";
import { createVisitor, type Remembered } from "./visitor.ts";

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
  /** The impression's id. A card that was logged gets another when the user changes or consent is given. */
  readonly id: string;
  /** Logs an outcome of this impression, and the impression itself if it is not logged yet. */
  outcome(action: string, fields?: Partial<Fields<Outcome>>): string;
  stop(): void;
}

export interface Tracker extends Pick<Outbox, "flush"> {
  /** Logs an impression once the element has been seen or is clicked, and each click as `clickAction`, unless null. */
  observe(element: Element, fields: CardFields, clickAction?: string | null): Observed;
  /** With an `item_id`, it names the impression of that item that was last acted on, or else last seen. */
  outcome(action: string, fields?: Partial<Fields<Outcome>>): string;
  /** Null after signing out. */
  identify(userId: Impression["user_id"]): void;
  /** Withdrawing it clears what is on the device. */
  setConsent(consent: boolean): void;
}

const CLICKS = ["click", "auxclick"] as const;

/** The app's fields override the tracker's, unless they are placeholders. Null overrides too: it means "none". */
function merged<Own extends object>(known: Record<string, unknown>, own?: Own): Own {
  const fields = { ...known, ...own } as Record<string, unknown>;
  for (const name in known)
    if (fields[name] !== null && !idText(fields[name])) fields[name] = known[name] ?? fields[name];
  return fields as Own;
}

export function createTracker({ url, key, consent, user_id, visible, context, ...options }: TrackerOptions): Tracker {
  const threshold = { fraction: 0.5, ms: 1000, ...visible };
  const device = openDevice(url, () => consent);
  const visitor = createVisitor(device);
  const showings = createShowings(visitor);
  const watcher = createWatcher(threshold);
  const observed = new WeakMap<Element, [Showing, Observed, onClick: (event: MouseEvent) => void]>();
  /** The cards that the latest press has clicked, so that one press logs one click. A key that is held is one press. */
  const clicked = new Set<Showing>();
  let pressedAt = 0;
  const outbox = createOutbox({
    ...options,
    storage: device,
    context: { platform: "web", locale: navigator.language, ...context },
    batch: { events: 500, bytes: BATCH_BYTES },
    // Plain text with the key in the URL needs no preflight, for which a closing page has no time.
    transport: (body) =>
      post(routeAt(url, `events?key=${encodeURIComponent(key)}`), {
        body,
        signal: AbortSignal.timeout?.(REQUEST_TIMEOUT_MS),
        credentials: "omit",
        keepalive: new TextEncoder().encode(body).length < BATCH_BYTES + 100,
      }),
  });
  const person = () => ({ consent: consent === true, user_id, session_id: visitor.session() });

  /** The cards that stay on the page are new impressions from here on. */
  function renew(): void {
    showings.renew();
    watcher.restart();
  }

  function sendIfHidden(): void {
    if (document.hidden) outbox.sendNow(2);
  }

  function logOutcome(action: string, known: Record<string, unknown>, own?: Partial<Fields<Outcome>>): string {
    const id = outbox.log("outcome", { ...merged({ ...person(), ...known }, own), action });
    sendIfHidden();
    return id;
  }

  function onCardClick(event: Event): void {
    observed.get(event.currentTarget as Element)?.[2](event as MouseEvent);
  }

  /** A link that is stretched over its tile takes the clicks of the card beneath it, which never gets the event. */
  function onLinkClick(event: MouseEvent): void {
    const link = (event.target as Element).closest?.("a");
    const tile = link?.offsetParent;
    if (!tile) return;
    const rect = tile.getBoundingClientRect();
    // Test the tile's centre: a link that covers only its edge, such as a carousel's arrow, is not the card's link.
    const hits = document.elementsFromPoint(rect.x + rect.width / 2, rect.y + rect.height / 2);
    for (const hit of hits) if (hits[0] === link && tile.contains(hit)) observed.get(hit)?.[2](event);
  }

  visitor.setUser(user_id);
  for (const type of CLICKS) addEventListener(type, onLinkClick, true);
  document.addEventListener("visibilitychange", sendIfHidden);
  addEventListener("pagehide", () => {
    outbox.sendNow(2);
    device.mark(false);
  });
  addEventListener("pageshow", outbox.resume);
  addEventListener("online", () => outbox.sendNow());
  for (const press of ["pointerdown", "keydown"])
    addEventListener(
      press,
      (event) => {
        if (!(event as KeyboardEvent).repeat) clicked.clear();
        pressedAt = performance.now();
      },
      true,
    );
  setInterval(outbox.resume, 30_000);

  return {
    flush: outbox.flush,
    identify(id) {
      if (idText(user_id) && idText(user_id) !== idText(id)) renew();
      user_id = id;
      visitor.setUser(id);
    },
    setConsent(given) {
      if (consent && !given) device.clear();
      // What was logged without consent never becomes an example.
      if (given && !consent) renew();
      consent = given;
      visitor.setUser(user_id);
      void outbox.resume();
    },
    outcome(action, fields) {
      // An item may really be called "None", but cards that lost their ids are not one item.
      const item = String(fields?.item_id);
      const last = [...visitor.recall("acted"), ...visitor.recall("seen")].find(
        ([known]) => known === item && item !== "undefined",
      );
      return logOutcome(action, { impression_id: last?.[1] }, fields);
    },
    observe(element, fields, clickAction = "click") {
      const showing = showings.of(element, fields);
      const earlier = observed.get(element);
      if (earlier?.[0] === showing) return earlier[1];
      earlier?.[1].stop();
      const watch = watcher.watch(element, show, showing.watch?.deref()?.since);
      showing.watch = new WeakRef(watch);

      /**
       * Logs the impression. One that is logged early has no visibility fields, since a dataset would drop it for low
       * ones.
       */
      function show(fraction?: number): void {
        if (showing.restore()) return;
        const time = watch.since && Math.round(Date.now() - performance.now() + watch.since);
        const event = merged(person(), fields);
        outbox.log("impression", {
          ...event,
          ...(fraction && { visible_fraction: fraction, visible_ms: threshold.ms }),
          id: showing.id,
          time,
        });
        showing.logged = [String(fields.item_id), showing.id, 0, "", showing.card, event.session_id as string];
        visitor.remember("seen", showing.logged);
      }

      const handle: Observed = {
        get id() {
          showing.restore();
          return showing.id;
        },
        outcome(action, own) {
          // If only the chosen card were logged early, quick choices would give positives and no negatives.
          if (!showing.restore()) watcher.seePeersOf(watch);
          show();
          const logged = showing.logged as Remembered;
          visitor.remember("acted", logged);
          // An outcome belongs to its impression's session, even if it comes much later, as after a long video.
          return logOutcome(
            action,
            { session_id: logged[5], impression_id: showing.id, item_id: fields.item_id },
            { context: fields.context, ...own },
          );
        },
        stop() {
          watch.stop();
          if (observed.get(element)?.[1] === handle) observed.delete(element);
        },
      };

      function onClick(event: MouseEvent): void {
        // The middle button opens a new tab. The others open a menu, or go back or forward.
        if (event.button > 1 || !clickAction) return;
        const isEcho = clicked.has(showing) && performance.now() - pressedAt < ECHO_MS;
        clicked.add(showing);
        pressedAt = performance.now();
        if (!isEcho) handle.outcome(clickAction);
      }

      // In the capture phase, so that the app's own handlers cannot hide it.
      for (const type of CLICKS) element.addEventListener(type, onCardClick, true);
      observed.set(element, [showing, handle, onClick]);
      return handle;
    },
  };
}
