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
import { MIN_JUMP } from "../../lib/time/leaps.ts";
import { settle } from "../settle/settle.ts";
import { applyStep } from "./apply.ts";
import { type Changes, readChanges } from "./changes.ts";
import { loadsToRecord, needsReload, readLoadsInForce } from "./loads-in-force.ts";
import { reload } from "./reload.ts";

// Keeps the online store up to date.
//
// The problem. A ranker reads a feature in milliseconds, so its value has to be stored ready for every key. That value
// must equal what a dataset computes for the same moment, although events arrive late or are displaced by an earlier
// copy, and although a process can die in the middle of a write.
//
// The invariant. Each group of tables has a watermark, `{ position, knownBefore }`. Its entries hold exactly the
// contributions that were committed in batches up to `position` and were known before `knownBefore`, which is the time
// of the last step less the feature's delay. The contributions come from the SQL that datasets use
// (lib/features/offline/contributions.ts), and jobs/monitor/parity.ts checks that both sides agree.
//
// A step moves the watermark forward:
//
// 1. Settle the inbox, and take the last batch and the time as the next watermark.
// 2. Read the contributions that lie between the two watermarks (changes.ts).
// 3. Find the dirty keys, for which something that was added earlier no longer holds: an event was displaced, or a late
//    prediction or attribute moved it to another key. A maximum or a list cannot subtract, so these keys are recomputed
//    with the offline SQL.
// 4. Write the entries and the new watermark (apply.ts). Each entry carries the number of its last step, so a step that
//    is repeated after a crash adds nothing twice.
//
// Where no step can keep the invariant, the tables are reloaded whole in the background: at the first start, after an
// erasure or an undone import, or when one batch changes too much.
//
// An example, for a count of clicks by item. The watermark is { batch 7, 12:00:00 }, and the counts are A = 3, B = 1.
//
//   12:00:01  Batch 8 has a click on A. It is added: A = 4.
//   12:00:02  Batch 9 has an earlier copy of that click, which names B and displaces it. Both keys are dirty and
//             are recomputed: A = 3, B = 2. The watermark is now { batch 9, 12:00:02 }.

export interface Updater {
  /**
   * Steps the tables forward, and returns the last settled batch. Tables that need a reload get it in the background,
   * so they may not have reached that batch yet. It throws for as long as a reload keeps failing.
   */
  update(): Promise<number>;
  /** Resolves when the reloads under way have ended, and throws what they threw. */
  loaded(): Promise<void>;
  /** Asks for an evicted key to be recomputed in the next step. */
  want(table: string, key: string): void;
}

/** A group of tables that can be stepped, with its cursor as it was read. */
interface GroupState {
  tableGroup: TableGroup;
  cursor: Cursor;
  served: NonNullable<Cursor["served"]>;
}

/** What a step brings the tables up to. */
interface Target {
  view: ReadView;
  now: number;
  /** The view holds every event that was acknowledged before this moment. Undefined if that is not known. */
  wholeUpTo?: number;
}

const RELOAD_RETRY = 10 * SECOND;
/** Asking Kafka for its lag opens a connection, so it is done no more often than this. */
const LAG_CHECK_INTERVAL = 2 * SECOND;
const MAX_EVICTED_KEYS = 5000;

const ignoreOvertaken = (error: unknown): void => {
  if (!(error instanceof Overtaken)) throw error;
};

