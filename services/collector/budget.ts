import { Refusal } from "../../lib/refusal.ts";
import { SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";

/** A share of the memory that all requests in progress may hold together. */
export interface Reservation {
  add(bytes: number): void;
  /** While a request has `giveUp`, it may be called, and its share released, to make room for another. */
  whenStalled(giveUp: ((refusal: Refusal) => void) | undefined): void;
  release(): void;
}

/** A body that has been arriving for this long gives way when memory is short. */
const STALLED_AFTER = 2 * SECOND;

const busy = (): Refusal => new Refusal("busy", "The collector is busy. Send the events again.");

export function createBudget(limit: number, monotonic: Clock): () => Reservation {
  let total = 0;
  /** The oldest first. */
  const arriving = new Map<Reservation, { since: number; giveUp(refusal: Refusal): void }>();

  /** Otherwise a few senders that stall with large bodies would keep everyone else out. */
  function evictStalled(asker: Reservation, bytes: number): void {
    for (const [reservation, { since, giveUp }] of arriving) {
      if (total + bytes <= limit || reservation === asker || monotonic() - since < STALLED_AFTER) return;
      giveUp(busy());
      reservation.release();
    }
  }

  return () => {
    let held = 0;
    const reservation: Reservation = {
      add(bytes) {
        if (total + bytes > limit) evictStalled(reservation, bytes);
        // A request that is alone may always go on, or one larger than the budget could never succeed.
        if (total + bytes > limit && total > held) throw busy();
        total += bytes;
        held += bytes;
      },
      whenStalled(giveUp) {
        if (giveUp) arriving.set(reservation, { since: monotonic(), giveUp });
        else arriving.delete(reservation);
      },
      release() {
        total -= held;
        held = 0;
      },
    };
    return reservation;
  };
}
