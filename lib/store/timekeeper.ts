import { v4 as uuid } from "uuid";
import { sql } from "../clickhouse/sql.ts";
import type { Db, Store } from "../clickhouse/store.ts";
import { HOUR, roughDuration, SECOND } from "../time/duration.ts";
import { type Clock, formatTime } from "../time/instant.ts";
import { doubtedLeap, LEAST_JUMP, type Leap, leapUndoneBy, recentLeaps, sizeOf, withLeap } from "../time/leaps.ts";
import { type ClockState, createSteadyClock } from "../time/steady-clock.ts";
import { claim, readEntry } from "./ledger.ts";
import { defineRecords, type Records } from "./records.ts";

// Keeps the steady clock in the store, so that it outlives a process and is shared with the others. Each machine leaves
// a note of its time every few seconds. The leaps that time has made are in the ledger, where all agree on them.

const KIND = "clock";
const NOTE_INTERVAL = 10 * SECOND;
/** How long a jump is reported after it is over. */
const JUMP_MEMORY = HOUR;

/** Time went back to `at`, and what was stamped while it was ahead needs correcting. */
export interface Rewind {
  id: string;
  at: number;
  /** How far ahead it was. Without it, the latest stamp is taken to be from now. */
  by?: number;
  /** Stamps from this one on are wrong. */
  wrongFrom: number;
  /** None of them was truly earlier. */
  earliest: number;
  /** The last batch when the store was told. In later ones, only a stamp that is still in the future is wrong. */
  position?: number;
}

interface History {
  leaps: Leap[];
  rewind?: Rewind;
  /** When someone last said that the wall clock is right. */
  acceptedAt?: number;
}

type Note = ClockState & { id: string };
const NOTES: Records<Note> = defineRecords(KIND, ({ time }) => Math.floor(time));

export interface ClockStatus {
  time: string;
  wall_clock: string;
  /** Why retention removes nothing for now. */
  retention_waits: string | null;
  /** A jump in the last hour on any machine, or a clock that still disagrees. */
  jumped: string | null;
}

