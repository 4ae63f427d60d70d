import { count } from "../../lib/figures.ts";
import { Refusal } from "../../lib/refusal.ts";
import { SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";

/**
 * Gives a function that refuses a key which is over its rate, and otherwise gives one that charges the key for its
 * events. They are counted afterwards, so that a refusal reads no body. A key may be a second's worth ahead.
 */
export function createRateLimit(perSecond: number, clock: Clock): (key: string) => (events: number) => void {
  const spentUntil = new Map<string, number>();
  const spentBy = (key: string): number => Math.max(spentUntil.get(key) ?? 0, clock());
  return (key) => {
    if (spentBy(key) - clock() >= SECOND) {
      throw new Refusal(
        "busy",
        `The ${key} key is over its limit of ${count(perSecond)} events a second. Send them again later.`,
      );
    }
    return (events) => void spentUntil.set(key, spentBy(key) + (events * SECOND) / perSecond);
  };
}
