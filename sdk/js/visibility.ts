import { boxesOf, exposureOf } from "./exposure.ts";

export interface Threshold {
  fraction: number;
  ms: number;
}

export interface Watch {
  element: Element;
  /** How much of it was on show when it was last measured. */
  exposure: number;
  /** Since when enough of it has been on show, by `performance.now()`. */
  since?: number;
  /** It has been seen or stopped, and is no longer measured. */
  isDone?: boolean;
  /** Its exposure can change without an observer's report, because it is in the window or has no box of its own. */
  needsPolling?: boolean;
  measure(): void;
  /** `fraction` is left out when the element counts as seen early, through `seePeersOf`. */
  onSeen(fraction?: number): void;
  stop(): void;
}

export interface Watcher {
  /** Calls `onSeen` once the element has been on show without a break, in a tab that is showing. */
  watch(element: Element, onSeen: Watch["onSeen"], since?: number): Watch;
  /** Marks as seen every element whose exposure now reaches the threshold, or this watch's exposure. */
  seePeersOf(watch: Watch): void;
  /** Starts watching again the elements that have been seen. */
  restart(): void;
}

export function createWatcher(needed: Threshold): Watcher {
  // Weak, so that a card which the page drops without `stop()` can be collected.
  const watches = new Set<WeakRef<Watch>>();

  function forEach(work: (watch: Watch) => unknown): void {
    for (const reference of watches) {
      const watch = reference.deref();
      if (watch) work(watch);
      else watches.delete(reference);
    }
  }

  function reset(watch: Watch): void {
    watch.exposure = 0;
    watch.since = undefined;
    watch.needsPolling = true;
  }

  function see(watch: Watch, fraction?: number): void {
    watch.onSeen(fraction);
    watch.isDone = true;
    reset(watch);
  }

  /** No event tells that a cover has come or gone. The more cards there are to measure, the longer the pause. */
  function poll(): void {
    let pauseMs = 150;
    forEach((watch) => {
      if (!watch.needsPolling) return;
      watch.measure();
      pauseMs += 15;
    });
    setTimeout(poll, Math.min(1000, pauseMs));
  }

  poll();
  document.addEventListener("visibilitychange", () => forEach(reset));

  return {
    seePeersOf({ exposure }) {
      if (exposure) forEach((peer) => peer.exposure >= Math.min(exposure, needed.fraction) && see(peer));
    },
    restart: () =>
      forEach((watch) => {
        watch.isDone = false;
        reset(watch);
      }),
    watch(element, onSeen, since) {
      let boxes: Element[] = [];
      function update(entries: IntersectionObserverEntry[]): void {
        if (watch.isDone || entries.length !== boxes.length) {
          watch.measure();
          return;
        }
        const fraction = document.hidden ? 0 : exposureOf(element, entries);
        watch.exposure = fraction;
        watch.needsPolling = !element.clientHeight || entries.some((entry) => entry.isIntersecting);
        if (!fraction || fraction < needed.fraction) watch.since = undefined;
        else if (!watch.since) {
          watch.since = performance.now();
          setTimeout(watch.measure, needed.ms);
        } else if (performance.now() - watch.since >= needed.ms) see(watch, fraction);
      }
      // Measure in a frame, after the page's own drawing, since a WebGL canvas reads as blank at any other time.
      const observer = new IntersectionObserver((entries) => requestAnimationFrame(() => update(entries)), {
        threshold: [0, needed.fraction],
      });
      const watch: Watch = {
        element,
        onSeen,
        since,
        exposure: 0,
        measure() {
          // An observer reports on each element that is new to it, whether or not that has crossed a threshold.
          observer.disconnect();
          watch.needsPolling = false;
          if (watch.isDone) return;
          boxes = boxesOf(element);
          for (const box of boxes) observer.observe(box);
          if (!boxes[0]) reset(watch);
        },
        stop() {
          watches.delete(reference);
          watch.isDone = true;
          observer.disconnect();
          // The reset is deferred, so that an element which is drawn in its place can take over its time on show.
          setTimeout(reset, 0, watch);
        },
      };
      const reference = new WeakRef(watch);
      watches.add(reference);
      // Measure after the app has drawn its whole list, so that the page is laid out once.
      setTimeout(watch.measure);
      return watch;
    },
  };
}
