import { anyOf, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { IMPORT_SOURCE_PREFIX } from "../../lib/store/inbox.ts";
import { type BatchRecord, lastBatch, type Snapshot } from "../../lib/store/snapshot.ts";
import { DAY } from "../../lib/time/duration.ts";
import { inBatch } from "./batch.ts";
import { deduplicate, type Settled } from "./deduplicate.ts";

/** Bounds the memory of one step. */
const ROWS_PER_STEP = 500_000;
const BUCKETS = 4096;
const IDLE_CURSOR_LIFETIME = 7 * DAY;

type Cursors = BatchRecord["cursors"];
type SourceEnds = { source: string; last: number }[];

const unsettled = (ends: SourceEnds, cursors: Cursors): SourceEnds =>
  ends.filter(({ source, last }) => last > (cursors[source]?.offset ?? 0));

const readEnds = (db: Db): Promise<SourceEnds> =>
  db.rows(sql`
    SELECT source, max(offset) AS last FROM inbox WHERE NOT startsWith(source, ${IMPORT_SOURCE_PREFIX}) GROUP BY source`);

/** How many live events are acknowledged and not yet settled. */
export async function countUnsettled(db: Db): Promise<number> {
  const ends = await readEnds(db);
  const { cursors } = await lastBatch(db);
  return unsettled(ends, cursors).reduce((sum, { source, last }) => sum + last - (cursors[source]?.offset ?? 0), 0);
}

/** The next rows to settle, and the cursors after them. */
function nextStep(ends: SourceEnds, before: Cursors, now: number): { rows: Sql; cursors: Cursors } {
  const inUse = (source: string): boolean => ends.some((end) => end.source === source);
  const cursors = Object.fromEntries(
    Object.entries(before).filter(([source, { at }]) => inUse(source) || now - at < IDLE_CURSOR_LIFETIME),
  );
  const waiting = unsettled(ends, before);
  const ranges = waiting.map(({ source, last }) => {
    const from = before[source]?.offset ?? 0;
    const to = Math.min(last, from + Math.ceil(ROWS_PER_STEP / waiting.length));
    cursors[source] = { offset: to, at: now };
    return sql`source = ${source} AND bucket = 0 AND offset > ${from} AND offset <= ${to}`;
  });
  return { rows: anyOf(ranges), cursors };
}

/** Settles every live event that is in the inbox now, and returns the store as it then stands. */
export function settle({ store, clock }: Project): Promise<Snapshot> {
  return store.inTurn("settle", () =>
    store.use("settle", async (db) => {
      const ends = await readEnds(db);
      for (;;) {
        const { cursors, position, abandoned, displacements } = await lastBatch(db);
        if (unsettled(ends, cursors).length === 0) return { position, abandoned, displacements };
        await inBatch(db, store.engine.exclusive, async (batch) => {
          const step = nextStep(ends, batch.before.cursors, clock());
          const { displaced } = await deduplicate(db, step.rows, batch, clock());
          return { cursors: step.cursors, displacements: batch.before.displacements || displaced > 0 };
        });
      }
    }),
  );
}

/** A snapshot that holds every event acknowledged so far, with the moment up to which that is so. */
export async function settleUpToNow(project: Project): Promise<Required<Snapshot>> {
  const asOf = project.clock();
  await project.inbox.drain();
  return { ...(await settle(project)), asOf };
}

/** Conditions that split a source of the inbox into steps of bounded size. */
export async function bucketRanges(db: Db, source: string): Promise<Sql[]> {
  const { rows } = await db.one<{ rows: number }>(sql`SELECT count() AS rows FROM inbox WHERE source = ${source}`);
  const width = Math.ceil(BUCKETS / Math.max(1, Math.ceil(rows / ROWS_PER_STEP)));
  return Array.from(
    { length: Math.ceil(BUCKETS / width) },
    (_, step) => sql`source = ${source} AND bucket >= ${step * width} AND bucket < ${(step + 1) * width}`,
  );
}

/** Settles a whole import as one batch, so that it appears at once or not at all. */
export function settleImport(
  { store, clock }: Project,
  source: string,
  files: string[],
  onProgress: OnProgress,
): Promise<Settled> {
  return store.inTurn("settle", () =>
    store.use("settle", async (db) => {
      const ranges = await bucketRanges(db, source);
      const total: Settled = { events: 0, duplicates: 0, repeated: 0, displaced: 0 };
      await inBatch(db, store.engine.exclusive, async (batch) => {
        for (const [done, rows] of ranges.entries()) {
          onProgress({ step: "Storing events", done, total: ranges.length });
          const step = await deduplicate(db, rows, batch, clock());
          for (const name of Object.keys(total) as (keyof Settled)[]) total[name] += step[name];
          await batch.renew();
        }
        return {
          imported: { id: source, files, at: clock() },
          displacements: batch.before.displacements || total.displaced > 0,
        };
      });
      return total;
    }),
  );
}
