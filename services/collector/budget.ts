import { SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Sender } from "../http/sender.ts";

/** A share of the memory that all requests in progress may hold together. */
export interface Reservation {
  add(bytes: number): void;
  /** Marks the body as still arriving, or no longer. Until then it may be evicted for another request, through `abort`. */
  whileArriving(abort: ((error: UserError) => void) | undefined): void;
  release(): void;
}

interface Arrival {
  sender: Sender;
  since: number;
  abort(error: UserError): void;
}

/** A body that has been arriving for this long may be evicted when memory is short. */
const STALLED_AFTER = 2 * SECOND;

const busy = (): UserError => new UserError("busy", "The collector is busy. Send the events again.");

export function createBudget(limit: number, monotonic: Clock): (sender: Sender) => Reservation {
  let total = 0;
  /** Bytes reserved, by sender. A sender that holds none has no entry. */
  const holdings = new Map<Sender, number>();
  /** The requests whose bodies are still arriving, oldest first. */
  const arriving = new Map<Reservation, Arrival>();
  const heldBy = (sender: Sender): number => holdings.get(sender) ?? 0;

  function change(sender: Sender, bytes: number): void {
    total += bytes;
    holdings.set(sender, heldBy(sender) + bytes);
    if (heldBy(sender) === 0) holdings.delete(sender);
  }

  /**
   * Evicts bodies of the heaviest sender, and then stalled ones, until `bytes` fit. Without eviction, one sender with many
   * bodies, or a few that stall with large ones, would keep everyone else out.
   */
  function makeRoom(requester: Reservation, requestSender: Sender, bytes: number): void {
    function evict(mayEvict: (arrival: Arrival) => boolean): void {
      for (const [reservation, arrival] of arriving) {
        if (total + bytes <= limit) return;
        if (reservation === requester || !mayEvict(arrival)) continue;
        arrival.abort(busy());
        reservation.release();
      }
    }
    const [heaviest] = [...holdings].reduce((a, b) => (b[1] > a[1] ? b : a), [requestSender, 0]);
    evict(({ sender }) => sender === heaviest && heldBy(sender) > heldBy(requestSender) + bytes);
    // A sender that already has most of the memory may not evict others, such as a phone on a slow network.
    const mayTakeFromOthers = heldBy(requestSender) <= limit / 2;
    const stalledSince = Math.min(monotonic() - STALLED_AFTER, arriving.get(requester)?.since ?? Infinity);
    evict(({ sender, since }) => since <= stalledSince && (sender === requestSender || mayTakeFromOthers));
  }

  return (sender) => {
    let held = 0;
    const reservation: Reservation = {
      add(bytes) {
        if (total + bytes > limit) makeRoom(reservation, sender, bytes);
        // The only request in progress may exceed the budget. Otherwise one larger than the budget could never succeed.
        if (total + bytes > limit && total > held) throw busy();
        change(sender, bytes);
        held += bytes;
      },
      whileArriving(abort) {
        if (abort) arriving.set(reservation, { sender, since: monotonic(), abort });
        else arriving.delete(reservation);
      },
      release() {
        change(sender, -held);
        held = 0;
      },
    };
    return reservation;
  };
}
