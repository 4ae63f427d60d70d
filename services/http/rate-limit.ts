import { count } from "../../lib/figures.ts";
import type { Caller } from "../../lib/project/keyring.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";

/** A leaky bucket for each key. Keys are charged afterwards, so any request can pass, and may be a second's worth ahead. */
interface RateLimit {
  /** Refuses a key that is over its rate. */
  check(key: string): void;
  charge(key: string, amount: number): void;
}

function createRateLimit(perSecond: number, unit: "events" | "bytes", monotonic: Clock): RateLimit {
  const accounts = new Map<string, { owed: number; at: number }>();

  function accountOf(key: string): { owed: number } {
    const now = monotonic();
    const account = accounts.get(key) ?? { owed: 0, at: now };
    account.owed = Math.max(0, account.owed - (Math.max(0, now - account.at) * perSecond) / SECOND);
    account.at = now;
    accounts.set(key, account);
    return account;
  }

  return {
    check(key) {
      if (accountOf(key).owed < perSecond) return;
      throw new Refusal(
        "busy",
        `The ${key} key is over its limit of ${count(perSecond)} ${unit} a second. Send them again later.`,
      );
    },
    charge(key, amount) {
      accountOf(key).owed += amount;
    },
  };
}

/** What a key that writes events is held to. */
export interface WriteLimit {
  check(): void;
  charge(events: number, bytes: number): void;
}

export function createWriteLimits({ config: { limits }, monotonic }: Project): (caller: Caller) => WriteLimit {
  const eventRate = createRateLimit(limits.events_per_second, "events", monotonic);
  const privateRate = createRateLimit(limits.bytes_per_second, "bytes", monotonic);
  const publicRate = createRateLimit(
    Math.min(limits.client_bytes_per_second, limits.bytes_per_second),
    "bytes",
    monotonic,
  );
  return ({ name, role }) => {
    const byteRate = role === "client" ? publicRate : privateRate;
    return {
      check() {
        eventRate.check(name);
        byteRate.check(name);
      },
      charge(events, bytes) {
        eventRate.charge(name, events);
        byteRate.charge(name, bytes);
      },
    };
  };
}
