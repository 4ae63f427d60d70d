import { open, rm } from "node:fs/promises";
import { join } from "node:path";
import { v4 as uuid } from "uuid";
import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { compact } from "../../lib/features/offline/compact.ts";
import { decayScale, FIXED_POINT_SCALE, isSummed } from "../../lib/features/offline/contributions.ts";
import { checkpoint, historyOf } from "../../lib/features/offline/history.ts";
import { openReader } from "../../lib/features/offline/open-reader.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import type { Row } from "../../lib/features/online/entry.ts";
import type { Cursor, Write } from "../../lib/features/online/store.ts";
import {
  createCommitter,
  KEYS_PER_COMMIT,
  Overtaken,
  type Table,
  type TableGroup,
  toWrite,
} from "../../lib/features/online/tables.ts";
import type { Project } from "../../lib/project/project.ts";
import { epochOf, isPurgedSince, type ReadView } from "../../lib/store/read-view.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { type LoadInForce, loadsToRecord, readLoadsInForce } from "./loads-in-force.ts";

/** Checkpoints are cut this far behind the present, so that events still on their way do not invalidate them. */
export const CHECKPOINT_LAG = HOUR;

/** What the offline SQL has for some keys at `moment`: the last checkpoint and the events since, as `key` and `row`. */
export async function currentRows(reader: Reader, { source, span }: Table, moment: number, keys: Sql): Promise<Sql> {
  const rows = await (await historyOf(reader, source)).between(moment, moment, keys);
  const json = isSummed(source)
    ? sql`toString(toFloat64(amount) / ${FIXED_POINT_SCALE} / ${decayScale(span)})`
    : sql`json`;
  return sql`SELECT key, (event_time, received_at, id, ${json}, n) AS row FROM (${compact(source, rows, moment)})`;
}

/** A write that replaces a key's entry, and its members, by one made from `rows` alone. */
export const replacingWrite = (table: Table, key: string, step: number, rows: Row[], moment: number): Write => ({
  ...toWrite(table, key, { step, cells: [] }, rows, new Map(), moment),
  replacesMembers: Boolean(table.aggregator.membersOf),
});

async function* rowsByKey(file: string): AsyncGenerator<[string, Row[]]> {
  let group: [string, Row[]] | undefined;
  for await (const line of (await open(file)).readLines()) {
    const { key, row } = JSON.parse(line);
    if (group && group[0] !== key) yield group;
    if (!group || group[0] !== key) group = [key, []];
    group[1].push(row);
  }
  if (group) yield group;
}

/**
 * Fills a new generation of a group's tables from the event store, and then switches to it. Until then the old
 * generation is served.
 */
export async function reload(
  project: Project,
  tableGroup: TableGroup,
  cursor: Cursor | undefined,
  view: ReadView,
  wholeUpTo: number,
  now: number,
): Promise<void> {
  const { store, online } = project;
  const [commit, moment] = [createCommitter(online, tableGroup, cursor), now - tableGroup.delay];
  const generation = Math.max(cursor?.served?.generation ?? 0, cursor?.loading ?? 0) + 1;
  const commitPart = (writes: Write[]): Promise<void> => commit({ loading: generation }, generation, writes, moment);
  const file = join(project.scratchDir, `${uuid()}.ndjson`);
  const writes: Write[] = [];
  let inForce: LoadInForce[];
  await commitPart([]);
  try {
    if (cursor?.loading) await online.discard(tableGroup.name, cursor.loading);
    for (const table of tableGroup.tables) {
      await rm(file, { force: true });
      await store.use("features", async (db) => {
        const reader = openReader(db, view, now);
        await checkpoint(reader, table.source, moment - CHECKPOINT_LAG);
        await db.exportTo(
          file,
          sql`${await currentRows(reader, table, moment, sql`true`)} ORDER BY key`,
          "JSONEachRow",
        );
      });
      for await (const [key, rows] of rowsByKey(file)) {
        if (writes.push(replacingWrite(table, key, 0, rows, moment)) >= KEYS_PER_COMMIT)
          await commitPart(writes.splice(0));
      }
    }
    inForce = await store.use("features", (db) => readLoadsInForce(db, view, moment));
    if (await store.use("features", (db) => isPurgedSince(db, view))) throw new Overtaken();
  } catch (error) {
    // Free the unfinished generation: it may be what filled the online store and caused the error.
    await online.discard(tableGroup.name, generation).catch(() => {});
    throw error;
  } finally {
    await rm(file, { force: true });
  }
  const served = {
    generation,
    step: 0,
    epoch: epochOf(view),
    position: view.position,
    knownBefore: moment,
    wholeUpTo,
    movedAt: now,
    loads: loadsToRecord(tableGroup, inForce),
  };
  await commit({ served, loading: undefined, pending: undefined }, generation, writes, moment);
  if (cursor?.served) await online.discard(tableGroup.name, cursor.served.generation);
}
