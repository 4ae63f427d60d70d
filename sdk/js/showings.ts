import type { Fields, Impression } from "./events.ts";
import { idText, uuid } from "./ids.ts";
import { BACK_OR_FORWARD, MAX_SHOWINGS, RELOAD } from "./limits.ts";
import type { Watch } from "./visibility.ts";
import { isRecent, type Remembered, type Visitor } from "./visitor.ts";

export type CardFields = Omit<Fields<Impression>, "id" | "time">;

/** One impression, whichever elements and page loads draw it. */
export interface Showing {
  card: string;
  id: string;
  logged?: Remembered;
  /** The watch on the element that drew it last. */
  watch?: WeakRef<Watch>;
  /** If an earlier page load logged this impression, adopts its id. Returns `logged`. */
  restore(): Remembered | undefined;
}

export interface Showings {
  of(element: Element, fields: CardFields): Showing;
  /** Gives new ids to the impressions that were logged, so that they are logged again. */
  renew(): void;
}

/** An item that is drawn again for the same request and position is the same impression. */
export function createShowings(visitor: Visitor): Showings {
  const showings = new Map<string, Showing>();
  const arrival = performance.navigation?.type;
  // Anchors and `pushState` add entries to the tab's history, so the document's first entry identifies the visit.
  const visit = self.navigation?.entries().find((entry) => entry.sameDocument)?.key;

  return {
    of(element, fields) {
      const request = idText(fields.request_id);
      // Without a request, a list is known by its surface and the visit to its page.
      const list = request || [visit ?? location.pathname, fields.context?.surface];
      let card = `${list} ${fields.position} ${fields.item_id}`;
      // Two such lists may be on the page together. A card whose name another element is using gets a suffix.
      const isTaken = (other = showings.get(card)?.watch?.deref()?.element): unknown =>
        other !== element && other?.isConnected && element.isConnected;
      while (!request && isTaken()) card += "+";

      const known = showings.get(card);
      if (known && (request || !known.logged || isRecent(known.logged[2]))) return known;
      const showing: Showing = {
        card,
        id: uuid(),
        restore() {
          showing.logged ??= visitor
            .recall("seen")
            .find(
              ([, , at, , name]) =>
                name === card && (arrival === BACK_OR_FORWARD || (isRecent(at) && (request || arrival === RELOAD))),
            );
          showing.id = showing.logged?.[1] ?? showing.id;
          return showing.logged;
        },
      };
      showings.set(card, showing);
      if (showings.size > MAX_SHOWINGS) showings.delete(showings.keys().next().value as string);
      return showing;
    },
    renew() {
      for (const [, showing] of showings) {
        if (showing.logged) showing.id = uuid();
        showing.logged = undefined;
      }
    },
  };
}
