import { count } from "../../lib/figures.ts";
import type { Caller } from "../../lib/project/keyring.ts";
import type { Project } from "../../lib/project/project.ts";
import { SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Sender } from "./sender.ts";

// Each key has a leaky bucket that holds one second of its rate. A request is checked first and charged afterwards, so
// one of any size passes while the bucket is not full.
//
// Many senders share a public key, and one of them must not lock the others out. So while the bucket is full, light
// senders may overdraw it by one more second of the rate. The overdraft is charged to the bucket too: the key still keeps
// to its rate overall, and the heavy senders wait longer.

/** A sender's recent use decays with this half-life. */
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
  /** The largest of `uses`. All decay at the same rate, so only a charge can change which one it is. */
  heaviest: Level;
}

const NOTHING: Level = { amount: 0, at: -Infinity };

const decayed = ({ amount, at }: Level, now: number): number => amount * 2 ** (-Math.max(0, now - at) / HALF_LIFE);

const useOf = ({ uses }: Account, sender: Sender, now: number): number => decayed(uses.get(sender) ?? NOTHING, now);

const isLight = (account: Account, sender: Sender, now: number): boolean =>
  useOf(account, sender, now) < LIGHT_SHARE * decayed(account.heaviest, now);

interface RateLimit {
  /** Throws if the key is over its rate, unless this sender is light and may overdraw. */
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
      if (use > decayed(account.heaviest, at)) account.heaviest = { amount: use, at };
    },
  };
}

/** The limits on events and bytes a second, for one key and sender. */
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
