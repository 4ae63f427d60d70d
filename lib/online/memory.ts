import type { Clock } from "../time/instant.ts";
import type { Cursor, OnlineStore, Write } from "./store.ts";

interface Generation {
  /** Each entry follows its expiry and a space. One string a key takes a third of the memory of an object. */
  entries: Map<string, string>;
  members: Map<string, { expiries: Map<string, number>; sweptAt: number }>;
  sweeper?: Iterator<[string, string]>;
  isPartial: boolean;
}

interface Table {
  cursor: Cursor;
  generations: Map<number, Generation>;
}

/** What V8 takes for an entry of a Map beside its characters. */
const OVERHEAD_BYTES = 90;
/** A Map throws beyond 2^24. */
const MOST_ENTRIES = 8_000_000;
const SWEPT_PER_COMMIT = 200;

const bytesOf = (key: string, text = ""): number => OVERHEAD_BYTES + key.length + text.length;

export function createMemoryStore(limitBytes: number, clock: Clock): OnlineStore {
  const tables = new Map<string, Table>();
  let bytes = 0;

  function dropMembers({ members }: Generation, key: string): void {
    for (const member of members.get(key)?.expiries.keys() ?? []) bytes -= bytesOf(member);
    if (members.delete(key)) bytes -= 3 * OVERHEAD_BYTES;
  }

  function drop(generation: Generation, key: string): void {
    bytes -= bytesOf(key, generation.entries.get(key));
    generation.entries.delete(key);
    dropMembers(generation, key);
  }

  function addMembers({ members }: Generation, { key, members: added = new Map() }: Write, moment: number): void {
    const own = members.get(key) ?? { expiries: new Map<string, number>(), sweptAt: 0 };
    if (!members.has(key)) bytes += 3 * OVERHEAD_BYTES;
    members.set(key, own);
    for (const [member, expiry] of added) {
      if (!own.expiries.has(member)) bytes += bytesOf(member);
      own.expiries.set(member, expiry);
    }
    if (own.expiries.size < 2 * own.sweptAt) return;
    for (const [member, expiry] of own.expiries)
      if (expiry <= moment && own.expiries.delete(member)) bytes -= bytesOf(member);
    own.sweptAt = own.expiries.size;
  }

  function sweep(generation: Generation, count: number, now: number): void {
    for (let left = count; left > 0; left--) {
      generation.sweeper ??= generation.entries.entries();
      const { value, done } = generation.sweeper.next();
      if (done) {
        generation.sweeper = undefined;
        return;
      }
      if (Number.parseFloat(value[1]) <= now) drop(generation, value[0]);
    }
  }

  function discard({ generations }: Table, number: number): void {
    const generation = generations.get(number);
    if (!generation) return;
    for (const [key, text] of generation.entries) bytes -= bytesOf(key, text);
    for (const key of generation.members.keys()) dropMembers(generation, key);
    generations.delete(number);
  }

  /** The oldest keys of the largest table go, and are loaded again if they are read. One that is being replaced goes first. */
  function evict(): void {
    const all = [...tables.values()].flatMap(({ generations }) => [...generations.values()]);
    const outgoing = [...tables.values()].flatMap(
      ({ cursor, generations }) => (cursor.loading && generations.get(cursor.served?.generation ?? 0)) || [],
    );
    for (;;) {
      const spare = bytes > limitBytes ? outgoing.find(({ entries }) => entries.size > 0) : undefined;
      const largest = spare ?? all.reduce((a, b) => (b.entries.size > a.entries.size ? b : a));
      const { size } = largest.entries;
      if (size === 0 || (bytes <= limitBytes && size <= MOST_ENTRIES)) return;
      largest.isPartial = true;
      for (const key of largest.entries.keys())
        if (largest.entries.size > 0.98 * size) drop(largest, key);
        else break;
    }
  }

  return {
    shared: false,
    bytes: () => bytes,
    read: async (requests) =>
      requests.map(({ table, keys }) => {
        const { cursor, generations } = tables.get(table) ?? {};
        const { entries, isPartial = false } = generations?.get(cursor?.served?.generation ?? 0) ?? {};
        const entryOf = (text?: string): string | undefined => text?.slice(text.indexOf(" ") + 1);
        return { cursor, isPartial, entries: keys.map((key) => entryOf(entries?.get(key))) };
      }),
    async members(table, generation, pairs) {
      const { members } = tables.get(table)?.generations.get(generation) ?? {};
      return pairs.map(([key, member]) => members?.get(key)?.expiries.get(member));
    },
    async commit({ table: name, cursor, generation: number, writes, moment }) {
      const table = tables.get(name) ?? { cursor: { version: 0 }, generations: new Map<number, Generation>() };
      if (table.cursor.version !== cursor.version - 1) return false;
      const generation = table.generations.get(number) ?? { entries: new Map(), members: new Map(), isPartial: false };
      tables.set(name, { cursor, generations: table.generations.set(number, generation) });
      const now = clock();
      for (const write of writes) {
        const { key, entry, lifetime = Infinity } = write;
        const [before, text] = [generation.entries.get(key), [now + lifetime, entry].join(" ")];
        bytes += bytesOf(key, text) - (before === undefined ? 0 : bytesOf(key, before));
        generation.entries.set(key, text);
        if (write.isWhole) dropMembers(generation, key);
        if (write.members?.size) addMembers(generation, write, moment);
      }
      sweep(generation, SWEPT_PER_COMMIT + writes.length, now);
      evict();
      return true;
    },
    async retain(names) {
      for (const [name, table] of tables) {
        const first = names.includes(name) ? (table.cursor.served?.generation ?? 0) : Infinity;
        for (const number of table.generations.keys()) if (number < first) discard(table, number);
        if (first === Infinity) tables.delete(name);
      }
    },
    async discard(name, number) {
      const table = tables.get(name);
      if (table) discard(table, number);
    },
    close: async () => tables.clear(),
  };
}
