import { open, rm } from "node:fs/promises";
import { join } from "node:path";
import { v4 as uuid } from "uuid";
import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Cursor, Write } from "../../lib/online/store.ts";
import type { Project } from "../../lib/project/project.ts";
import { epochOf, isPurgedSince, type Snapshot } from "../../lib/store/snapshot.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { compact } from "../features/compact.ts";
import { growth, isSummed, ONE } from "../features/contributions.ts";
import { checkpoint, historyOf } from "../features/history.ts";
import { openReader, type Reader } from "../features/reader.ts";
import type { Row } from "./entry.ts";
import { type LoadInForce, loadsOn, readLoadsInForce } from "./in-force.ts";
import { committerOf, KEYS_PER_COMMIT, Overtaken, type Shelf, type Table, toWrite } from "./tables.ts";

/** A baseline stays this far behind the present, so that events on their way do not land behind it. */
export const BASELINE_LAG = HOUR;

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
  shelf: Shelf,
  cursor: Cursor | undefined,
  snapshot: Snapshot,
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
        const reader = openReader(db, snapshot, now);
        await checkpoint(reader, table.source, moment - BASELINE_LAG);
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
    inForce = await store.use("features", (db) => readLoadsInForce(db, snapshot, moment));
    if (await store.use("features", (db) => isPurgedSince(db, snapshot))) throw new Overtaken();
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
    epoch: epochOf(snapshot),
    position: snapshot.position,
    knownBefore: moment,
    wholeUpTo,
    movedAt: now,
    loads: loadsOn(shelf, inForce),
  };
  await commit({ served, loading: undefined, pending: undefined }, generation, writes, moment);
  if (cursor?.served) await online.discard(shelf.name, cursor.served.generation);
}
