import { count } from "../../lib/figures.ts";
import type { Caller } from "../../lib/project/keyring.ts";
import type { Project } from "../../lib/project/project.ts";
import { SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Sender } from "./sender.ts";

// Each key has a leaky bucket. It is charged afterwards, so any request can pass, and may be a second's worth ahead.
// While the bucket is full, senders that use little of it may go one more second's worth ahead. What they take is still
// owed, so the key keeps to its rate and it is the heavy senders that wait longer.

/** How fast a sender's use is forgotten. */
const HALF_LIFE = 2 * SECOND;
/** A sender is light while its use is below this share of the heaviest sender's. */
const LIGHT_SHARE = 1 / 4;

/** An amount as it stood at a moment. */
interface Level {
  amount: number;
  at: number;
}

interface Account {
  owed: Level;
  /** The part that light senders took while the bucket was full. */
  overdraft: Level;
  uses: Map<Sender, Level>;
  /** The largest of `uses`. All fade alike, so only a charge can put another in the lead. */
  heaviest: Level;
}

const NOTHING: Level = { amount: 0, at: -Infinity };

const faded = ({ amount, at }: Level, now: number): number => amount * 2 ** (-Math.max(0, now - at) / HALF_LIFE);

const useOf = ({ uses }: Account, sender: Sender, now: number): number => faded(uses.get(sender) ?? NOTHING, now);

const isLight = (account: Account, sender: Sender, now: number): boolean =>
  useOf(account, sender, now) < LIGHT_SHARE * faded(account.heaviest, now);

interface RateLimit {
  /** Refuses a sender whose key is over its rate, unless others are the cause. */
  check(key: string, sender: Sender): void;
  charge(key: string, sender: Sender, amount: number): void;
}

function createRateLimit(perSecond: number, unit: "events" | "bytes", monotonic: Clock): RateLimit {
  const accounts = new Map<string, Account>();
  const drained = ({ amount, at }: Level, now: number): number =>
    Math.max(0, amount - (Math.max(0, now - at) * perSecond) / SECOND);

  function accountOf(key: string): Account {
    const account = accounts.get(key) ?? { owed: NOTHING, overdraft: NOTHING, uses: new Map(), heaviest: NOTHING };
    accounts.set(key, account);
    return account;
  }

  return {
    check(key, sender) {
      const [account, now] = [accountOf(key), monotonic()];
      if (drained(account.owed, now) < perSecond) return;
      if (isLight(account, sender, now) && drained(account.overdraft, now) < perSecond) return;
      throw new UserError(
        "busy",
        `The ${key} key is over its limit of ${count(perSecond)} ${unit} a second. Send them again later.`,
      );
    },
    charge(key, sender, amount) {
      const [account, at] = [accountOf(key), monotonic()];
      const [owed, use] = [drained(account.owed, at), useOf(account, sender, at) + amount];
      if (owed >= perSecond && isLight(account, sender, at))
        account.overdraft = { amount: drained(account.overdraft, at) + amount, at };
      account.owed = { amount: owed + amount, at };
      account.uses.set(sender, { amount: use, at });
      if (use > faded(account.heaviest, at)) account.heaviest = { amount: use, at };
    },
  };
}

/** What a key that writes events is held to. */
export interface WriteLimit {
  check(): void;
  charge(events: number, bytes: number): void;
}

export function createWriteLimits({
  config: { limits },
  monotonic,
}: Project): (caller: Caller, sender: Sender) => WriteLimit {
  const eventRate = createRateLimit(limits.events_per_second, "events", monotonic);
  const privateRate = createRateLimit(limits.bytes_per_second, "bytes", monotonic);
  const publicRate = createRateLimit(
    Math.min(limits.client_bytes_per_second, limits.bytes_per_second),
    "bytes",
    monotonic,
  );
  return ({ name, role }, sender) => {
    const byteRate = role === "client" ? publicRate : privateRate;
    return {
      check() {
        eventRate.check(name, sender);
        byteRate.check(name, sender);
      },
      charge(events, bytes) {
        eventRate.charge(name, sender, events);
        byteRate.charge(name, sender, bytes);
      },
    };
  };
}
