import { v4 as uuid } from "uuid";
import type { ClockStatus } from "../../schemas/types/api.ts";
import { sql } from "../clickhouse/sql.ts";
import type { Db, Store } from "../clickhouse/store.ts";
import {
  describeSkew,
  type SureTime,
  sureTimeOf,
  wallClockDisagrees,
  whyBuildsWait,
  whyRetentionWaits,
} from "../time/doubts.ts";
import { HOUR, roughDuration, SECOND } from "../time/duration.ts";
import { type Clock, formatTime } from "../time/instant.ts";
import { type Leap, leapsBefore, leapUndoneBy, MIN_JUMP, recentLeaps, sizeOf, withLeap } from "../time/leaps.ts";
import { type ClockState, createSteadyClock } from "../time/steady-clock.ts";
import { insertIfAbsent, readEntry } from "./commit-log.ts";
import { defineRecords, type Records } from "./records.ts";

// Keeps the steady clock (lib/time/steady-clock.ts) in the store, so that it outlives a process and is shared with the
// other processes. Three words recur:
//
// - A note is one machine's clock state, written every few seconds. The next process goes on from it.
// - A leap is a time range that Joinery's time skipped to follow a wall clock that was ahead.
// - A rewind takes a leap back, because the wall clock has returned. jobs/settle/restamp.ts then corrects the
//   timestamps that were given meanwhile.
//
// The leaps and the last rewind are the history. It is in the commit log, so that all processes agree on it.

const KIND = "clock";
const NOTE_INTERVAL = 10 * SECOND;
/** How long a jump is reported after it is over. */
const JUMP_MEMORY = HOUR;

/** Time went back to `at`, and what was stamped while it was ahead needs correcting. */
export interface Rewind {
  id: string;
  at: number;
  /** How far ahead time was. If that is unknown, the latest timestamp in the store is taken to belong to the present. */
  by?: number;
  /** Timestamps at or after this moment were given by the wrong clock. */
  wrongFrom: number;
  /** No timestamp is corrected to before this moment, at which the clock was still right. */
  earliest: number;
  /**
   * The store's last batch when the rewind was saved. Later batches may have right timestamps beyond `wrongFrom`, so in
   * those only a timestamp that is still in the future counts as wrong.
   */
  position?: number;
}

interface History {
  leaps: Leap[];
  rewind?: Rewind;
  /** When someone last said that the wall clock is right. */
  acceptedAt?: number;
}

interface Note extends ClockState {
  /** The boot id of the machine. */
  id: string;
  /** The leaps that this machine's time has made since the acceptance at `acceptedAt`. */
  own?: Pick<History, "leaps" | "acceptedAt">;
}

const NOTES: Records<Note> = defineRecords(KIND, ({ time }) => Math.floor(time));

export interface Timekeeper {
  now: Clock;
  /** The machine's own clock, which can jump either way. */
  wall: Clock;
  /** Whether this machine's wall clock disagrees with `now`, or jumped in the last hour. It costs no query. */
  isInDoubt(): boolean;
  status(): Promise<ClockStatus>;
  sureTime(): Promise<SureTime>;
  /** The last rewind that this process knows of. */
  rewind(): Rewind | undefined;
  /** Tells the store what this process has seen, and learns what the others have. */
  sync(): Promise<void>;
  /** Calls `sync` if this process has seen the clock step, or its last note is `NOTE_INTERVAL` old. */
  syncIfDue(): Promise<void>;
  /** Takes the wall clock to be right, in every process. */
  accept(): Promise<void>;
}

export interface Machine {
  wall: Clock;
  monotonic: Clock;
  boot: string;
}

/** This boot's note, or else the last that any machine wrote. */
async function readLastNote(db: Db, boot: string): Promise<Note | undefined> {
  const [value] = await db.column<string>(sql`
    SELECT value FROM records WHERE kind = ${KIND} ORDER BY id = ${boot} DESC, version DESC LIMIT 1`);
  return value === undefined ? undefined : JSON.parse(value);
}

/**
 * A store of format 7 has no notes. The time it was stopped is taken from its last settled events or audited request.
 */
async function leapSinceLastUse(db: Db, now: number): Promise<Leap | undefined> {
  const batch = await readEntry<{ cursors?: Record<string, { at: number }> }>(db, "batch");
  const { audited } = await db.one<{ audited: number }>(sql`SELECT max(at) AS audited FROM audit`);
  const from = Math.max(audited, ...Object.values(batch?.value.cursors ?? {}).map(({ at }) => at));
  return from > 0 && now - from > MIN_JUMP ? { from, to: now, isStep: false } : undefined;
}

