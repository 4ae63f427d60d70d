import { expect, test } from "vitest";
import { markInMemory } from "../../../jobs/privacy/mark-in-memory.ts";
import { sql } from "../../../lib/clickhouse/sql.ts";
import { markOf } from "../../../lib/store/marks.ts";
import { newStore } from "../../support/harness.ts";

test("a mark computed in memory is the one that the store computes", async () => {
  const ids = [...Array.from({ length: 300 }, (_, index) => "ab7".repeat(100).slice(0, index + 1)), "Zoë 🙂\0"];
  const store = await newStore();
  for (const kind of ["user", "session"] as const) {
    const query = sql`SELECT toString(${markOf(kind, sql`id`)}) FROM (SELECT arrayJoin(${ids}) AS id)`;
    expect(ids.map((id) => markInMemory(kind, id))).toEqual(await store.use("test", (db) => db.column(query)));
  }
  await store.close();
});
