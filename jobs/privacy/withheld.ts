import { setTimeout as sleep } from "node:timers/promises";
import type { Engine } from "../../lib/clickhouse/connection.ts";
import { type Relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { idsOf, readPending, tombstonesOf } from "../../lib/erasure/receipts.ts";
import { subjectHashInMemory } from "../../lib/erasure/subject-hash-in-memory.ts";
import { layOut } from "../../lib/features/online/tables.ts";
import type { Project } from "../../lib/project/project.ts";
import { purgesSince } from "../../lib/store/purges.ts";
import { SECOND } from "../../lib/time/duration.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { findSessions } from "./sessions.ts";
import { findTheirEvents, type MayBeTheirs } from "./their-events.ts";

// Reads by key cannot wait for an erasure, so each process keeps in memory whom it must withhold: the users and sessions
// of pending requests, and of those that were applied after its online store was loaded. The list is nearly always empty.

export interface Withheld {
  isEmpty: boolean;
  /** `id` is as it is stored, so a user's is hashed. */
  has(kind: "user" | "session", id: string): boolean;
  /** Starts the search for their sessions, which reads every event. Gives false if `has` does not know them in time. */
  knowsSessions(): Promise<boolean>;
  /** Starts the search for their events, which reads every event. Gives nothing if they are not known in time. */
  events(): Promise<MayBeTheirs | undefined>;
}

/** How long a list holds where other processes may record requests. A request waits this long before it is confirmed. */
const LEASE = SECOND;
/** How long reads wait for a store that is slow, counted from when it was asked. */
const PATIENCE = SECOND;

/** Work that runs in the background, and that callers wait for only while it is young. */
interface Task {
  isDone: boolean;
  ended: Promise<void>;
  endedOrOverdue: Promise<void>;
}

function startTask(work: Promise<void>): Task {
  const ended = work.finally(() => {
    task.isDone = true;
  });
  const overdue = sleep(PATIENCE, undefined, { ref: false });
  const task = { isDone: false, ended, endedOrOverdue: Promise.race([ended.catch(() => {}), overdue]) };
  return task;
}

/** For each store, a number that rises whenever this process records or finishes a request, so that lists are loaded again. */
const versions = new WeakMap<Engine, number>();
const versionOf = ({ store }: Project): number => versions.get(store.engine) ?? 0;

export function forgetWithheld(project: Project): void {
  versions.set(project.store.engine, versionOf(project) + 1);
}

/** Call it after recording a request. Once it resolves, every process withholds the people. */
export async function announcePending(project: Project): Promise<void> {
  forgetWithheld(project);
  if (!project.store.engine.exclusive) await project.sleep(LEASE);
}

async function readMarks(db: Db, tombstones: Relation): Promise<{ mark: string; erasure: string }[]> {
  return db.rows(sql`SELECT DISTINCT toString(mark) AS mark, erasure FROM ${tombstones} WHERE until < ${FAR_FUTURE}`);
}

interface Entry {
  marks: Set<string>;
  hasSessions: boolean;
  /** Absent until they have been searched for. `mayBeTheirs` is absent if that search could not find them all. */
  events?: { mayBeTheirs?: MayBeTheirs };
}

function createList(project: Project): () => Promise<Withheld> {
  const { store, online, monotonic } = project;
  const shelves = layOut(project.config).shelves.map(({ name }) => ({ table: name, keys: [] }));
  /** By erasure request. */
  let entries = new Map<string, Entry>();
  let marks = new Set<string>();
  let loaded = { version: -1, at: -Infinity };
  let loading: Task | undefined;
  let searching: Task | undefined;
  let searchingEvents: Task | undefined;
  let hasFailed = false;

  function learn(rows: { mark: string; erasure: string }[]): void {
    for (const { mark, erasure } of rows) entries.get(erasure)?.marks.add(mark);
    marks = new Set([...entries.values()].flatMap((entry) => [...entry.marks]));
  }

  async function load(version: number): Promise<void> {
    const at = monotonic();
    const found = await online.read(shelves).catch(() => []);
    const epoch = Math.min(...found.map(({ cursor }) => cursor?.served?.epoch ?? Infinity));
    await store.use("withhold", async (db) => {
      // In this order, so that a request which is applied meanwhile is in one of the two.
      const pending = idsOf(await readPending(db));
      const applied = Number.isFinite(epoch) ? await purgesSince(db, epoch) : [];
      const ids = [...new Set([...pending, ...applied.flatMap(({ requests = [] }) => requests)])];
      const added = ids.filter((id) => !entries.has(id));
      const rows = added.length ? await readMarks(db, tombstonesOf(added)) : [];
      entries = new Map(ids.map((id) => [id, entries.get(id) ?? { marks: new Set(), hasSessions: false }]));
      learn(rows);
    });
    loaded = { version, at };
  }

  const unsearched = (): string[] => [...entries].flatMap(([id, { hasSessions }]) => (hasSessions ? [] : id));

  const search = (ids: string[]): Promise<void> =>
    store.use("withhold", async (db) => {
      const tombstones = tombstonesOf(ids);
      const found = await readMarks(db, (await findSessions(db, { tombstones, now: project.clock() })).own);
      // A pass may have removed the events meanwhile. It stores their sessions as tombstones first, so those are read last.
      learn([...found, ...(await readMarks(db, tombstones))]);
      for (const entry of ids.flatMap((id) => entries.get(id) ?? [])) entry.hasSessions = true;
    });

  const withoutEvents = (): string[] => [...entries].flatMap(([id, { events }]) => (events ? [] : id));

  async function searchEvents(ids: string[]): Promise<void> {
    const events = { mayBeTheirs: await store.use("withhold", (db) => findTheirEvents(db, ids, project.clock())) };
    for (const entry of ids.flatMap((id) => entries.get(id) ?? [])) entry.events = events;
  }

  const withheld: Withheld = {
    get isEmpty() {
      return entries.size === 0;
    },
    has: (kind, id) => id !== "" && marks.has(subjectHashInMemory(kind, id)),
    async knowsSessions() {
      if (unsearched().length === 0) return true;
      if (searching?.isDone !== false) searching = startTask(search(unsearched()));
      await searching.endedOrOverdue;
      return unsearched().length === 0;
    },
    async events() {
      if (withoutEvents().length > 0) {
        if (searchingEvents?.isDone !== false) searchingEvents = startTask(searchEvents(withoutEvents()));
        await searchingEvents.endedOrOverdue;
      }
      const tests = [...new Set([...entries.values()].map(({ events }) => events?.mayBeTheirs))];
      return tests.includes(undefined) ? undefined : (...event) => tests.some((test) => test?.(...event));
    },
  };

  return async () => {
    // A change that this process has made is always waited for, and so is the first list.
    for (const version = versionOf(project); loaded.version < version; ) await refresh().ended;
    const age = monotonic() - loaded.at;
    if (age < LEASE / 2 || (store.engine.exclusive && withheld.isEmpty)) return withheld;
    const task = refresh();
    // While the store is away nobody can record a request, so the last list holds.
    if (age >= LEASE && !hasFailed) await task.endedOrOverdue;
    return withheld;
  };

  function refresh(): Task {
    if (loading?.isDone === false) return loading;
    const version = versionOf(project);
    const task = startTask(load(version));
    task.ended.then(
      () => (hasFailed = false),
      () => (hasFailed = true),
    );
    loading = task;
    return task;
  }
}

const lists = new WeakMap<Project, () => Promise<Withheld>>();

export function readWithheld(project: Project): Promise<Withheld> {
  const list = lists.get(project) ?? createList(project);
  lists.set(project, list);
  return list();
}

/**
 * Where other processes record requests, keeps the list fresh between reads, so that none waits for it and it is recent
 * if the store goes away. Gives the function that stops this.
 */
export function watchWithheld(project: Project): () => Promise<void> {
  // A read reports a failure.
  const refresh = (): unknown => readWithheld(project).catch(() => {});
  const timer = project.store.engine.exclusive ? undefined : setInterval(refresh, LEASE / 2).unref();
  return async () => clearInterval(timer);
}
