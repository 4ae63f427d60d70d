import { anyOf, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { groupBy, sumOf } from "../../lib/groups.ts";
import type { Project } from "../../lib/project/project.ts";
import { KAFKA_SOURCE_PREFIX, type LiveSource, readLiveSources, streamOf } from "../../lib/store/inbox.ts";
import { type BatchRecord, currentView, type ReadView, type TimedReadView } from "../../lib/store/read-view.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import { DAY } from "../../lib/time/duration.ts";
import { inBatch } from "./batch.ts";
import { deduplicate } from "./deduplicate.ts";
import { restampIfRewound } from "./restamp.ts";
import { clearStoredPlaceholders } from "./stored-placeholders.ts";

const IDLE_CURSOR_LIFETIME = 7 * DAY;

type Cursors = BatchRecord["cursors"];

/** For each stream, the rows after its cursor. Where its sources overlap, each offset is taken from one of them. */
function unsettled(sources: LiveSource[], cursors: Cursors): Map<string, LiveSource[]> {
  const reached = new Map<string, number>();
  const ranges = sources.flatMap((source) => {
    const stream = streamOf(source.source);
    const after = reached.get(stream) ?? cursors[stream]?.offset ?? 0;
    if (source.last <= after) return [];
    reached.set(stream, source.last);
    return { ...source, first: Math.max(source.first, after + 1) };
  });
  return groupBy(ranges, ({ source }) => streamOf(source));
}

/** How many live events are in the inbox and not yet settled. */
export async function countUnsettled(db: Db): Promise<number> {
  const ranges = unsettled(await readLiveSources(db), (await currentView(db)).cursors);
  return sumOf([...ranges.values()].flat(), ({ first, last }) => last - first + 1);
}

/** The next rows to settle, and the cursors after them. */
function nextStep(sources: LiveSource[], before: Cursors, now: number): { rows: Sql; cursors: Cursors } {
  const mayReturn = (stream: string): boolean =>
    stream.startsWith(KAFKA_SOURCE_PREFIX) || sources.some(({ source }) => source === stream);
  const cursors = Object.fromEntries(
    Object.entries(before).filter(([stream, { at }]) => mayReturn(stream) || now - at < IDLE_CURSOR_LIFETIME),
  );
  const waiting = unsettled(sources, before);
  const conditions = [...waiting].flatMap(([stream, ranges]) => {
    const limit = (ranges[0]?.first ?? 0) + Math.ceil(SLICE_ROWS / waiting.size);
    return ranges
      .filter(({ first }) => first <= limit)
      .map(({ source, first, last, latest }) => {
        const offset = Math.min(last, limit);
        cursors[stream] = { offset, at: now, latest: Math.max(latest, cursors[stream]?.latest ?? 0) };
        return sql`source = ${source} AND bucket = 0 AND offset BETWEEN ${first} AND ${offset}`;
      });
  });
  return { rows: anyOf(conditions), cursors };
}

/** Settles every live event that is in the inbox now, and returns the store as it then stands. */
export function settle(project: Project): Promise<ReadView> {
  const { store, clock, steady } = project;
  return store.withMutex("settle", () =>
    store.use("settle", async (db) => {
      const sources = await readLiveSources(db);
      const latest = Math.max(0, ...sources.map((source) => source.latest));
      let last = await restampIfRewound(project, db, await currentView(db));
      while (unsettled(sources, last.cursors).size > 0) {
        last = await inBatch(store, db, async (batch) => {
          const step = nextStep(sources, batch.before.cursors, clock());
          const { displaced } = await db.withScope(() =>
            deduplicate(db, step.rows, batch, clock(), { latest, rewind: steady.rewind() }),
          );
          return { cursors: step.cursors, displacements: batch.before.displacements || displaced > 0 };
        });
      }
      return last.placeholdersCleared ? last : clearStoredPlaceholders(project, db);
    }),
  );
}

/** For reports and reads: the view holds every event acknowledged so far, unless Kafka or the sinks are in trouble. */
export async function settleUpToNow(project: Project): Promise<TimedReadView> {
  const asOf = project.clock();
  await project.eventLog.flush().catch(() => {});
  return { ...(await settle(project)), asOf };
}