export interface Timekeeper {
  now: Clock;
  /** The machine's own clock, which can jump either way. */
  wall: Clock;
  /** Whether this machine's wall clock disagrees with `now`, or jumped in the last hour. It costs no query. */
  isInDoubt(): boolean;
  status(): Promise<ClockStatus>;
  /** The last one that this process knows of. */
  rewind(): Rewind | undefined;
  /** Tells the store what this process has seen, and learns what the others have. */
  sync(): Promise<void>;
  /** The same, if there is news or the last note is some seconds old. */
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

/** For a store of format 7, which has no notes: the time since it last settled events or took an admin's request. */
async function leapSinceLastUse(db: Db, now: number): Promise<Leap | undefined> {
  const batch = await readEntry<{ cursors?: Record<string, { at: number }> }>(db, "batch");
  const { audited } = await db.one<{ audited: number }>(sql`SELECT max(at) AS audited FROM audit`);
  const from = Math.max(audited, ...Object.values(batch?.value.cursors ?? {}).map(({ at }) => at));
  return from > 0 && now - from > LEAST_JUMP ? { from, to: now, isStep: false } : undefined;
}

/** It corrects only stamps that are still in the future, so it does no harm if another has done the work. */
const rewindOfFuture = (at: number, by?: number): Rewind => ({
  id: uuid(),
  at,
  by,
  wrongFrom: at + LEAST_JUMP,
  earliest: 0,
});

const disagrees = ({ skew }: ClockState): boolean => Math.abs(skew) > LEAST_JUMP;
const hasJustJumped = ({ jump }: ClockState, now: number): boolean =>
  jump !== undefined && Math.abs(now - jump.at) < JUMP_MEMORY;
const describeSkew = ({ skew }: ClockState): string =>
  `is ${roughDuration(Math.abs(skew))} ${skew > 0 ? "ahead of" : "behind"} Joinery's time`;

function describeJump(note: Note, now: number, acceptedAt = 0): string[] {
  const subject = `The clock of ${note.id.split(" ")[0]}`;
  if (disagrees(note) && Math.abs(now - note.time) < JUMP_MEMORY) return [`${subject} ${describeSkew(note)}.`];
  if (!note.jump || !hasJustJumped(note, now) || note.jump.at < acceptedAt) return [];
  const { by, at } = note.jump;
  return [`${subject} stepped ${by > 0 ? "ahead" : "back"} by ${roughDuration(Math.abs(by))} at ${formatTime(at)}.`];
}

function whyRetentionWaits(state: ClockState, leaps: Leap[]): string | null {
  const advice = "If the clock is right, run `joinery clock accept`.";
  if (disagrees(state)) return `Retention waits, since this machine's clock ${describeSkew(state)}. ${advice}`;
  const leap = doubtedLeap(leaps, Math.floor(state.time));
  if (!leap) return null;
  return (
    `Retention waits until ${formatTime(leap.until)}, since the clock went from ${formatTime(leap.from)} to ` +
    `${formatTime(leap.to)} ${leap.isStep ? "in one step" : "while Joinery was not running"}. ${advice}`
  );
}

export async function openTimekeeper(store: Store, { wall, monotonic, boot }: Machine): Promise<Timekeeper> {
  const [note, stored] = await store.use(
    "clock",
    async (db) => [await readLastNote(db, boot), await readEntry<History>(db, KIND)] as const,
  );
  let history: History = stored?.value ?? { leaps: [] };
  /** Changes that `history` has and the store does not. Each may be applied to a history that others have changed. */
  const unsaved: ((history: History) => History)[] = [];
  let noted = { uptime: -Infinity, heldSince: note?.heldSince };

  function change(apply: (history: History) => History): void {
    history = apply(history);
    unsaved.push(apply);
  }

  const onLeap = (leap: Leap): void =>
    change((before) => ({ ...before, leaps: withLeap(recentLeaps(before.leaps, leap.from), leap) }));

  /** Of several processes that undo a leap, only the first finds it, so stamps are corrected once. */
  function undo({ from }: Leap, rewind: Rewind): void {
    change((before) => {
      const leaps = before.leaps.filter(({ to }) => to <= from);
      return leaps.length < before.leaps.length ? { ...before, leaps, rewind } : before;
    });
  }

  function goBack(time: number, by: number, isLasting: boolean): number {
    const [at, undone, { rewind }] = [time - by, leapUndoneBy(history.leaps, time, by), history];
    if (undone && (undone.leap.isStep || isLasting)) {
      const { leap } = undone;
      undo(leap, { id: uuid(), at: time - undone.by, by: undone.by, wrongFrom: leap.to, earliest: leap.from });
      return undone.by;
    }
    // Another process has undone the leap already, and this one is still beyond it.
    if (!rewind?.by || Math.abs(by - rewind.by) > LEAST_JUMP || at < rewind.at - LEAST_JUMP) return 0;
    if (at > rewind.at + by / 2) return 0;
    const own = rewindOfFuture(at, by);
    change((before) => (before.rewind?.id === rewind.id ? { ...before, rewind: own } : before));
    return by;
  }

  function lastState(): { state: ClockState; isSameBoot: boolean } | undefined {
    if (!note) return undefined;
    const { id, ...state } = note;
    const isSameBoot = id === boot;
    // A process that was killed went on stamping events after its last note.
    if (!isSameBoot && wall() < state.time - NOTE_INTERVAL) state.time += NOTE_INTERVAL;
    return { state, isSameBoot };
  }

  const clock = createSteadyClock({ wall, monotonic, last: lastState(), onLeap, goBack });
  const unnoted = note ? undefined : await store.use("clock", (db) => leapSinceLastUse(db, clock.now()));
  if (unnoted) onLeap(unnoted);

  async function exchangeHistory(db: Db): Promise<void> {
    for (;;) {
      const [entry, changes] = [await readEntry<History>(db, KIND), [...unsaved]];
      const next = changes.reduce((before, apply) => apply(before), entry?.value ?? { leaps: [] });
      if (next.rewind) next.rewind.position ??= (await readEntry(db, "batch"))?.number ?? 0;
      if (changes.length > 0 && !(await claim(db, KIND, (entry?.number ?? 0) + 1, next)).won) continue;
      unsaved.splice(0, changes.length);
      const merged = unsaved.reduce((before, apply) => apply(before), next);
      if (merged.acceptedAt !== history.acceptedAt) clock.adoptWall();
      history = merged;
      return;
    }
  }

  const sync = (): Promise<void> =>
    store.inTurn("clock", () =>
      store.use("clock", async (db) => {
        clock.now();
        await exchangeHistory(db);
        const state = clock.state();
        // Another process leapt, and this machine's clocks both say that it was wrong.
        const foreign = disagrees(state) ? undefined : history.leaps.find(({ to }) => to > state.time + LEAST_JUMP);
        if (foreign)
          undo(foreign, { ...rewindOfFuture(Math.floor(state.time), sizeOf(foreign)), earliest: foreign.from });
        // Before the note, or a crash would leave a time that has leapt with no record of the leap.
        if (unsaved.length > 0) await exchangeHistory(db);
        await NOTES.write(db, [{ id: boot, ...state }]);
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
      return disagrees(state) || hasJustJumped(state, state.time);
    },
    async status() {
      const others = await store.inTurn("clock", () =>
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
        retention_waits: whyRetentionWaits(state, history.leaps),
        jumped: notes.flatMap((one) => describeJump(one, now, history.acceptedAt))[0] ?? null,
      };
    },
    async accept() {
      const { skew } = clock.state();
      clock.adoptWall();
      const acceptedAt = clock.now();
      const rewind = rewindOfFuture(acceptedAt, skew < -LEAST_JUMP ? Math.round(-skew) : undefined);
      change(() => ({ leaps: [], rewind, acceptedAt }));
      await sync();
    },
  };
}