/** A rewind that corrects only timestamps that are still in the future, and so is harmless if they were corrected before. */
const rewindOfFuture = (at: number, by?: number): Rewind => ({
  id: uuid(),
  at,
  by,
  wrongFrom: at + MIN_JUMP,
  earliest: 0,
});

const hasJustJumped = ({ jump }: ClockState, now: number): boolean =>
  jump !== undefined && Math.abs(now - jump.at) < JUMP_MEMORY;

function describeJump(note: Note, now: number, acceptedAt = 0): string[] {
  const subject = `The clock of ${note.id.split(" ")[0]}`;
  if (wallClockDisagrees(note) && Math.abs(now - note.time) < JUMP_MEMORY) return [`${subject} ${describeSkew(note)}.`];
  if (!note.jump || !hasJustJumped(note, now) || note.jump.at < acceptedAt) return [];
  const { by, at } = note.jump;
  return [`${subject} stepped ${by > 0 ? "ahead" : "back"} by ${roughDuration(Math.abs(by))} at ${formatTime(at)}.`];
}

export async function openTimekeeper(store: Store, { wall, monotonic, boot }: Machine): Promise<Timekeeper> {
  const [note, stored] = await store.use(
    "clock",
    async (db) => [await readLastNote(db, boot), await readEntry<History>(db, KIND)] as const,
  );
  let history: History = stored?.value ?? { leaps: [] };
  /**
   * This machine's leaps. They are kept apart, because a machine whose clock is right may remove them from the history.
   */
  let ownLeaps: Leap[] = (note?.id === boot && note.own?.acceptedAt === history.acceptedAt && note.own?.leaps) || [];
  /** Changes to `history` that are not saved yet. They are functions, to be applied again if another process saves first. */
  const unsaved: ((history: History) => History)[] = [];
  let noted = { uptime: -Infinity, heldSince: note?.heldSince };

  function change(apply: (history: History) => History): void {
    history = apply(history);
    unsaved.push(apply);
  }

  function onLeap(leap: Leap): void {
    const add = (leaps: Leap[]): Leap[] => withLeap(recentLeaps(leaps, leap.from), leap);
    ownLeaps = add(ownLeaps);
    change((before) => ({ ...before, leaps: add(before.leaps) }));
  }

  /**
   * The history's leaps and this machine's. If another machine removed one of ours, it saw no time pass, so that leap
   * was a step of our clock and not a time during which Joinery was stopped.
   */
  const knownLeaps = (): Leap[] =>
    ownLeaps.reduce((leaps, leap) => withLeap(leaps, { ...leap, isStep: true }), history.leaps);

  /** Of several processes that undo a leap, only the first finds it in the history, so timestamps are corrected once. */
  function undo(leap: Leap, rewind: Rewind): void {
    change((before) => {
      const leaps = leapsBefore(before.leaps, leap);
      return leaps.length < before.leaps.length ? { ...before, leaps, rewind } : before;
    });
  }

  /** Records a rewind if a wall clock that is `by` behind `time` takes back a leap. Gives how far time goes back, or 0. */
  function rewindIfReturned(time: number, by: number, isLasting: boolean): number {
    const [at, undone, { rewind }] = [time - by, leapUndoneBy(history.leaps, time, by), history];
    if (undone && (undone.leap.isStep || isLasting)) {
      const { leap } = undone;
      undo(leap, { id: uuid(), at: time - undone.by, by: undone.by, wrongFrom: leap.to, earliest: leap.from });
      return undone.by;
    }
    // Another process may have undone the leap already, while this one's time is still ahead. That is taken to be so if
    // the step back has the size of the last rewind, and ends soon after the moment that the rewind went back to.
    if (!rewind?.by || Math.abs(by - rewind.by) > MIN_JUMP || at < rewind.at - MIN_JUMP) return 0;
    if (at > rewind.at + by / 2) return 0;
    const own = rewindOfFuture(at, by);
    change((before) => (before.rewind?.id === rewind.id ? { ...before, rewind: own } : before));
    return by;
  }

  function goBack(time: number, by: number, isLasting: boolean): number {
    const followed = rewindIfReturned(time, by, isLasting);
    const undone = followed > 0 && leapUndoneBy(ownLeaps, time, by);
    if (undone) ownLeaps = leapsBefore(ownLeaps, undone.leap);
    return followed;
  }

  function adoptWall(): void {
    clock.adoptWall();
    ownLeaps = [];
  }

  function lastState(): { state: ClockState; isSameBoot: boolean } | undefined {
    if (!note) return undefined;
    const { id, own: _, ...state } = note;
    const isSameBoot = id === boot;
    // The wall clock is behind the note, so time goes on from the note. A process that was killed may have stamped
    // events for one more interval, and those must not lie in the future.
    if (!isSameBoot && wall() < state.time - NOTE_INTERVAL) state.time += NOTE_INTERVAL;
    return { state, isSameBoot };
  }

  const clock = createSteadyClock({ wall, monotonic, last: lastState(), onLeap, goBack });
  const unnoted = note ? undefined : await store.use("clock", (db) => leapSinceLastUse(db, clock.now()));
  if (unnoted) onLeap(unnoted);

  /** Saves this process's changes on top of the stored history, and takes the result as its own. */
  async function exchangeHistory(db: Db): Promise<void> {
    for (;;) {
      const [entry, changes] = [await readEntry<History>(db, KIND), [...unsaved]];
      const next = changes.reduce((before, apply) => apply(before), entry?.value ?? { leaps: [] });
      if (next.rewind) next.rewind.position ??= (await readEntry(db, "batch"))?.number ?? 0;
      if (changes.length > 0 && !(await insertIfAbsent(db, KIND, (entry?.number ?? 0) + 1, next)).won) continue;
      unsaved.splice(0, changes.length);
      const merged = unsaved.reduce((before, apply) => apply(before), next);
      // Someone has accepted the wall clock through another process.
      if (merged.acceptedAt !== history.acceptedAt) adoptWall();
      history = merged;
      return;
    }
  }

  const sync = (): Promise<void> =>
    store.withMutex("clock", () =>
      store.use("clock", async (db) => {
        // The clock notices a step only when it is read.
        clock.now();
        await exchangeHistory(db);
        const state = clock.state();
        const own = { leaps: ownLeaps, acceptedAt: history.acceptedAt };
        // A leap that ends in this machine's future was made by another machine. If the wall clock and the steady clock
        // agree here, the other machine's clock is taken to be the wrong one.
        const foreign = wallClockDisagrees(state)
          ? undefined
          : history.leaps.find(({ to }) => to > state.time + MIN_JUMP);
        if (foreign)
          undo(foreign, { ...rewindOfFuture(Math.floor(state.time), sizeOf(foreign)), earliest: foreign.from });
        // The history is saved before the note, or a crash would leave a time that has leapt with no record of the leap.
        if (unsaved.length > 0) await exchangeHistory(db);
        await NOTES.write(db, [{ id: boot, ...state, own }]);
        noted = { uptime: state.uptime, heldSince: state.heldSince };
      }),
    );

  return {
    now: clock.now,
    wall,
    rewind: () => history.rewind,
    sync,
    async syncIfDue() {
      const { uptime, heldSince } = clock.state();
      if (unsaved.length > 0 || heldSince !== noted.heldSince || uptime - noted.uptime >= NOTE_INTERVAL) await sync();
    },
    isInDoubt() {
      const state = clock.state();
      return wallClockDisagrees(state) || hasJustJumped(state, state.time);
    },
    async sureTime() {
      const read = (): SureTime => sureTimeOf(clock.state(), knownLeaps());
      // The clock may just have been accepted through another process. If the store cannot say, the doubt stands.
      if (read().heldBecause) await sync().catch(() => {});
      return read();
    },
    async status() {
      const others = await store.withMutex("clock", () =>
        store.use("clock", async (db) => {
          await exchangeHistory(db);
          return NOTES.read(db, clock.now() - JUMP_MEMORY);
        }),
      );
      const state = clock.state();
      const now = Math.floor(state.time);
      const notes = [{ id: boot, ...state }, ...others.filter(({ id }) => id !== boot)];
      return {
        time: formatTime(now),
        wall_clock: formatTime(wall()),
        retention_waits: whyRetentionWaits(state, knownLeaps()),
        builds_wait: whyBuildsWait(state, knownLeaps()),
        jumped: notes.flatMap((one) => describeJump(one, now, history.acceptedAt))[0] ?? null,
      };
    },
    async accept() {
      const { skew } = clock.state();
      adoptWall();
      const acceptedAt = clock.now();
      const rewind = rewindOfFuture(acceptedAt, skew < -MIN_JUMP ? Math.round(-skew) : undefined);
      change(() => ({ leaps: [], rewind, acceptedAt }));
      await sync();
    },
  };
}
