import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { identifier, list, sql } from "../../lib/clickhouse/sql.ts";
import { toJsonLines } from "../../lib/clickhouse/store.ts";
import { insertIfAbsent } from "../../lib/store/commit-log.ts";
import { migrate } from "../../lib/store/migrate.ts";
import { readMigrations } from "../../schemas/index.ts";
import { impression, on } from "../support/events.ts";
import { newStore, startJoinery } from "../support/harness.ts";
import { propertyTest } from "../support/seeds.ts";

async function emptyStore() {
  const store = await newStore();
  onTestFinished(() => store.close());
  return store;
}

propertyTest("any text and any number come back as they went in, as a value and as a name", async ({ seed }) => {
  const store = await emptyStore();
  const awkward = fc.constantFrom("'", "\\", "`", "\0", "\n", "{x:String}", "--", "/*", "$$", ";", "😀", " FORMAT CSV");
  const text = fc.string({ unit: fc.oneof(awkward, fc.string({ unit: "binary", maxLength: 2 })) });
  const texts = fc.sample(text, { seed, numRuns: 300 });
  const numbers = fc.sample(fc.double({ noNaN: true, noDefaultInfinity: true }), { seed, numRuns: 300 });
  const names = [...new Set(texts)].map((name) => `n${name}`);
  await store.use("test", async (db) => {
    expect(await db.column(sql`SELECT arrayJoin(${texts})`)).toEqual(texts);
    expect(await db.column(sql`SELECT arrayJoin(${numbers.map((number) => sql`0 -${number} * 1e0`)})`)).toEqual(
      numbers.map((number) => 0 - number),
    );
    const row = await db.one(sql`SELECT ${list(names.map((name) => sql`1 AS ${identifier(name)}`))}`);
    expect(Object.keys(row)).toEqual(names);
  });
});

test("a large insert keeps characters of several bytes whole, and times are UTC", async () => {
  const store = await emptyStore();
  await store.use("test", async (db) => {
    const table = await db.stage("texts", sql`SELECT '' AS text LIMIT 0`);
    await db.insert(table, toJsonLines(Array.from({ length: 50_000 }, () => ({ text: "😀é😀" }))));
    expect(await db.rows(sql`SELECT text, count() AS n FROM ${table} GROUP BY text`)).toEqual([
      { text: "😀é😀", n: 50_000 },
    ]);
    expect(await db.column(sql`SELECT toString(toDateTime(0))`)).toEqual(["1970-01-01 00:00:00"]);
  });
});

test("one piece of work runs beside another, and closing waits for both", async () => {
  const store = await newStore();
  const ended = [];
  let closed: Promise<number> | undefined;
  await store.use("test", async (db) => {
    const running = db.run(sql`SELECT sum(cityHash64(number)) FROM numbers(400000000) SETTINGS max_threads = 1`);
    const slow = running.then(() => ended.push("slow"));
    await store.use("test", (other) => other.rows(sql`SELECT 1`));
    ended.push("quick");
    closed = store.close().then(() => ended.push("closed"));
    await slow;
  });
  await closed;
  expect(ended).toEqual(["quick", "slow", "closed"]);
});

test("of many writers that insert the same entry, exactly one wins and all see its value", async () => {
  const store = await emptyStore();
  await migrate(store);
  for (let number = 1; number <= 10; number++) {
    const entries = await Promise.all(
      [1, 2, 3, 4].map((me) => store.use("test", (db) => insertIfAbsent(db, "race", number, me))),
    );
    expect(entries.filter(({ won }) => won)).toHaveLength(1);
    expect(new Set(entries.map(({ value }) => value)).size).toBe(1);
  }
});

test("migrations can be run again over stored events", async () => {
  const joinery = await startJoinery();
  await joinery.load([impression("a", on("10:00"))]);
  await joinery.run("TRUNCATE TABLE migrations");
  await migrate(joinery.project.store);
  expect(await joinery.rows("SELECT id FROM impressions")).toEqual([{ id: "a" }]);
});

test("a store from a newer release is refused", async () => {
  const joinery = await startJoinery();
  const older = readMigrations().slice(0, -1);
  await expect(migrate(joinery.project.store, older)).rejects.toThrow("a newer Joinery");
});
