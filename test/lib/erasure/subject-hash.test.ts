import { expect, test } from "vitest";
import { sql } from "../../../lib/clickhouse/sql.ts";
import { subjectHashInMemory } from "../../../lib/erasure/subject-hash-in-memory.ts";
import { subjectHash } from "../../../lib/erasure/subjects.ts";
import { newStore } from "../../support/harness.ts";

test("a subject hash computed in memory equals the one that the store computes", async () => {
  const ids = [...Array.from({ length: 300 }, (_, index) => "ab7".repeat(100).slice(0, index + 1)), "Zoë 🙂\0"];
  const store = await newStore();
  for (const kind of ["user", "session"] as const) {
    const query = sql`SELECT toString(${subjectHash(kind, sql`id`)}) FROM (SELECT arrayJoin(${ids}) AS id)`;
    expect(ids.map((id) => subjectHashInMemory(kind, id))).toEqual(await store.use("test", (db) => db.column(query)));
  }
  await store.close();
});
