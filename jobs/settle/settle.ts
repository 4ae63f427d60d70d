import { anyOf, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Project } from "../../lib/project/project.ts";
import { IMPORT_SOURCE_PREFIX } from "../../lib/store/inbox.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import { type BatchRecord, lastBatch, type Snapshot } from "../../lib/store/snapshot.ts";
import { DAY } from "../../lib/time/duration.ts";
import { inBatch } from "./batch.ts";
import { deduplicate } from "./deduplicate.ts";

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
    const to = Math.min(last, from + Math.ceil(SLICE_ROWS / waiting.length));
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
        const { cursors, ...snapshot } = await lastBatch(db);
        if (unsettled(ends, cursors).length === 0) return snapshot;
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
