import pLimit from "p-limit";
import { IN_FLIGHT } from "../../lib/event-log/event-log.ts";
import type { KafkaLog } from "../../lib/event-log/kafka.ts";
import { managedSourcesOf } from "../../lib/features/managed-sources.ts";
import { eventTypeOf } from "../../lib/features/offline/contributions.ts";
import { openReader } from "../../lib/features/offline/open-reader.ts";
import type { Cursor } from "../../lib/features/online/store.ts";
import { layOut, Overtaken, type Table, type TableGroup } from "../../lib/features/online/tables.ts";
import { groupBy } from "../../lib/groups.ts";
import type { Project } from "../../lib/project/project.ts";
import { currentView, epochOf, type ReadView } from "../../lib/store/read-view.ts";
import { SECOND } from "../../lib/time/duration.ts";
import { LEAST_JUMP } from "../../lib/time/leaps.ts";
import { settle } from "../settle/settle.ts";
import { applyStep } from "./apply.ts";
import { type Changes, readChanges } from "./changes.ts";
import { loadsOn, needsLoading, readLoadsInForce } from "./in-force.ts";
import { load } from "./load.ts";

export interface Updater {
  /**
   * Brings the tables up to the batch that it gives, or part of the way. Those that must be loaded whole are loaded in
   * the background, and while such a load keeps failing, so does this.
   */
  update(): Promise<number>;
  /** Resolves when those loads have ended, and throws what they threw. */
  loaded(): Promise<void>;
  /** Asks for an evicted key to be computed again. */
  want(table: string, key: string): void;
}

interface Position {
  shelf: TableGroup;
  cursor: Cursor;
  served: NonNullable<Cursor["served"]>;
}

interface State {
  view: ReadView;
  now: number;
  /** Up to when the snapshot holds every acknowledged event, if that is known. */
  wholeUpTo?: number;
}

const LOAD_RETRY = 10 * SECOND;
const LAG_CHECK = 2 * SECOND;
const MAX_WANTED = 5000;

const unlessOvertaken = (error: unknown): void => {
  if (!(error instanceof Overtaken)) throw error;
};

