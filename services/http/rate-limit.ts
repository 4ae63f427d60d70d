import { count } from "../../lib/figures.ts";
import { Refusal } from "../../lib/refusal.ts";
import { SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";

/**
 * Gives a function that refuses a key which is over its rate, and otherwise gives one that charges the key for its
 * events. They are counted afterwards, so that a refusal reads no body. A key may be a second's worth ahead.
 */
export function createRateLimit(perSecond: number, clock: Clock): (key: string) => (events: number) => void {
  const accounts = new Map<string, { owed: number; at: number }>();
  return (key) => {
    const [account, now] = [accounts.get(key) ?? { owed: 0, at: 0 }, clock()];
    account.owed = Math.max(0, account.owed - (Math.max(0, now - account.at) * perSecond) / SECOND);
    account.at = now;
    accounts.set(key, account);
    if (account.owed >= perSecond) {
      throw new Refusal(
        "busy",
        `The ${key} key is over its limit of ${count(perSecond)} events a second. Send them again later.`,
      );
    }
    return (events) => {
      account.owed += events;
    };
  };
}