export function createUpdater(project: Project): Updater {
  const { store, online, kafka, eventLog, clock, monotonic, steady } = project;
  const { tableGroups } = layOut(project.config);
  const hasManagedSources = managedSourcesOf(project.config).length > 0;
  const names = tableGroups.map(({ name }) => name);
  const reloads = new Map<TableGroup, Promise<void>>();
  const [oneReload, oneUpdate] = [pLimit(1), pLimit(1)];
  const evictedKeys = new Map<string, Set<string>>();
  const failures = new Map<TableGroup, { error: unknown; at: number }>();
  let kafkaProgress = { checkedAt: -Infinity, wholeUpTo: 0 };

  /** The moment up to which the sinks have stored Kafka's events. Undefined if they have stored all of them. */
  async function behindSince(log: KafkaLog): Promise<number | undefined> {
    if (!steady.isInDoubt()) return (await log.lag()).since;
    // The time is in doubt, and Kafka's clock, which dates the backlog, may have jumped too. Only an empty backlog
    // proves anything.
    return (await log.flush()) === undefined ? undefined : kafkaProgress.wholeUpTo;
  }

  async function catchUp(): Promise<Required<Target>> {
    const now = clock();
    if (!kafka) await eventLog.flush();
    else if (monotonic() - kafkaProgress.checkedAt >= LAG_CHECK_INTERVAL || kafkaProgress.wholeUpTo > now) {
      const checkedAt = monotonic();
      const since = await behindSince(kafka).catch(() => kafkaProgress.wholeUpTo);
      kafkaProgress = { checkedAt, wholeUpTo: Math.min(now, since ?? now) };
    }
    return { view: await settle(project), now, wholeUpTo: kafka ? kafkaProgress.wholeUpTo : now };
  }

  function reloadInBackground(tableGroup: TableGroup, cursor?: Cursor): void {
    if (monotonic() - (failures.get(tableGroup)?.at ?? -Infinity) < RELOAD_RETRY) return;
    const loading = oneReload(async () => {
      const { view, now, wholeUpTo } = await catchUp();
      await reload(project, tableGroup, cursor, view, wholeUpTo, now);
      if (oneReload.pendingCount === 0) await online.retain(names);
    });
    const ended = loading.catch(ignoreOvertaken).then(
      () => void failures.delete(tableGroup),
      (error) => void failures.set(tableGroup, { error, at: monotonic() }),
    );
    reloads.set(
      tableGroup,
      ended.finally(() => reloads.delete(tableGroup)),
    );
  }

  /**
   * Takes one step for groups with the same delay and watermark, which can share their queries. Returns false, having
   * written nothing, if too much has changed for one step.
   */
  function tryStep(groups: GroupState[], { view, now, wholeUpTo }: Target): Promise<boolean> {
    const [
      {
        tableGroup: first,
        cursor: { pending },
        served: before,
      },
    ] = groups as [GroupState];
    // A step that a crash cut short is repeated with its own watermark, because some entries already hold it.
    const watermark = pending ?? {
      position: view.position,
      knownBefore: Math.max(before.knownBefore, now - first.delay),
    };
    const hasMoved = watermark.position > before.position;
    // With no new batch, and with the last batch's events all past the feature's delay, there is nothing to query.
    const isQuiet =
      !hasMoved && !pending && groups.every(({ served }) => served.knownBefore > served.movedAt + IN_FLIGHT);

    return store.use("features", async (db) => {
      const reader = openReader(db, pending ? await currentView(db, pending.position) : view, now);
      const inForce =
        hasManagedSources && !isQuiet ? await readLoadsInForce(db, reader.view, watermark.knownBefore) : undefined;
      const outdated = groups.filter(({ tableGroup, served }) => inForce && needsReload(tableGroup, served, inForce));
      const steppable = groups.filter((member) => !outdated.includes(member));
      const tables = steppable.flatMap(({ tableGroup }) => tableGroup.tables);
      const changes =
        isQuiet || tables.length === 0
          ? new Map<Table, Changes>()
          : await readChanges(reader, tables, before, watermark.knownBefore);
      if (!changes) return false;
      for (const { tableGroup, cursor } of outdated) reloadInBackground(tableGroup, cursor);
      const changesOf = (table: Table): Changes => {
        const { added = new Map(), dirtyKeys = [] } = changes.get(table) ?? {};
        const evicted = evictedKeys.get(table.name) ?? [];
        evictedKeys.delete(table.name);
        return { added, dirtyKeys: new Set([...dirtyKeys, ...evicted]) };
      };
      for (const { tableGroup, cursor, served } of steppable) {
        const next = { ...served, ...watermark, step: served.step + 1, movedAt: hasMoved ? clock() : served.movedAt };
        if (!pending && wholeUpTo !== undefined) next.wholeUpTo = wholeUpTo;
        if (inForce) next.loads = loadsToRecord(tableGroup, inForce);
        await applyStep(reader, online, tableGroup, cursor, next, changesOf).catch(ignoreOvertaken);
        failures.delete(tableGroup);
      }
      return true;
    });
  }

  /**
   * Takes a step, or a smaller one if too much has changed: first half the batches, then one event type at a time. A
   * reload comes last, because a new backlog would build up while it ran.
   */
  async function step(groups: GroupState[], target: Target): Promise<void> {
    if (await tryStep(groups, target)) return;
    const [{ cursor, served }] = groups as [GroupState];
    const half = Math.floor((served.position + target.view.position) / 2);
    if (!cursor.pending && half > served.position)
      return step(groups, { view: await store.use("features", (db) => currentView(db, half)), now: target.now });
    const byType = groupBy(groups, ({ tableGroup }) => tableGroup.tables.map(({ source }) => eventTypeOf(source))[0]);
    if (byType.size > 1) for (const some of byType.values()) await step(some, target);
    else for (const member of groups) reloadInBackground(member.tableGroup, member.cursor);
  }

  function throwFailure(): void {
    for (const { error } of failures.values()) throw error;
  }

  async function update(): Promise<number> {
    const idle = tableGroups.filter((tableGroup) => !reloads.has(tableGroup));
    // Read the cursors before taking the view, so that the view is never older than a cursor.
    const found = await online.read(idle.map(({ name }) => ({ table: name, keys: [] })));
    const target = await catchUp();
    const ready = idle.flatMap((tableGroup, index): GroupState | [] => {
      const { cursor } = found[index] ?? {};
      // A table that was filled while the clock ran ahead has dropped values that still count, so it is reloaded.
      const isAhead = Number(cursor?.served?.knownBefore) + tableGroup.delay > target.now + MIN_JUMP;
      if (cursor?.served?.epoch === epochOf(target.view) && !cursor.loading && !isAhead)
        return { tableGroup, cursor, served: cursor.served };
      reloadInBackground(tableGroup, cursor);
      return [];
    });
    const watermarkKey = ({ tableGroup, cursor, served }: GroupState): string =>
      JSON.stringify([tableGroup.delay, served.position, served.knownBefore, cursor.pending]);
    for (const groups of groupBy(ready, watermarkKey).values()) await step(groups, target);
    throwFailure();
    return target.view.position;
  }

  return {
    update: () => oneUpdate(update),
    loaded: () => Promise.all(reloads.values()).then(throwFailure),
    want(table, key) {
      const keys = evictedKeys.get(table) ?? new Set();
      if (key && keys.size < MAX_EVICTED_KEYS) evictedKeys.set(table, keys.add(key));
    },
  };
}
