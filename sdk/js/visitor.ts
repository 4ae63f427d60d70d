import type { Device } from "./device.ts";
import type { Impression } from "./events.ts";
import { idText, uuid } from "./ids.ts";
import { MAX_REMEMBERED, REMEMBERED_MS, SESSION_GAP_MS } from "./limits.ts";

/** An impression that was logged. `card` names its request, position and item, and `user` is "" for a guest. */
export type Remembered = [item: string, impression: string, at: number, user: string, card: string, session: string];

type List = "acted" | "seen";

/** What the browser client knows, from page to page, of the person at the device. */
export interface Visitor {
  /** Assigns the guest's remembered impressions to this user, so that a later user does not inherit them. */
  setUser(userId: Impression["user_id"]): void;
  /** The session's id. Asking for it counts as activity. */
  session(): string;
  /** Adds the impression to a list, and stamps it with the time and the current user. */
  remember(list: List, impression: Remembered): void;
  /** The current person's impressions in a list, the latest first. */
  recall(list: List): Remembered[];
}

/** Uses the wall clock, since no other clock is shared between pages or runs while the device sleeps. */
export const isRecent = (at: number): boolean => Math.abs(Date.now() - at) <= SESSION_GAP_MS;

export function createVisitor(device: Device): Visitor {
  let user = "";
  const listOf = (list: List): Remembered[] =>
    [device.get<Remembered[]>(list)].flat().filter(Array.isArray) as Remembered[];

  return {
    setUser(userId) {
      user = idText(userId);
      for (const list of ["acted", "seen"] as const) {
        const entries = listOf(list);
        for (const entry of entries) entry[3] ||= user;
        device.set(list, entries);
      }
    },
    session() {
      const { id = "", at = 0, by = "" } = device.get<{ id: string; at: number; by: string }>("session") || {};
      // Signing in continues a session. Signing out, or another user, ends it.
      const current = isRecent(at) && (!by || by === user) ? id : uuid();
      device.set("session", { id: current, at: Date.now(), by: user });
      return current;
    },
    remember(list, impression) {
      impression[2] = Date.now();
      impression[3] = user;
      const others = listOf(list).filter(([, id]) => id !== impression[1]);
      device.set(list, [impression, ...others].slice(0, MAX_REMEMBERED));
    },
    recall: (list) => listOf(list).filter(([, , at, by]) => Date.now() - at < REMEMBERED_MS && (!by || by === user)),
  };
}
