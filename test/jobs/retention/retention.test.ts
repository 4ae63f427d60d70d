import { expect, test } from "vitest";
import { click, DAY, feed, impression, on, prediction, price } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const idsIn = async (joinery) => (await joinery.query("SELECT id FROM current_events ORDER BY id")).map(({ id }) => id);
const expire = (joinery, body = {}) => joinery.call("/v1/retention/runs", body);

test("an event expires a period after it, or the impression that it belongs to, was stored", {
  tags: ["slow"],
}, async () => {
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

test("a change of period waits to be accepted only if it is shorter", { tags: ["slow"] }, async () => {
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

test("the storage report projects the last week's growth up to the retention period", async () => {
  const joinery = await startJoinery({ retention: { events: "100d" } });
  await joinery.load(Array.from({ length: 200 }, (_, index) => impression(`i${index}`, T + index)));
  const report = await joinery.at(T + 2 * DAY).json("/v1/storage");
  expect(report).toMatchObject({ events: 200, events_per_day: 100, bytes_in_a_year: report.bytes * 50 });
  expect(report.tables.find(({ table }) => table === "events").bytes).toBeGreaterThan(200);
});

test("the sample keeps its early examples when a feature turns out to be a list", { tags: ["slow"] }, async () => {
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
