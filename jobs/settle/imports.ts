import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { type ImportedLog, noteImport } from "../../lib/store/imports.ts";
import { IMPORT_BUCKETS, IMPORT_SOURCE_PREFIX, newSource } from "../../lib/store/inbox.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import { inBatch } from "./batch.ts";
import { deduplicate, type Settled } from "./deduplicate.ts";
import { dropSources } from "./sweep.ts";

/** Conditions that split a source of the inbox into steps of bounded size. */
async function bucketRanges(db: Db, source: string): Promise<Sql[]> {
  const { rows } = await db.one<{ rows: number }>(sql`SELECT count() AS rows FROM inbox WHERE source = ${source}`);
  const width = Math.ceil(IMPORT_BUCKETS / Math.max(1, Math.ceil(rows / SLICE_ROWS)));
  return Array.from(
    { length: Math.ceil(IMPORT_BUCKETS / width) },
    (_, step) => sql`source = ${source} AND bucket >= ${step * width} AND bucket < ${(step + 1) * width}`,
  );
}

/** Settles a source of the inbox as one batch, which appears at once or not at all. */
export function settleImport(
  { store, clock }: Project,
  source: string,
  note: { files: string[]; log: ImportedLog | null },
  onProgress: OnProgress,
): Promise<Settled & { batch: number }> {
  return store.withMutex("settle", () =>
    store.use("settle", async (db) => {
      const ranges = await bucketRanges(db, source);
      const total: Settled = { events: 0, duplicates: 0, repeated: 0, displaced: 0, erased: 0 };
      const { position } = await inBatch(store, db, async (batch) => {
        for (const [done, rows] of ranges.entries()) {
          onProgress({ step: "Storing events", done, total: ranges.length });
          const step = await db.withScope(() => deduplicate(db, rows, batch, clock()));
          for (const name of Object.keys(total) as (keyof Settled)[]) total[name] += step[name];
        }
        await noteImport(db, batch.number, { ...note, at: clock(), events: total.events });
        return { displacements: batch.before.displacements || total.displaced > 0 };
      });
      return { ...total, batch: position };
    }),
  );
}

/** Lends `work` a new source of the inbox, which nothing else reads, and empties it afterwards. */
export async function withImportSource<Result>(
  { store }: Project,
  work: (source: string) => Promise<Result>,
): Promise<Result> {
  const source = newSource(IMPORT_SOURCE_PREFIX);
  try {
    return await work(source);
  } finally {
    // What this cannot drop is dropped when a server next starts.
    await store.use("import", (db) => dropSources(db, [source])).catch(() => {});
  }
}

/** Lets `fill` write a source of the inbox and settles it. For events that cover no period of traffic, such as replays. */
export const storeAsImport = (
  project: Project,
  files: string[],
  fill: (db: Db, source: string) => Promise<void>,
  onProgress: OnProgress,
): Promise<Settled & { batch: number }> =>
  withImportSource(project, async (source) => {
    await project.store.use("import", (db) => fill(db, source));
    return settleImport(project, source, { files, log: null }, onProgress);
  });
