import { setImmediate as breathe } from "node:timers/promises";
import { isIn, sql } from "../../lib/clickhouse/sql.ts";
import { isAttribute } from "../../lib/features/definition.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import { type Members, type Row, readEntry } from "../../lib/features/online/entry.ts";
import type { Cursor, OnlineStore, Write } from "../../lib/features/online/store.ts";
import {
  committerOf,
  KEYS_PER_COMMIT,
  readServed,
  type Table,
  type TableGroup,
  toWrite,
} from "../../lib/features/online/tables.ts";
import { groupBy } from "../../lib/groups.ts";
import type { Changes } from "./changes.ts";
import { currentRows, wholeWrite } from "./load.ts";

type Served = NonNullable<Cursor["served"]>;

function* inChunks<Item>(items: Item[]): Generator<Item[]> {
  for (let first = 0; first < items.length; first += KEYS_PER_COMMIT) yield items.slice(first, first + KEYS_PER_COMMIT);
}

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
  const expiries = await store.members(table.shelf, generation, pairs);
  for (const [index, [key, member]] of pairs.entries()) {
    const expiry = expiries[index];
    if (expiry) known.set(key, (known.get(key) ?? new Map()).set(member, expiry));
  }
  return known;
}

async function additions(store: OnlineStore, table: Table, next: Served, added: [string, Row[]][]): Promise<Write[]> {
  const [found] = await readServed(store, [{ table, keys: added.map(([key]) => key) }], next.step);
  const members = await readMembers(store, table, next.generation, added);
  // A baseline already holds the earlier events.
  const since = isAttribute(table.source) ? 0 : (next.loads?.[table.name]?.asOf ?? 0);
  return added.flatMap(([key, rows], index) => {
    const text = found?.entries[index];
    const { step, cells } = readEntry(text, table.span, next.knownBefore);
    // An evicted key stays out until it is read, when it is computed whole.
    if (step >= next.step || (text === undefined && found?.isPartial)) return [];
    const counting = rows.filter(([time]) => time >= since);
    return toWrite(table, key, { step: next.step, cells }, counting, members.get(key) ?? new Map(), next.knownBefore);
  });
}

async function replacements(reader: Reader, table: Table, next: Served, keys: string[]): Promise<Write[]> {
  const query = await currentRows(reader, table, next.knownBefore, isIn(sql`key`, keys));
  const found = groupBy(await reader.db.rows<{ key: string; row: Row }>(query), ({ key }) => key);
  return keys.map((key) =>
    wholeWrite(table, key, next.step, found.get(key)?.map(({ row }) => row) ?? [], next.knownBefore),
  );
}

/** Readers go on with the old entries until the step ends, so they never see part of a snapshot. */
async function withOldEntries(store: OnlineStore, table: Table, writes: Write[]): Promise<Write[]> {
  if (!table.prefix) return writes;
  const [found] = await readServed(store, [{ table, keys: writes.map(({ key }) => key.slice(table.prefix.length)) }]);
  return writes.map((write, index) => ({ ...write, entry: `${write.entry}\n${found?.entries[index] ?? ""}` }));
}

/** Takes a shelf from its cursor to `next`. If it is cut short, the same step is applied again and no key twice. */
export async function applyStep(
  reader: Reader,
  store: OnlineStore,
  shelf: TableGroup,
  cursor: Cursor,
  next: Served,
  changesOf: (table: Table) => Changes,
): Promise<void> {
  const commit = committerOf(store, shelf, cursor);
  const { position, knownBefore, generation } = next;
  const chunks = shelf.tables.flatMap((table) => {
    const { added, spoilt } = changesOf(table);
    return [
      ...[...inChunks([...spoilt])].map(
        (keys) => () => reader.db.withScope(() => replacements(reader, table, next, keys)),
      ),
      ...[...inChunks([...added].filter(([key]) => !spoilt.has(key)))].map(
        (some) => () => additions(store, table, next, some),
      ),
    ].map((writes) => ({ table, writes }));
  });
  const last = chunks.pop();
  for (const { table, writes } of chunks) {
    await commit(
      { pending: { position, knownBefore } },
      generation,
      await withOldEntries(store, table, await writes()),
      knownBefore,
    );
    await breathe();
  }
  await commit({ served: next, pending: undefined }, generation, (await last?.writes()) ?? [], knownBefore);
  // Reads get their turn between shelves.
  if (last) await breathe();
}
