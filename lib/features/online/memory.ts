import { sumOf } from "../../groups.ts";
import type { Clock } from "../../time/instant.ts";
import { type PackedKey, PackedMap, packKey } from "./packed-map.ts";
import type { Cursor, OnlineStore, Write } from "./store.ts";

interface Generation {
  entries: PackedMap;
  members: Map<string, { expiries: Map<string, number>; sweptAt: number }>;
  memberBytes: number;
  /** Its size when it was last changed. */
  bytes: number;
  isPartial: boolean;
}

interface Table {
  cursor: Cursor;
  generations: Map<number, Generation>;
}

/** What V8 takes for an entry of a Map, beyond its characters. */
const OVERHEAD_BYTES = 90;
/** A Map throws once it has 2^24 entries. */
const MAX_KEYS_WITH_MEMBERS = 8_000_000;
const SWEPT_PER_COMMIT = 200;
const EVICTED_SHARE = 0.02;

const bytesOf = (member: string): number => OVERHEAD_BYTES + member.length;

function dropMembers(generation: Generation, key: string): void {
  for (const member of generation.members.get(key)?.expiries.keys() ?? []) generation.memberBytes -= bytesOf(member);
  if (generation.members.delete(key)) generation.memberBytes -= 3 * OVERHEAD_BYTES;
}

function addMembers(generation: Generation, { key, members: added = new Map() }: Write, moment: number): void {
  const { members } = generation;
  const own = members.get(key) ?? { expiries: new Map<string, number>(), sweptAt: 0 };
  if (!members.has(key)) generation.memberBytes += 3 * OVERHEAD_BYTES;
  members.set(key, own);
  for (const [member, expiry] of added) {
    if (!own.expiries.has(member)) generation.memberBytes += bytesOf(member);
    own.expiries.set(member, expiry);
  }
  // Sweep a key's expired members only when their number has doubled, so that the cost per write is constant.
  if (own.expiries.size < 2 * own.sweptAt) return;
  for (const [member, expiry] of own.expiries)
    if (expiry <= moment && own.expiries.delete(member)) generation.memberBytes -= bytesOf(member);
  own.sweptAt = own.expiries.size;
}

function newGeneration(): Generation {
  const entries = new PackedMap((key) => dropMembers(generation, key));
  const generation: Generation = { entries, members: new Map(), memberBytes: 0, bytes: 0, isPartial: false };
  return generation;
}

function measure(generation: Generation): void {
  generation.bytes = generation.entries.bytes + generation.memberBytes;
}

export function createMemoryStore(limitBytes: number, monotonic: Clock): OnlineStore {
  const tables = new Map<string, Table>();
  const all = (): Generation[] => [...tables.values()].flatMap(({ generations }) => [...generations.values()]);
  const bytes = (): number => sumOf(all(), (generation) => generation.bytes);

  /**
   * The generation to evict keys from, if any is too large: first one that is being replaced, otherwise the largest.
   */
  function nextToEvict(): Generation | undefined {
    if (bytes() <= limitBytes) return all().find(({ members }) => members.size > MAX_KEYS_WITH_MEMBERS);
    const outgoing = [...tables.values()].flatMap(
      ({ cursor, generations }) => (cursor.loading && generations.get(cursor.served?.generation ?? 0)) || [],
    );
    return outgoing.find((one) => one.bytes > 0) ?? all().reduce((a, b) => (b.bytes > a.bytes ? b : a));
  }

  return {
    shared: false,
    bytes,
    async read(requests) {
      // Most tables are asked for the same list of keys, so each list is encoded and hashed once.
      const packed = new Map<string[], PackedKey[]>();
      return requests.map(({ table, keys }) => {
        const { cursor, generations } = tables.get(table) ?? {};
        const { entries, isPartial = false } = generations?.get(cursor?.served?.generation ?? 0) ?? {};
        const wanted = packed.get(keys) ?? keys.map(packKey);
        packed.set(keys, wanted);
        return { cursor, isPartial, entries: wanted.map((key) => entries?.get(key)) };
      });
    },
    async members(table, generation, pairs) {
      const { members } = tables.get(table)?.generations.get(generation) ?? {};
      return pairs.map(([key, member]) => members?.get(key)?.expiries.get(member));
    },
    async commit({ table: name, cursor, generation: number, writes, moment }) {
      const table = tables.get(name) ?? { cursor: { version: 0 }, generations: new Map<number, Generation>() };
      if (table.cursor.version !== cursor.version - 1) return false;
      const generation = table.generations.get(number) ?? newGeneration();
      tables.set(name, { cursor, generations: table.generations.set(number, generation) });
      const now = monotonic();
      for (const write of writes) {
        generation.entries.set(packKey(write.key), write.entry, now + (write.lifetime ?? Infinity));
        if (write.replacesMembers) dropMembers(generation, write.key);
        if (write.members?.size) addMembers(generation, write, moment);
      }
      generation.entries.sweep(SWEPT_PER_COMMIT + writes.length, now);
      measure(generation);
      // An evicted key is recomputed when it is next read.
      for (let full = nextToEvict(); full; full = nextToEvict()) {
        full.isPartial = true;
        full.entries.evict(EVICTED_SHARE);
        measure(full);
      }
      return true;
    },
    async retain(names) {
      for (const [name, { cursor, generations }] of tables) {
        if (!names.includes(name)) tables.delete(name);
        for (const number of generations.keys())
          if (number < (cursor.served?.generation ?? 0)) generations.delete(number);
      }
    },
    async discard(name, number) {
      tables.get(name)?.generations.delete(number);
    },
    close: async () => tables.clear(),
  };
}