export function createUpdater(project: Project): Updater {
  const { store, online, kafka, eventLog, clock, monotonic, steady } = project;
  const { shelves } = layOut(project.config);
  const hasManagedSources = managedSourcesOf(project.config).length > 0;
  const names = shelves.map(({ name }) => name);
  const loads = new Map<TableGroup, Promise<void>>();
  const [oneLoad, oneUpdate] = [pLimit(1), pLimit(1)];
  const wanted = new Map<string, Set<string>>();
  const failures = new Map<TableGroup, { error: unknown; at: number }>();
  let inKafka = { checkedAt: -Infinity, wholeUpTo: 0 };

  /** Undefined if the sinks have stored all that Kafka had. */
  async function behindSince(log: KafkaLog): Promise<number | undefined> {
    if (!steady.isInDoubt()) return (await log.lag()).since;
    // Kafka's own clock dates the backlog and may have jumped too, so only catching up proves anything.
    return (await log.flush()) === undefined ? undefined : inKafka.wholeUpTo;
  }

  async function catchUp(): Promise<Required<State>> {
    const now = clock();
    if (!kafka) await eventLog.flush();
    else if (monotonic() - inKafka.checkedAt >= LAG_CHECK || inKafka.wholeUpTo > now) {
      const checkedAt = monotonic();
      const since = await behindSince(kafka).catch(() => inKafka.wholeUpTo);
      inKafka = { checkedAt, wholeUpTo: Math.min(now, since ?? now) };
    }
    return { view: await settle(project), now, wholeUpTo: kafka ? inKafka.wholeUpTo : now };
  }

  function loadLater(shelf: TableGroup, cursor?: Cursor): void {
    if (monotonic() - (failures.get(shelf)?.at ?? -Infinity) < LOAD_RETRY) return;
    const loading = oneLoad(async () => {
      const { view, now, wholeUpTo } = await catchUp();
      await load(project, shelf, cursor, view, wholeUpTo, now);
      if (oneLoad.pendingCount === 0) await online.retain(names);
    });
    const ended = loading.catch(unlessOvertaken).then(
      () => void failures.delete(shelf),
      (error) => void failures.set(shelf, { error, at: monotonic() }),
    );
    loads.set(
      shelf,
      ended.finally(() => loads.delete(shelf)),
    );
  }

  /** The shelves of `group` have the same delay and have read equally far. Gives false if too much has changed. */
  function tryStep(group: Position[], { view, now, wholeUpTo }: State): Promise<boolean> {
    const [
      {
        shelf: first,
        cursor: { pending },
        served: before,
      },
    ] = group as [Position];
    const reach = pending ?? {
      position: view.position,
      knownBefore: Math.max(before.knownBefore, now - first.delay),
    };
    const hasMoved = reach.position > before.position;
    // Once all that the last batch brought has come due, nothing can change until the next.
    const isQuiet =
      !hasMoved && !pending && group.every(({ served }) => served.knownBefore > served.movedAt + IN_FLIGHT);

    return store.use("features", async (db) => {
      const reader = openReader(db, pending ? await currentView(db, pending.position) : view, now);
      const inForce =
        hasManagedSources && !isQuiet ? await readLoadsInForce(db, reader.view, reach.knownBefore) : undefined;
      const outdated = group.filter(({ shelf, served }) => inForce && needsLoading(shelf, served, inForce));
      const members = group.filter((member) => !outdated.includes(member));
      const tables = members.flatMap(({ shelf }) => shelf.tables);
      const changes =
        isQuiet || tables.length === 0
          ? new Map<Table, Changes>()
          : await readChanges(reader, tables, before, reach.knownBefore);
      if (!changes) return false;
      for (const { shelf, cursor } of outdated) loadLater(shelf, cursor);
      const changesOf = (table: Table): Changes => {
        const { added = new Map(), spoilt = [] } = changes.get(table) ?? {};
        const missed = wanted.get(table.name) ?? [];
        wanted.delete(table.name);
        return { added, spoilt: new Set([...spoilt, ...missed]) };
      };
      for (const { shelf, cursor, served } of members) {
        const next = { ...served, ...reach, step: served.step + 1, movedAt: hasMoved ? clock() : served.movedAt };
        if (!pending && wholeUpTo !== undefined) next.wholeUpTo = wholeUpTo;
        if (inForce) next.loads = loadsOn(shelf, inForce);
        await applyStep(reader, online, shelf, cursor, next, changesOf).catch(unlessOvertaken);
        failures.delete(shelf);
      }
      return true;
    });
  }

  /** A backlog is taken in parts: loading again would only leave another. One batch that is too large needs a load. */
  async function step(group: Position[], state: State): Promise<void> {
    if (await tryStep(group, state)) return;
    const [{ cursor, served }] = group as [Position];
    const half = Math.floor((served.position + state.view.position) / 2);
    if (!cursor.pending && half > served.position)
      return step(group, { view: await store.use("features", (db) => currentView(db, half)), now: state.now });
    const byType = groupBy(group, ({ shelf }) => shelf.tables.map(({ source }) => eventTypeOf(source))[0]);
    if (byType.size > 1) for (const some of byType.values()) await step(some, state);
    else for (const member of group) loadLater(member.shelf, member.cursor);
  }

  function throwFailure(): void {
    for (const { error } of failures.values()) throw error;
  }

  async function update(): Promise<number> {
    const idle = shelves.filter((shelf) => !loads.has(shelf));
    // Before the snapshot, which is then never older than a cursor.
    const found = await online.read(idle.map(({ name }) => ({ table: name, keys: [] })));
    const state = await catchUp();
    const ready = idle.flatMap((shelf, index): Position | [] => {
      const { cursor } = found[index] ?? {};
      // A table that was filled while the clock was ahead has let go of values that still count.
      const isAhead = Number(cursor?.served?.knownBefore) + shelf.delay > state.now + LEAST_JUMP;
      if (cursor?.served?.epoch === epochOf(state.view) && !cursor.loading && !isAhead)
        return { shelf, cursor, served: cursor.served };
      loadLater(shelf, cursor);
      return [];
    });
    const placeOf = ({ shelf, cursor, served }: Position): string =>
      JSON.stringify([shelf.delay, served.position, served.knownBefore, cursor.pending]);
    for (const group of groupBy(ready, placeOf).values()) await step(group, state);
    throwFailure();
    return state.view.position;
  }

  return {
    update: () => oneUpdate(update),
    loaded: () => Promise.all(loads.values()).then(throwFailure),
    want(table, key) {
      const keys = wanted.get(table) ?? new Set();
      if (key && keys.size < MAX_WANTED) wanted.set(table, keys.add(key));
    },
  };
}
