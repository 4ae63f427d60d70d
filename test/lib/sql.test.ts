import { expect, onTestFinished, test } from "vitest";
import { relation, sql, subquery, tableNamed } from "../../lib/clickhouse/sql.ts";
import { stageEach } from "../../lib/clickhouse/staging.ts";
import { newStore } from "../support/harness.ts";

async function withDb(work) {
  const store = await newStore();
  onTestFinished(() => store.close());
  await store.use("test", work);
}

const countStaged = async (db) => (await db.column(sql`SELECT name FROM system.tables WHERE is_temporary`)).length;
const read = (db, table) => db.column(sql`SELECT * FROM ${table} ORDER BY ALL`);

test("a relation is a quoted name or a query in parentheses", () => {
  expect(sql`FROM ${tableNamed("a`b")}`.text).toBe("FROM `a\\`b`");
  expect(sql`FROM ${relation`SELECT ${"it's"}`}`.text).toBe("FROM (SELECT 'it\\'s')");
  expect(sql`IN ${subquery(sql`SELECT 1`)}`.text).toBe("IN (SELECT 1)");
});

test("two tables with one label each keep their rows", () =>
  withDb(async (db) => {
    const first = await db.stage("numbers", sql`SELECT 1 AS n`);
    const second = await db.stage("numbers", sql`SELECT 2 AS n`);
    expect([await read(db, first), await read(db, second)]).toEqual([[1], [2]]);
  }));

test("a scope drops its tables, also when it fails, but not one that an outer scope has adopted", () =>
  withDb(async (db) => {
    const outer = db.currentScope();
    const adopted = await db.withScope(async () => {
      await db.stage("on_disk", sql`SELECT 1 AS n`, sql`MergeTree ORDER BY n`);
      return outer.adopt(await db.stage("adopted", sql`SELECT 2 AS n`));
    });
    const failing = db.withScope(async () => {
      await db.stage("before_failure", sql`SELECT 3 AS n`);
      await db.stage("failure", sql`SELECT throwIf(true, 'broken') AS n`);
    });
    await expect(failing).rejects.toThrow("broken");
    expect([await countStaged(db), await read(db, adopted)]).toEqual([1, [2]]);
  }));

test("stageEach gathers the rows of every item, and holds the tables of one item at a time", () =>
  withDb(async (db) => {
    const alive = [];
    const gathered = await stageEach(db, "gathered", [1, 2, 3, 4], async (n) => {
      const step = await db.stage("step", sql`SELECT ${n} AS n`);
      alive.push(await countStaged(db));
      return sql`SELECT * FROM ${step}`;
    });
    expect(alive).toEqual([1, 2, 2, 2]);
    expect([await countStaged(db), await read(db, gathered)]).toEqual([1, [1, 2, 3, 4]]);
  }));
