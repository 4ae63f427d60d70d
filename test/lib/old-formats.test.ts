import { buffer } from "node:stream/consumers";
import tar from "tar-stream";
import { expect, onTestFinished, test } from "vitest";
import { restore } from "../../jobs/backup/restore.ts";
import { Sql, sql } from "../../lib/clickhouse/sql.ts";
import { toJsonLines } from "../../lib/clickhouse/store.ts";
import { migrate, newestFormat } from "../../lib/store/migrate.ts";
import { defineTable } from "../../lib/store/topology.ts";
import { readMigrations } from "../../schemas/index.ts";
import { newStore, startJoinery, writeTemp } from "../support/harness.ts";

const IDENTITY = { kind: "identity", number: 1, value: "{}" };
const BATCH = { kind: "batch", number: 1, value: '{"abandoned":[],"withdrawn":[],"cursors":{}}' };

async function storeOfFormat(format, entries = []) {
  const store = await newStore();
  onTestFinished(() => store.close());
  await migrate(store, readMigrations().slice(0, format));
  if (entries.length) await store.use("test", (db) => db.insert("ledger", toJsonLines(entries)));
  return store;
}

const describeStore = (store) =>
  store.use("test", (db) =>
    db.rows(sql`
      SELECT create_table_query, total_rows FROM system.tables WHERE database = currentDatabase() ORDER BY name`),
  );

test.each([
  ["that was only opened", IDENTITY],
  ["with events", BATCH],
])("a store of format 6 %s is refused unchanged, with the commit to open it with", async (_, entry) => {
  const store = await storeOfFormat(6, [entry]);
  // The oldest stores do not have this table, which is the first thing that opening writes.
  await store.use("test", (db) => db.run(sql`DROP TABLE topology SYNC`));
  const before = await describeStore(store);
  await expect(migrate(store)).rejects.toThrow(/format 6.*Open it once with commit 74432ae \(release 0\.1\.0\) first/);
  expect(await describeStore(store)).toEqual(before);
});

test("a new store whose first migrations were interrupted is finished", async () => {
  const store = await storeOfFormat(3);
  await migrate(store);
  expect(await store.use("test", (db) => db.column(sql`SELECT max(number) FROM migrations`))).toEqual([newestFormat()]);
});

test("a store that release 0.1.0 converted loses nothing until its owner accepts the retention periods", async () => {
  const store = await storeOfFormat(6, [BATCH]);
  const event = { batch: 1, stored_on: "2024-01-01", type: "impression", id: "old", received_at: 1 };
  await store.use("test", (db) => db.insert("events", toJsonLines([event])));
  const { number, name, statements } = readMigrations()[6];
  for (const statement of statements) await defineTable(store, new Sql(statement));
  await store.use("test", (db) => db.insert("migrations", toJsonLines([{ number, name }])));

  const joinery = await startJoinery({}, { database: store.database });
  expect(await joinery.call("/v1/retention/runs", {})).toMatchObject({
    in_force: { events: "99999d" },
    shorter: { would_go: { events: 1 } },
  });
  expect(await joinery.query("SELECT id FROM current_events")).toEqual([{ id: "old" }]);
});

test("a backup of format 6 is refused before the restore takes the store, with the commit to restore it with", async () => {
  const joinery = await startJoinery();
  const archive = tar.pack();
  archive.entry({ name: "backup.json" }, JSON.stringify({ format: 6, user_ids: "hashed", examples: [] }));
  archive.entry({ name: "secret" }, joinery.project.secret);
  archive.entry({ name: "keys.json" }, "{}");
  archive.finalize();
  const file = writeTemp("backup.tar", await buffer(archive));
  await expect(restore(joinery.project, { file, without_erasures: true }, { actor: "test" })).rejects.toThrow(
    /format 6.*Restore it, and take a new backup, with commit 74432ae/,
  );
  expect(await joinery.rows("SELECT kind FROM ledger WHERE kind IN ('batch_opened', 'restore')")).toEqual([]);
});
