import { expect, test } from "vitest";
import { parseConfig } from "../../../lib/config/config.ts";
import { migrate } from "../../../lib/store/migrate.ts";
import { readMigrations } from "../../../schemas/index.ts";
import { CLICKED, click, DAY, feed, impression, on, prediction, price } from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";
import { newStore, startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const idsIn = async (joinery) => (await joinery.query("SELECT id FROM current_events ORDER BY id")).map(({ id }) => id);
const expire = (joinery, body = {}) => joinery.call("/v1/retention/runs", body);

test("periods count from storing, and a click and a prediction that were stored first wait for their impression", async () => {
  const joinery = await startJoinery(feed());
  const old = T - 1000 * DAY;
  const { id } = await joinery
    .at(T)
    .load([click("kept", old), prediction("scored", old, [{ item_id: "book", score: 1 }]), impression("gone", old)]);
  await joinery.at(T + 30 * DAY).load([impression("kept", old, { request_id: "r1" })]);
  await expire(joinery.at(T + 365 * DAY));
  expect(await idsIn(joinery)).toHaveLength(4);

  await expire(joinery.at(T + 366 * DAY));
  expect(await idsIn(joinery)).toEqual(["click-kept", "kept", "scored"]);
  await joinery.build();
  expect(await joinery.examples()).toMatchObject([{ impression_id: "kept", clicked: 1, score: 1 }]);
  expect(await joinery.call("/v1/imports/undo", { imports: [String(id)] })).toMatchObject({ error: "conflict" });

  await expire(joinery.at(T + 396 * DAY));
  expect(await joinery.rows("SELECT count() AS rows FROM events")).toEqual([{ rows: 0 }]);
  expect(await joinery.build()).toMatchObject({ rows: 0 });
  expect(await joinery.load([impression("gone", old)])).toMatchObject({ stored: 0, already_imported: 1 });
});

test("a shorter period shows what would go and waits to be accepted, and a longer one holds at once", async () => {
  let joinery = await startJoinery();
  await joinery.at(T).load([impression("a", T)]);
  await expire(joinery);
  const restart = async (events, day) => {
    await joinery.stop();
    joinery = (await startJoinery({ retention: { events } }, { database: joinery.database })).at(T + day * DAY);
    return expire(joinery);
  };
  expect(await restart("500d", 400)).toMatchObject({ in_force: { events: "500d" }, shorter: null });
  expect(await restart("30d", 400)).toMatchObject({ due: { events: 0 }, shorter: { would_go: { events: 1 } } });
  expect(await idsIn(joinery)).toEqual(["a"]);
  expect(await expire(joinery, { accept_shorter: true })).toMatchObject({
    in_force: { events: "30d" },
    due: { events: 1 },
  });
  expect(await idsIn(joinery)).toEqual([]);
});

test("a store of format 6 opens whole, and loses nothing until its owner accepts the periods", async () => {
  const store = await newStore();
  await migrate(store, readMigrations().slice(0, 6));
  await store.use("test", async (db) => {
    await db.insert(
      "events",
      JSON.stringify({ batch: 1, stored_on: "2024-01-01", type: "impression", id: "old", received_at: 1 }),
    );
    await db.insert(
      "ledger",
      JSON.stringify({ kind: "batch", number: 1, value: '{"abandoned":[],"withdrawn":[],"cursors":{}}' }),
    );
  });
  await store.close();
  const joinery = await startJoinery({}, { database: store.database });
  expect(await expire(joinery)).toMatchObject({ in_force: { events: "99999d" }, shorter: { would_go: { events: 1 } } });
  expect(await idsIn(joinery)).toEqual(["old"]);
});

test.each([
  [feed({ labels: { clicked: { ...CLICKED, window: "365d" } } }), "labels.clicked needs events for 366d"],
  [{ retention: { events: "30d" }, features: [aggregate("n", { window: { sliding: "31d" } })] }, "keeps them for 30d"],
  [{ retention: { events: "0d" } }, "a number of days"],
])("a window that outlasts retention is refused: %#", (settings, words) => {
  expect(() => parseConfig({ name: "joinery.yaml", text: JSON.stringify(settings) })).toThrow(words);
});

test("storage gives each table's bytes, and a year at the last week's rate up to the period", async () => {
  const joinery = await startJoinery({ retention: { events: "100d" } });
  await joinery.load(Array.from({ length: 200 }, (_, index) => impression(`i${index}`, T + index)));
  const report = await joinery.at(T + 2 * DAY).json("/v1/storage");
  expect(report).toMatchObject({ events: 200, events_per_day: 100, bytes_in_a_year: report.bytes * 50 });
  expect(report.tables.find(({ table }) => table === "events").bytes).toBeGreaterThan(200);
});

test("the sample keeps its early examples when a feature turns out to be a list", async () => {
  const joinery = await startJoinery(feed({ features: ["item_price"] }, { retention: { sample: { share: 1 } } }));
  await joinery.at(T).load([impression("early", T)]);
  await joinery.at(T + 2 * DAY).build();
  await expire(joinery.at(T + 366 * DAY));
  const later = T + 370 * DAY;
  await joinery.at(later).load([price("p", later - 1000, [1, 2]), impression("late", later)]);
  await joinery.at(later + 2 * DAY).build();

  const { body } = await joinery.get("/v1/datasets/feed@1/revisions/latest/examples?format=ndjson&sample=true");
  expect(
    body
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { impression_id: "early", item_price: [] },
    { impression_id: "late", item_price: [1, 2] },
  ]);
});
