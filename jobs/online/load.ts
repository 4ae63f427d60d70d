import { open, rm } from "node:fs/promises";
import { join } from "node:path";
import { v4 as uuid } from "uuid";
import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { compact } from "../../lib/features/offline/compact.ts";
import { growth, isSummed, ONE } from "../../lib/features/offline/contributions.ts";
import { checkpoint, historyOf } from "../../lib/features/offline/history.ts";
import { openReader } from "../../lib/features/offline/open-reader.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import type { Row } from "../../lib/features/online/entry.ts";
import type { Cursor, Write } from "../../lib/features/online/store.ts";
import {
  committerOf,
  KEYS_PER_COMMIT,
  Overtaken,
  type Table,
  type TableGroup,
  toWrite,
} from "../../lib/features/online/tables.ts";
import type { Project } from "../../lib/project/project.ts";
import { epochOf, isPurgedSince, type ReadView } from "../../lib/store/read-view.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { type LoadInForce, loadsOn, readLoadsInForce } from "./in-force.ts";

/** A baseline stays this far behind the present, so that events on their way do not land behind it. */
export const CHECKPOINT_LAG = HOUR;

/** The latest baseline and the events since, as `key` and `row`. */
export async function currentRows(reader: Reader, { source, span }: Table, moment: number, keys: Sql): Promise<Sql> {
  const rows = await (await historyOf(reader, source)).between(moment, moment, keys);
  const json = isSummed(source) ? sql`toString(toFloat64(amount) / ${ONE} / ${growth(span)})` : sql`json`;
  return sql`SELECT key, (event_time, received_at, id, ${json}, n) AS row FROM (${compact(source, rows, moment)})`;
}

export const wholeWrite = (table: Table, key: string, step: number, rows: Row[], moment: number): Write => ({
  ...toWrite(table, key, { step, cells: [] }, rows, new Map(), moment),
  isWhole: Boolean(table.aggregator.membersOf),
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

/** Fills a new generation of a shelf from the store, and then switches to it. Until then the old one is served. */
export async function load(
  project: Project,
  shelf: TableGroup,
  cursor: Cursor | undefined,
  view: ReadView,
  wholeUpTo: number,
  now: number,
): Promise<void> {
  const { store, online } = project;
  const [commit, moment] = [committerOf(online, shelf, cursor), now - shelf.delay];
  const generation = Math.max(cursor?.served?.generation ?? 0, cursor?.loading ?? 0) + 1;
  const goOn = (writes: Write[]): Promise<void> => commit({ loading: generation }, generation, writes, moment);
  const file = join(project.scratchDir, `${uuid()}.ndjson`);
  const writes: Write[] = [];
  let inForce: LoadInForce[];
  await goOn([]);
  try {
    if (cursor?.loading) await online.discard(shelf.name, cursor.loading);
    for (const table of shelf.tables) {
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
        if (writes.push(wholeWrite(table, key, 0, rows, moment)) >= KEYS_PER_COMMIT) await goOn(writes.splice(0));
      }
    }
    inForce = await store.use("features", (db) => readLoadsInForce(db, view, moment));
    if (await store.use("features", (db) => isPurgedSince(db, view))) throw new Overtaken();
  } catch (error) {
    // It may be what has filled the store.
    await online.discard(shelf.name, generation).catch(() => {});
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
    loads: loadsOn(shelf, inForce),
  };
  await commit({ served, loading: undefined, pending: undefined }, generation, writes, moment);
  if (cursor?.served) await online.discard(shelf.name, cursor.served.generation);
}
