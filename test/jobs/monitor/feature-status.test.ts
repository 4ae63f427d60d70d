import { expect, test } from "vitest";
import { click, DAY, HOUR, impression, on, PRICE, price } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const ITEMS = ["a", "b", "c", "d", "e"];
const CLICKS = {
  ...{ name: "clicks", owner: "ranking", entity: "item", aggregate: "count", window: "all", refresh: "streaming" },
  ...{ from: { type: "outcome", action: "click" }, freshness: { target: "1m" } },
};
const shownAt = (time) => ITEMS.map((item_id) => impression(`${item_id} ${time}`, time, { item_id }));
const statuses = ({ features }) => Object.fromEntries(features.map(({ name, status }) => [name, status]));
const check = async (joinery) => statuses(await joinery.call("/v1/features/runs"));

async function start(settings) {
  const joinery = (await startJoinery({ features: [PRICE], ...settings })).at(T - 1);
  await joinery.post(ITEMS.map((key) => price(key, T - 1, 5, { key })));
  return joinery.at(T);
}

test.each([
  ["too small to alert", {}],
  ["whose alert is ignored", { feature_stale: { min_sample: 1, ignore: [{ feature: "item_price" }] } }],
])("a feature %s is stale once its source stops", async (_, rules) => {
  const joinery = await start({ alerts: { rules } });
  await joinery.post(shownAt(T));
  expect(await check(joinery)).toEqual({ item_price: "fresh" });
  await joinery.at(T + 2 * DAY).post(shownAt(T + 2 * DAY));
  expect(await check(joinery)).toEqual({ item_price: "stale" });
  expect((await joinery.json("/v1/alerts")).alerts).toEqual([]);
});

test("without impressions, a feature's status comes from its own entities and raises no alert", async () => {
  const joinery = await start({ alerts: { rules: { feature_stale: { min_sample: 1 } } } });
  expect(await check(joinery)).toEqual({ item_price: "fresh" });
  expect(await check(joinery.at(T + 2 * DAY))).toEqual({ item_price: "stale" });
  expect((await joinery.json("/v1/alerts")).alerts).toEqual([]);
});

test("a feature that never had a value has no data", async () => {
  const joinery = await start({ features: [{ ...PRICE, attribute: "prize" }, CLICKS] });
  expect(await check(joinery)).toEqual({ item_price: "no_data", clicks: "no_data" });
  await joinery.post(shownAt(T));
  expect(await check(await joinery.catchUp())).toEqual({ item_price: "no_data", clicks: "no_data" });
});

test("a count without events has the status no_data while reads give a fresh 0", async () => {
  const joinery = await start({ features: [CLICKS] });
  await joinery.post(shownAt(T));
  await joinery.at(T + 1).catchUp();
  const read = async () => (await joinery.read(["clicks"], [{ item_id: "a" }])).rows[0].clicks;
  expect(await read()).toEqual({ value: 0, age_ms: null, status: "fresh" });
  expect((await joinery.call("/v1/features/runs")).features).toMatchObject([
    { status: "no_data", status_reason: expect.stringContaining("none has an event that counts, so reads give 0") },
  ]);
  expect(await check(joinery.at(T + HOUR))).toEqual({ clicks: "stale" });
  expect(await read()).toMatchObject({ status: "stale" });
});

test("an aggregate is fresh only while the online store keeps up", async () => {
  const joinery = await start({ features: [CLICKS] });
  await joinery.post([...shownAt(T), click(`a ${T}`, T, { item_id: "a" })]);
  expect(await check(joinery.at(T + 1))).toEqual({ clicks: "not_checked" });
  expect(await check(await joinery.catchUp())).toEqual({ clicks: "fresh" });
  expect(await check(joinery.at(T + HOUR))).toEqual({ clicks: "stale" });
});

test("a check that is old, or was of another definition, gives no status", async () => {
  const joinery = await start();
  expect(await check(joinery)).toEqual({ item_price: "fresh" });
  expect(statuses(await joinery.at(T + HOUR).json("/v1/features"))).toEqual({ item_price: "not_checked" });
  await check(joinery);
  await joinery.stop();
  const edited = await startJoinery({ features: [{ ...PRICE, attribute: "cost" }] }, { database: joinery.database });
  expect(statuses(await edited.at(T + HOUR).json("/v1/features"))).toEqual({ item_price: "not_checked" });
});
