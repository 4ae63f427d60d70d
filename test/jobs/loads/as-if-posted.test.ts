// @module-tag slow

import { expect, test } from "vitest";
import { column, DAY, HOUR, impression, LATER, MINUTE, on, price } from "../../support/events.ts";
import { aggregate, valuesOf } from "../../support/features.ts";
import { attribute, iso, OF_PRICES, served, startWithCatalog } from "../../support/loads.ts";

const T = on("10:00");

test("an average over a snapshot counts the rows that a load left unchanged, online and in datasets", async () => {
  const features = [aggregate("usual", { ...OF_PRICES, aggregate: "avg", window: { sliding: "1d" } })];
  const joinery = await startWithCatalog(features, { as_of: undefined });
  const found = [];
  for (const [day, last] of [300, 300, 300, 330].entries()) {
    await joinery
      .at(T + day * DAY)
      .loadRows({ a: { price: 10 }, b: { price: 20 }, c: { price: last } }, { as_of: iso(T + day * DAY) });
    const later = T + day * DAY + 2 * HOUR;
    found.push((await valuesOf(await joinery.at(later).catchUp(), ["usual"], { item_id: "a" })).usual);
    await joinery.post(impression(day, later, { item_id: "a" }));
  }
  await joinery.at(LATER).build();
  expect(found).toEqual([110, 110, 110, 120]);
  expect(Object.values(column(await joinery.examples(), "usual"))).toEqual(found);
});

test("an event replaces a snapshot's value only if it is newer than the last load that confirmed it", async () => {
  const joinery = await startWithCatalog([attribute("price")], { as_of: undefined });
  for (const time of ["10:00", "12:00"])
    await joinery.at(on(time)).loadRows({ book: { price: 10 } }, { as_of: iso(on(time)) });
  for (const [now, dated, sent, value, age] of [
    ["12:10", "11:00", 99, 10, 10],
    ["12:20", "12:15", 12, 12, 5],
  ]) {
    await joinery.at(on(now)).post([price(now, on(dated), sent)]);
    expect(await served(joinery, ["price"], ["book"])).toMatchObject([{ price: { value, age_ms: age * MINUTE + 1 } }]);
    expect((await joinery.call("/v1/attributes/read", { entity: "item", key: "book" })).values.price).toBe(value);
    await joinery.post(impression(now, on(now) + 1));
  }
  await joinery.at(LATER).build();
  expect(column(await joinery.examples(), "price")).toEqual({ "12:10": 10, "12:20": 12 });
});

test("a rollback brings back a live event that is newer than the version that it returns to", async () => {
  const joinery = await startWithCatalog([attribute("price")]);
  await joinery.at(on("09:00")).loadRows({ book: { price: 10 } });
  const steps = [
    ["09:30", () => joinery.post([price("live", on("09:30"), 12)]), 12],
    ["10:00", () => joinery.loadRows({ book: { price: 0 } }), 0],
    ["10:10", () => joinery.call("/v1/snapshots/catalog/rollbacks"), 12],
    ["11:00", () => joinery.loadRows({ book: { price: 10 } }), 10],
  ];
  for (const [now, act, value] of steps) {
    joinery.at(on(now));
    await act();
    expect(await served(joinery, ["price"], ["book"]), now).toMatchObject([{ price: { value } }]);
    expect((await joinery.call("/v1/attributes/read", { entity: "item", key: "book" })).values.price).toBe(value);
    await joinery.post(impression(now, on(now) + 1));
  }
  await joinery.at(LATER).build();
  expect(column(await joinery.examples(), "price")).toEqual({ "09:30": 12, "10:00": 0, "10:10": 12, "11:00": 10 });
});

test("an aggregate that is declared later counts each row of earlier loads once, also after expiry", async () => {
  const before = await startWithCatalog([attribute("price")]);
  const rows = { a: { price: 1 }, b: { price: 2 } };
  for (const day of [0, 1, 5, 6]) await before.at(T + day * DAY).loadRows(day < 5 ? rows : { a: { price: 4 } });
  await before.stop();
  const features = [aggregate("total", { ...OF_PRICES, aggregate: "sum" }), aggregate("rows", OF_PRICES)];
  const joinery = await startWithCatalog(features, {}, before.database);
  for (const day of [7, 367, 380]) {
    await joinery.at(T + day * DAY).call("/v1/retention/runs");
    await joinery.call("/v1/features/reloads");
    expect(await valuesOf(await joinery.catchUp(), ["total", "rows"], { item_id: "a" }), `day ${day}`).toEqual({
      total: 14,
      rows: 6,
    });
  }
  expect(await joinery.rows("SELECT count() > 0 AS has_expired FROM remains")).toEqual([{ has_expired: 1 }]);
});
