import { SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Sender } from "../http/sender.ts";

/** A share of the memory that all requests in progress may hold together. */
export interface Reservation {
  add(bytes: number): void;
  /** While a request has `giveUp`, it may be called, and its share released, to make room for another. */
  whileArriving(giveUp: ((refusal: UserError) => void) | undefined): void;
  release(): void;
}

interface Arrival {
  sender: Sender;
  since: number;
  giveUp(refusal: UserError): void;
}

/** A body that has been arriving for this long gives way when memory is short. */
const STALLED_AFTER = 2 * SECOND;

const busy = (): UserError => new UserError("busy", "The collector is busy. Send the events again.");

export function createBudget(limit: number, monotonic: Clock): (sender: Sender) => Reservation {
  let total = 0;
  /** Only the senders that hold something. */
  const holdings = new Map<Sender, number>();
  /** The oldest first. */
  const arriving = new Map<Reservation, Arrival>();
  const heldBy = (sender: Sender): number => holdings.get(sender) ?? 0;

  function change(sender: Sender, bytes: number): void {
    total += bytes;
    holdings.set(sender, heldBy(sender) + bytes);
    if (heldBy(sender) === 0) holdings.delete(sender);
  }

  /** Otherwise one sender with many bodies, or a few that stall with large ones, would keep everyone else out. */
  function makeRoom(asker: Reservation, own: Sender, bytes: number): void {
    function evict(givesWay: (arrival: Arrival) => boolean): void {
      for (const [reservation, arrival] of arriving) {
        if (total + bytes <= limit) return;
        if (reservation === asker || !givesWay(arrival)) continue;
        arrival.giveUp(busy());
        reservation.release();
      }
    }
    const [heaviest] = [...holdings].reduce((a, b) => (b[1] > a[1] ? b : a), [own, 0]);
    evict(({ sender }) => sender === heaviest && heldBy(sender) > heldBy(own) + bytes);
    // A phone on a slow network does not give way to a sender that has most of the memory.
    const mayTakeFromOthers = heldBy(own) <= limit / 2;
    const stalledSince = Math.min(monotonic() - STALLED_AFTER, arriving.get(asker)?.since ?? Infinity);
    evict(({ sender, since }) => since <= stalledSince && (sender === own || mayTakeFromOthers));
  }

  return (sender) => {
    let held = 0;
    const reservation: Reservation = {
      add(bytes) {
        if (total + bytes > limit) makeRoom(reservation, sender, bytes);
        // A request that is alone may always go on, or one larger than the budget could never succeed.
        if (total + bytes > limit && total > held) throw busy();
        change(sender, bytes);
        held += bytes;
      },
      whileArriving(giveUp) {
        if (giveUp) arriving.set(reservation, { sender, since: monotonic(), giveUp });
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
