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

// Feature and attribute reads cannot wait for an erasure pass. So each process keeps a list in memory of the users and
// sessions that it must not serve: those of pending requests, and of requests that were applied after its online store
// was loaded. The list is nearly always empty.

export interface Withheld {
  isEmpty: boolean;
  /** `id` is as it is stored, so a user's is hashed. */
  has(kind: "user" | "session", id: string): boolean;
  /**
   * Starts the search for their sessions, which reads every event. Returns whether it ended in time for `has` to know
   * them.
   */
  knowsSessions(): Promise<boolean>;
  /** Starts the search for their events, which reads every event. Gives nothing if they are not known in time. */
  events(): Promise<MayBeTheirs | undefined>;
}

/**
 * How long a list is trusted if other processes may record requests. A new request waits this long before it is
 * confirmed.
 */
const LIST_LIFETIME = SECOND;
/** How long reads wait for a store that is slow, counted from when it was asked. */
const MAX_WAIT = SECOND;

/** Work that runs in the background. Callers wait for it only until `MAX_WAIT` after its start. */
interface Task {
  isDone: boolean;
  ended: Promise<void>;
  endedOrOverdue: Promise<void>;
}

function startTask(work: Promise<void>): Task {
  const ended = work.finally(() => {
    task.isDone = true;
  });
  const overdue = sleep(MAX_WAIT, undefined, { ref: false });
  const task = { isDone: false, ended, endedOrOverdue: Promise.race([ended.catch(() => {}), overdue]) };
  return task;
}

/** For each store, a number that rises whenever this process records or finishes a request, so that lists are loaded again. */
const versions = new WeakMap<Engine, number>();
const versionOf = ({ store }: Project): number => versions.get(store.engine) ?? 0;

export function invalidateWithheld(project: Project): void {
  versions.set(project.store.engine, versionOf(project) + 1);
}

/** Call it after recording a request. Once it resolves, every process withholds the people. */
export async function announcePending(project: Project): Promise<void> {
  invalidateWithheld(project);
  if (!project.store.engine.exclusive) await project.sleep(LIST_LIFETIME);
}

async function readSubjectHashes(db: Db, tombstones: Relation): Promise<{ mark: string; erasure: string }[]> {
  return db.rows(sql`SELECT DISTINCT toString(mark) AS mark, erasure FROM ${tombstones} WHERE until < ${FAR_FUTURE}`);
}

interface Entry {
  hashes: Set<string>;
  hasSessions: boolean;
  /** Absent until they have been searched for. `mayBeTheirs` is absent if that search could not find them all. */
  events?: { mayBeTheirs?: MayBeTheirs };
}

function createList(project: Project): () => Promise<Withheld> {
  const { store, online, monotonic } = project;
  const tableGroups = layOut(project.config).tableGroups.map(({ name }) => ({ table: name, keys: [] }));
  /** By erasure request. */
  let entries = new Map<string, Entry>();
  let hashes = new Set<string>();
  let loaded = { version: -1, at: -Infinity };
  let loading: Task | undefined;
  let searching: Task | undefined;
  let searchingEvents: Task | undefined;
  let hasFailed = false;

  function learn(rows: { mark: string; erasure: string }[]): void {
    for (const { mark, erasure } of rows) entries.get(erasure)?.hashes.add(mark);
    hashes = new Set([...entries.values()].flatMap((entry) => [...entry.hashes]));
  }

  async function load(version: number): Promise<void> {
    const at = monotonic();
    const found = await online.read(tableGroups).catch(() => []);
    const epoch = Math.min(...found.map(({ cursor }) => cursor?.served?.epoch ?? Infinity));
    await store.use("withhold", async (db) => {
      // Read the pending requests first, so that one which is applied between the two reads is in at least one of them.
      const pending = idsOf(await readPending(db));
      const applied = Number.isFinite(epoch) ? await purgesSince(db, epoch) : [];
      const ids = [...new Set([...pending, ...applied.flatMap(({ requests = [] }) => requests)])];
      const added = ids.filter((id) => !entries.has(id));
      const rows = added.length ? await readSubjectHashes(db, tombstonesOf(added)) : [];
      entries = new Map(ids.map((id) => [id, entries.get(id) ?? { hashes: new Set(), hasSessions: false }]));
      learn(rows);
    });
    loaded = { version, at };
  }

  const unsearched = (): string[] => [...entries].flatMap(([id, { hasSessions }]) => (hasSessions ? [] : id));

  const search = (ids: string[]): Promise<void> =>
    store.use("withhold", async (db) => {
      const tombstones = tombstonesOf(ids);
      const found = await readSubjectHashes(db, (await findSessions(db, { tombstones, now: project.clock() })).own);
      // A pass may have removed the events meanwhile. It stores their sessions as tombstones first, so those are read last.
      learn([...found, ...(await readSubjectHashes(db, tombstones))]);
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
    has: (kind, id) => id !== "" && hashes.has(subjectHashInMemory(kind, id)),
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
    if (age < LIST_LIFETIME / 2 || (store.engine.exclusive && withheld.isEmpty)) return withheld;
    const task = refresh();
    // While the store is unreachable nobody can record a request, so the last list is still right.
    if (age >= LIST_LIFETIME && !hasFailed) await task.endedOrOverdue;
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
  // A failure is ignored here, because the next feature read reports it.
  const refresh = (): unknown => readWithheld(project).catch(() => {});
  const timer = project.store.engine.exclusive ? undefined : setInterval(refresh, LIST_LIFETIME / 2).unref();
  return async () => clearInterval(timer);
}
