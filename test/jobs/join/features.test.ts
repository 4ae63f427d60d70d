import { expect, test } from "vitest";
import {
  by,
  click,
  column,
  DAY,
  feed,
  HOUR,
  impression,
  LATER,
  MINUTE,
  on,
  PRICE,
  prediction,
  price,
  SECOND,
} from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const withPrice = (feature = {}, dataset = {}) =>
  feed({ features: ["item_price"], ...dataset }, { features: [{ ...PRICE, ...feature }] });

async function rebuilt(joinery, events) {
  await joinery.load(events);
  await joinery.at(LATER).build();
  return joinery.examples();
}

test("a backdated correction never reaches an earlier example", async () => {
  const joinery = await startJoinery(withPrice());
  await rebuilt(joinery, [price("p1", on("09:00"), 10), impression("before", T), impression("after", on("12:00"))]);
  const examples = await rebuilt(joinery, [
    price("p2", on("09:30"), 99, { received_at: on("11:00") }),
    click("before", T),
  ]);
  expect(column(examples, "item_price")).toEqual({ before: 10, after: 99 });
  expect(column(examples, "item_price_age_ms")).toEqual({ before: HOUR, after: 150 * MINUTE });
});

test("an old value that arrives late does not replace a newer one", async () => {
  const [example] = await rebuilt(await startJoinery(withPrice()), [
    price("newer", on("09:30"), 30, { received_at: on("09:31") }),
    price("older", on("09:00"), 9, { received_at: on("09:45") }),
    impression("a", T),
  ]);
  expect(example.item_price).toBe(30);
});

test.each([252, 259])("two prices with one timestamp have the same winner among %i versions", async (versions) => {
  const earlier = Array.from({ length: versions - 2 }, (_, index) => price(`v${index}`, on("08:00") + index, index));
  const tied = [price("tie-b", on("09:00"), -2), price("tie-a", on("09:00"), -1)];
  const [example] = await rebuilt(await startJoinery(withPrice()), [...tied, ...earlier, impression("a", T)]);
  expect(example.item_price).toBe(-2);
});

test("an attribute's value, age and staleness are right in each edge case", async () => {
  const versions = {
    zero: [[T - HOUR, { price: 0 }]],
    never: [],
    cleared: [
      [T - 2 * HOUR, { price: 5 }],
      [T - HOUR, { price: null }],
    ],
    untouched: [
      [T - 2 * HOUR, { price: 5 }],
      [T - HOUR, { stock: 1 }],
    ],
    atTarget: [[T - DAY, { price: 5 }]],
    stale: [[T - DAY - 1, { price: 5 }]],
    atMoment: [
      [T - 1, { price: 5 }],
      [T, { price: 6 }],
    ],
  };
  const events = Object.entries(versions).flatMap(([key, list]) => [
    impression(key, T, { item_id: key }),
    ...list.map(([time, values], index) => price(`${key}${index}`, time, 0, { key, values })),
  ]);
  const examples = await rebuilt(await startJoinery(withPrice()), events);
  expect(
    Object.fromEntries(
      examples.map((row) => [row.impression_id, [row.item_price, row.item_price_age_ms, row.item_price_stale]]),
    ),
  ).toEqual({
    zero: [0, HOUR, false],
    never: [null, null, false],
    cleared: [null, null, false],
    untouched: [5, 2 * HOUR, false],
    atTarget: [5, DAY, false],
    stale: [null, DAY + 1, true],
    atMoment: [5, 1, false],
  });
});

test("a request that is scored again after the click keeps the inputs and features from before it", async () => {
  const scored = (id, time, clicks) => prediction(id, time, [{ item_id: "book", inputs: { clicks } }]);
  const [example] = await rebuilt(await startJoinery(withPrice({}, { inputs: { clicks: "number" } })), [
    ...[price("old", on("09:00"), 10), scored("first", T - 2 * SECOND, 0), price("unseen", T - SECOND, 20)],
    ...[impression("a", T, { request_id: "r1" }), click("a", T + 5 * SECOND)],
    ...[price("new", T + 10 * SECOND, 30), scored("again", T + 30 * SECOND, 1)],
  ]);
  expect(example).toMatchObject({ clicked: 1, input_clicks: 0, item_price: 10 });
});

test("one item with 100,000 versions and 100,000 impressions is joined within the memory limit", {
  tags: ["slow"],
}, async () => {
  const joinery = await startJoinery(withPrice());
  const rows = (make) => Array.from({ length: 100_000 }, (_, index) => make(index));
  await joinery.at(LATER).importFile(
    "log.csv",
    ["n,priced,shown", ...rows((n) => `${n},${T + 2 * n},${T + 2 * n + 1}`)].join("\n"),
    {
      events: [
        {
          type: "attribute",
          columns: { id: "n", time: "priced", "values.price": "n" },
          constants: { entity: "item", key: "hot" },
        },
        { type: "impression", columns: { id: "n", time: "shown" }, constants: { item_id: "hot" } },
      ],
    },
    { complete: true },
  );
  expect(await joinery.build()).toMatchObject({ rows: 100_000 });
  const wrong = (await joinery.examples()).filter((example) => example.item_price !== Number(example.impression_id));
  expect(wrong).toEqual([]);
});

test("a user's attribute is found by the hashed id", async () => {
  const [example] = await rebuilt(await startJoinery(withPrice({ entity: "user", attribute: "plan" })), [
    price("p", on("09:00"), 0, { entity: "user", key: 42, values: { plan: "pro" }, consent: true }),
    impression("a", T, by("42")),
  ]);
  expect(example.item_price).toBe("pro");
});

test("a feature takes the type of its first values, even if they come after the first build", {
  tags: ["slow"],
}, async () => {
  const joinery = await startJoinery(withPrice());
  expect(column(await rebuilt(joinery, [impression("a", T)]), "item_price")).toEqual({ a: null });
  expect(column(await rebuilt(joinery, [price("p", on("09:00"), [0.5, 1e21])]), "item_price")).toEqual({
    a: [0.5, 1e21],
  });
});

test("an attribute with values of several types must declare its type", async () => {
  const joinery = await startJoinery(withPrice());
  await joinery.load([
    price("p1", on("08:00"), 10),
    impression("a", on("08:30")),
    price("p2", on("09:00"), "free"),
    impression("b", T),
  ]);
  await expect(joinery.at(LATER).build()).rejects.toThrow(/several types \(number, text\).*"type: number"/);
  expect(await joinery.build({ settings: withPrice({ type: "number" }) })).toMatchObject({
    mistyped_values: { item_price: 1 },
  });
  expect(column(await joinery.examples(), "item_price")).toEqual({ a: 10, b: null });
});
