import { setImmediate as yieldToReads } from "node:timers/promises";
import { isIn, sql } from "../../lib/clickhouse/sql.ts";
import { isAttribute } from "../../lib/features/definition.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import { type Members, parseEntry, type Row } from "../../lib/features/online/entry.ts";
import type { Cursor, OnlineStore, Write } from "../../lib/features/online/store.ts";
import {
  createCommitter,
  KEYS_PER_COMMIT,
  readServed,
  type Table,
  type TableGroup,
  toWrite,
} from "../../lib/features/online/tables.ts";
import { groupBy } from "../../lib/groups.ts";
import type { Changes } from "./changes.ts";
import { currentRows, replacingWrite } from "./reload.ts";

type Served = NonNullable<Cursor["served"]>;

function* inChunks<Item>(items: Item[]): Generator<Item[]> {
  for (let first = 0; first < items.length; first += KEYS_PER_COMMIT) yield items.slice(first, first + KEYS_PER_COMMIT);
}

/** For a distinct count: the stored expiry of each member that the new rows name, by key. */
async function readMembers(
  store: OnlineStore,
  table: Table,
  generation: number,
  added: [string, Row[]][],
): Promise<Map<string, Members>> {
  const { membersOf } = table.aggregator;
  const known = new Map<string, Members>();
  if (!membersOf) return known;
  const pairs = added.flatMap(([key, rows]) =>
    [...new Set(rows.flatMap((row) => membersOf(row[3]).map(([member]) => member)))].map((member): [string, string] => [
      key,
      member,
    ]),
  );
  const expiries = await store.members(table.groupName, generation, pairs);
  for (const [index, [key, member]] of pairs.entries()) {
    const expiry = expiries[index];
    if (expiry) known.set(key, (known.get(key) ?? new Map()).set(member, expiry));
  }
  return known;
}

/** The writes that add new rows to the stored entries. */
async function addRows(store: OnlineStore, table: Table, next: Served, added: [string, Row[]][]): Promise<Write[]> {
  const [found] = await readServed(store, [{ table, keys: added.map(([key]) => key) }], next.step);
  const members = await readMembers(store, table, next.generation, added);
  // For a feature with a `baseline` column, that column already counts the events before its snapshot's time.
  const since = isAttribute(table.source) ? 0 : (next.loads?.[table.name]?.asOf ?? 0);
  return added.flatMap(([key, rows], index) => {
    const text = found?.entries[index];
    const { step, cells } = parseEntry(text, table.span, next.knownBefore);
    // Skip an entry that got this step before a crash. Skip an evicted key too: it is recomputed when next read.
    if (step >= next.step || (text === undefined && found?.isPartial)) return [];
    const afterBaseline = rows.filter(([time]) => time >= since);
    return toWrite(
      table,
      key,
      { step: next.step, cells },
      afterBaseline,
      members.get(key) ?? new Map(),
      next.knownBefore,
    );
  });
}

/** The writes that replace the entries of dirty keys by what the offline SQL gives. */
async function recomputeKeys(reader: Reader, table: Table, next: Served, keys: string[]): Promise<Write[]> {
  const query = await currentRows(reader, table, next.knownBefore, isIn(sql`key`, keys));
  const found = groupBy(await reader.db.rows<{ key: string; row: Row }>(query), ({ key }) => key);
  return keys.map((key) =>
    replacingWrite(table, key, next.step, found.get(key)?.map(({ row }) => row) ?? [], next.knownBefore),
  );
}

/**
 * For a snapshot's columns, keeps the previous entry on a second line. Reads use that line until the step's last
 * commit, so they never see half of a snapshot.
 */
async function withPreviousEntries(store: OnlineStore, table: Table, writes: Write[]): Promise<Write[]> {
  if (!table.prefix) return writes;
  const [found] = await readServed(store, [{ table, keys: writes.map(({ key }) => key.slice(table.prefix.length)) }]);
  return writes.map((write, index) => ({ ...write, entry: `${write.entry}\n${found?.entries[index] ?? ""}` }));
}

/**
 * Moves a group of tables from its cursor to `next`, in small commits. All but the last record the step as `pending`,
 * so that a step which is cut short is repeated with the same watermark.
 */
export async function applyStep(
  reader: Reader,
  store: OnlineStore,
  tableGroup: TableGroup,
  cursor: Cursor,
  next: Served,
  changesOf: (table: Table) => Changes,
): Promise<void> {
  const commit = createCommitter(store, tableGroup, cursor);
  const { position, knownBefore, generation } = next;
  const chunks = tableGroup.tables.flatMap((table) => {
    const { added, dirtyKeys } = changesOf(table);
    return [
      ...[...inChunks([...dirtyKeys])].map(
        (keys) => () => reader.db.withScope(() => recomputeKeys(reader, table, next, keys)),
      ),
      ...[...inChunks([...added].filter(([key]) => !dirtyKeys.has(key)))].map(
        (some) => () => addRows(store, table, next, some),
      ),
    ].map((writes) => ({ table, writes }));
  });
  const last = chunks.pop();
  for (const { table, writes } of chunks) {
    await commit(
      { pending: { position, knownBefore } },
      generation,
      await withPreviousEntries(store, table, await writes()),
      knownBefore,
    );
    await yieldToReads();
  }
  await commit({ served: next, pending: undefined }, generation, (await last?.writes()) ?? [], knownBefore);
  // Let waiting reads run before the next group is written.
  if (last) await yieldToReads();
}
