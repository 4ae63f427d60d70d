export interface Threshold {
  fraction: number;
  ms: number;
}

export interface Watch {
  /** Since when it has been in view, if it is. */
  since(): number | undefined;
  stop(): void;
}

const STEPS = Array.from({ length: 21 }, (_, step) => step / 20);

const areaOf = ({ width, height }: { width: number; height: number }): number => width * height;

/** Calls `onSeen` once the element has been in view without a break, in a tab that is showing. */
export function watchVisibility(element: Element, needed: Threshold, onSeen: (fraction: number) => void): Watch {
  let fraction = 0;
  let since: number | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;

  function restart(): void {
    clearTimeout(timer);
    since = undefined;
    document.removeEventListener("visibilitychange", restart);
    if (fraction < needed.fraction) return;
    document.addEventListener("visibilitychange", restart);
    if (document.hidden) return;
    // The observer does not see what is transparent or has `visibility: hidden`.
    const isDrawn = (): boolean =>
      element.checkVisibility?.({ opacityProperty: true, visibilityProperty: true }) ?? true;
    if (isDrawn()) since = Date.now();
    timer = setTimeout(() => (since && isDrawn() ? onSeen(fraction) : restart()), since ? needed.ms : 100);
  }

  const observer = new IntersectionObserver(
    (changes) => {
      for (const { boundingClientRect, intersectionRect } of changes) {
        const wasInView = fraction >= needed.fraction;
        // What is larger than the window is measured against the window.
        const whole = Math.min(areaOf(boundingClientRect), innerWidth * innerHeight);
        fraction = Math.min(1, areaOf(intersectionRect) / whole || 0);
        if (wasInView !== fraction >= needed.fraction) restart();
      }
    },
    { threshold: [...STEPS, needed.fraction] },
  );
  observer.observe(element);

  return {
    since: () => since,
    stop() {
      observer.disconnect();
      fraction = -1;
      restart();
    },
  };
}
