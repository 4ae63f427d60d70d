import { randomUUID } from "node:crypto";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { createMemoryStore } from "../../../../lib/features/online/memory.ts";
import { openRedisStore } from "../../../../lib/features/online/redis.ts";
import { HOUR } from "../../../support/events.ts";

// What both online stores must do. It runs on Redis when TEST_REDIS_URL names one.

const url = process.env.TEST_REDIS_URL;

/** Two handles on one store. */
async function openTwo(clock = () => 0) {
  const [id, memory] = [randomUUID(), createMemoryStore(1e9, clock)];
  const stores = await Promise.all([1, 2].map(() => (url ? openRedisStore(url, id) : memory)));
  for (const store of stores) onTestFinished(store.close);
  return stores;
}

const change = (version, generation, writes, served = generation) => ({
  table: "t",
  cursor: { version, served: { generation: served } },
  generation,
  writes,
  moment: 10,
});
const entriesOf = async (store, ...keys) => (await store.read([{ table: "t", keys }]))[0].entries;

test("of two commits from one version, exactly one is applied, whole", async () => {
  const stores = await openTwo();
  const keys = ["a", 'é 😀 " \\ \0 *', "1:e:a"];
  for (let version = 1; version <= 20; version++) {
    const taken = await Promise.all(
      stores.map((store, me) =>
        store.commit(
          change(
            version,
            1,
            keys.map((key) => ({ key, entry: `${version} ${me}` })),
          ),
        ),
      ),
    );
    expect(taken.toSorted()).toEqual([false, true]);
    expect(await entriesOf(stores[1], ...keys, "none")).toEqual([
      ...keys.map(() => `${version} ${taken.indexOf(true)}`),
      undefined,
    ]);
  }
});

test("readers see only the generation that is served", async () => {
  const [writer, reader] = await openTwo();
  await writer.commit(
    change(1, 1, [
      { key: "a", entry: "old", members: new Map([["m", 20]]) },
      { key: "b", entry: "old" },
    ]),
  );
  await writer.commit(change(2, 2, [{ key: "a", entry: "new" }], 1));
  await writer.retain(["t"]);
  expect(await entriesOf(reader, "a", "b")).toEqual(["old", "old"]);
  await writer.commit(change(3, 2, []));
  await writer.retain(["t"]);
  expect([await entriesOf(reader, "a", "b"), await reader.members("t", 1, [["a", "m"]])]).toEqual([
    ["new", undefined],
    [undefined],
  ]);
  await writer.retain([]);
  expect(await reader.read([{ table: "t", keys: ["a"] }])).toEqual([{ entries: [undefined], isPartial: false }]);
});

test("members and idle keys last until they expire or are replaced", async () => {
  let now = 0;
  const [store] = await openTwo(() => now);
  const members = () =>
    store.members(
      "t",
      1,
      ["gone", "kept", "added"].map((member) => ["a", member]),
    );
  await store.commit(
    change(1, 1, [
      {
        key: "a",
        entry: "x",
        members: new Map([
          ["gone", 10],
          ["kept", 253_402_300_800_000],
        ]),
      },
      { key: "idle", entry: "x", lifetime: 1 },
    ]),
  );
  await store.commit(change(2, 1, [{ key: "a", entry: "x", members: new Map([["added", 11]]) }]));
  expect(await members()).toEqual([undefined, 253_402_300_800_000, 11]);
  now = 2;
  await store.commit(change(3, 1, [{ key: "a", entry: "x", replacesMembers: true }]));
  expect(await members()).toEqual([undefined, undefined, undefined]);
  await expect.poll(() => entriesOf(store, "a", "idle")).toEqual(["x", undefined]);
});

test.each([20, 5000])("with memory for about %i keys, those that were written last stay", async (room) => {
  const store = createMemoryStore(70 * room, () => 0);
  const keys = Array.from({ length: 3 * room }, (_, at) => `key-${at}`);
  const writes = [...keys, keys[0]].map((key) => ({ key, entry: "x" }));
  await store.commit(change(1, 1, writes));
  const [rewritten, ...others] = await entriesOf(store, ...keys);
  const kept = others.filter(Boolean).length;
  expect([rewritten, ...others.slice(-kept)]).toEqual(Array(kept + 1).fill("x"));
  expect(kept / room).toBeCloseTo(1, 0);
});

test.runIf(url)("a table whose keys Redis has expired early is out of date until it is loaded again", async () => {
  const id = randomUUID();
  const [store, redis] = [await openRedisStore(url, id), new Redis(url)];
  onTestFinished(() => store.close().then(() => redis.disconnect()));
  const served = { generation: 1, epoch: 0, wholeUpTo: 10 };
  const commit = (version, writes, loading = undefined) =>
    store.commit({ ...change(version, 1, writes), cursor: { version, served, loading } });
  const servedNow = async () => (await store.read([{ table: "t", keys: [] }]))[0].cursor.served;
  await commit(1, [{ key: "a", entry: "x", lifetime: 2 * HOUR }]);
  expect(await servedNow()).toEqual(served);

  // What a step of its clock by three hours does.
  for (const key of await redis.keys(`joinery:${id}:*`)) {
    const left = await redis.pttl(key);
    if (left > 0) await redis.pexpire(key, left - 3 * HOUR);
  }
  expect(await servedNow()).toMatchObject({ epoch: -1, wholeUpTo: 0 });
  expect([await commit(2, []), await commit(2, [], 2)]).toEqual([false, true]);
});
