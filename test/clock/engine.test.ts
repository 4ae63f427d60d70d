import { expect, test } from "vitest";
import { insertIfAbsent } from "../../lib/store/commit-log.ts";
import { hasLapsed, keepAlive } from "../../lib/store/lease.ts";
import { defineRecords } from "../../lib/store/records.ts";
import { HOUR } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";

// The engine's own clock cannot be set from here, so these store what it would have stamped before a step.

test("a record can still be changed after the engine's clock has stepped back", async () => {
  const { project, run } = await startJoinery();
  const notes = defineRecords("note", () => null);
  const write = (text) => project.store.use("test", (db) => notes.write(db, [{ id: "a", text }]));
  await write("old");
  await run(`INSERT INTO records SELECT * REPLACE (version + ${1000 * HOUR} AS version) FROM records`);
  await write("new");
  expect(await project.store.use("test", (db) => notes.read(db, 0))).toEqual([{ id: "a", text: "new" }]);
});

test("a lease lapses only if its owner is dead, whichever way the engine's clock steps", {
  tags: ["slow"],
}, async () => {
  const { project, run } = await startJoinery();
  const { store } = project;
  const renewedAt = async (owner, offset) => {
    await store.use("test", (db) => insertIfAbsent(db, owner, 1, null, owner));
    await run(
      `ALTER TABLE ledger UPDATE written_at = written_at + ${offset / 1000} WHERE kind = '${owner}' SETTINGS mutations_sync = 1`,
    );
  };
  const lapsed = (owner) => store.use("test", (db) => hasLapsed(db, owner, 1, owner));
  await renewedAt("dead", HOUR);
  expect(await lapsed("dead")).toBe(false);

  await renewedAt("alive", -HOUR);
  const stop = keepAlive({ ...store, engine: { ...store.engine, exclusive: false } }, "alive");
  expect(await lapsed("alive").finally(stop)).toBe(false);
  await expect.poll(() => lapsed("dead"), { timeout: 30_000, interval: 1000 }).toBe(true);
});
