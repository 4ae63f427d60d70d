import { expect, test } from "vitest";
import { HOUR, on } from "../../../support/events.ts";
import { mapRecords } from "../../../support/mapping.ts";

const T = on("10:00");
const shown = (columns, settings = {}) => ({ type: "impression", columns, constants: { time: T }, ...settings });
const acted = (columns, settings = {}) => ({
  type: "outcome",
  columns,
  constants: { time: T, action: "click" },
  ...settings,
});
const mapOne = (events, record) => mapRecords({ events }, [record], {})[0];

/** Each impression's item, with the number of outcomes that name it. */
const labelsOf = (events) =>
  events.flatMap(({ type, id, item_id }) =>
    type === "impression" ? `${item_id}:${events.filter((one) => one.impression_id === id).length}` : [],
  );

test("an outcome takes the latest impression of its item at or before it, or none", () => {
  const columns = { time: "$value.at", item_id: "$value.item" };
  const events = [
    { type: "impression", each: "steps", when: { "$value.kind": "view" }, columns },
    { type: "outcome", each: "steps", when: { "$value.kind": "cart" }, columns, constants: { action: "cart" } },
  ];
  const steps = [
    ["cart", "a", T - 30 * HOUR],
    ["view", "a", T - 28 * HOUR],
    ["view", "a", T],
    ["view", "b", T + 1000],
    ["cart", "a", T + 5000],
    ["view", "a", T + 6000],
  ].map(([kind, item, at]) => ({ kind, item, at }));
  for (const order of [steps, steps.toReversed()]) {
    const made = mapOne(events, { steps: order });
    const timeOf = (id) => made.find((event) => event.id === id)?.time;
    const carts = made.filter(({ type }) => type === "outcome").toSorted((a, b) => a.time - b.time);
    expect(carts.map(({ impression_id }) => timeOf(impression_id))).toEqual([undefined, T]);
  }
});

test("pattern splits each element of a list into named parts", () => {
  const elements = { each: "list", separator: " ", pattern: "^(?<item>N\\d+)-(?P<hit>[01])$" };
  const events = [
    shown({ item_id: "$value.item" }, elements),
    acted({ item_id: "$value.item" }, { ...elements, when: "$value.hit" }),
  ];
  expect(labelsOf(mapOne(events, { list: "N10-0 N11-0 N10-1" }))).toEqual(["N10:0", "N11:0", "N10:1"]);
  expect(mapOne(events, { list: "N10-1 N11" })).toBe('list has an element that does not match the pattern, got "N11"');
});

test("parallel lists are read element by element, and must have one length", () => {
  const each = ["items", "hits"];
  const events = [shown({ item_id: "$value.items" }, { each }), acted({}, { each, when: "$value.hits" })];
  expect(labelsOf(mapOne(events, { items: "[7. 8.]", hits: [false, true] }))).toEqual(["7:0", "8:1"]);
  expect(mapOne(events, { items: ["a", "b"], hits: [1] })).toBe(
    "hits has a length of 1, and items of 2: they must be equal",
  );
});

test("an unreadable list does not reject a row that its entry does not apply to", () => {
  const events = [shown({ item_id: "$value" }, { each: "items", when: { event: "list" } })];
  expect([
    mapOne(events, { event: "search", items: "shoes" }),
    mapOne(events, { event: "list", items: "shoes" }),
  ]).toEqual([[], expect.stringContaining("must be a list")]);
});

test("of several columns for a field, the first that has a value counts", () => {
  const records = ["ana", null, "", "NULL", "NaN", "undefined", "NA", "[NULL]"].map((user) => ({ user, device: "d1" }));
  const made = mapRecords({ events: [shown({ item_id: "device", user_id: ["user", "device"] })] }, records);
  expect(made.map(([{ user_id }]) => user_id)).toEqual(["ana", ...Array(7).fill("d1")]);
});

test.each([
  ["a record", { page: { id: 7 } }, "data.page.id"],
  ["JSON in a cell", '{"page": {"id": 7}}', "data.page.id"],
  ["a Python dictionary in a cell", "{'page.id': 7.0}", "data.page.id"],
  [
    "key and value records",
    [
      { key: "other", value: 1 },
      { key: "page", value: 7 },
    ],
    "data.page",
  ],
  ["GA4's parameters", [{ key: "page", value: { string_value: null, int_value: "7" } }], "data.page"],
  ["GA4's parameters, by type", [{ key: "page", value: { int_value: "7" } }], "data.page.value.int_value"],
  ["key and value records as text", '[{"key": "page", "value": {"string_value": "7"}}]', "data.page"],
  ["a list, by place", [{ id: 6 }, { id: 7 }], "data.1.id"],
])("a dotted name leads into %s", (_kind, data, path) => {
  expect(mapOne([shown({ item_id: path })], { data })).toMatchObject([{ item_id: "7" }]);
});

test("JSON that is cut off rejects its row", () => {
  expect(mapOne([acted({}, { when: "data.hit" })], { data: '{"hit": tr' })).toContain("data.hit must be JSON");
});

test("a prediction's candidates come from parallel lists, a list of records or a list of items", () => {
  const prediction = (columns, each) => ({
    type: "prediction",
    each,
    columns,
    constants: { time: T, request_id: "r", model_version: "m" },
  });
  const record = {
    items: "[7.0, 8.0]",
    scores: "[0.5 nan]",
    ranked: "[{item_id=7, score=0.5}, {item_id=8, score=null}]",
  };
  const expected = [{ candidates: [{ item_id: "7", score: 0.5 }, { item_id: "8" }] }];
  const columns = { "candidates.item_id": "$value.items", "candidates.score": "$value.scores" };
  expect(mapOne([prediction(columns, ["items", "scores"])], record)).toMatchObject(expected);
  expect(mapOne([prediction({ candidates: "ranked" })], record)).toMatchObject(expected);
  expect(mapOne([prediction({ candidates: "items" })], record)).toMatchObject([
    { candidates: [{ item_id: "7" }, { item_id: "8" }] },
  ]);
  expect(mapOne([prediction({ "candidates.item_id": "item" })], { item: 7 })).toMatchObject([
    { candidates: [{ item_id: "7" }] },
  ]);
});

test("a word such as NA is a missing property or text, depending on the rest of its column", () => {
  const columns = ["item", "price", "region", "tags", "Title"];
  const rows = [
    ["a", "9.5", "EU", "[x, y]", "[Live]"],
    ["a", "NA", "NA", "{}", "None"],
    ["a", "NaN", "\\N", "NULL", "#WIN!"],
    ["a", "#DIV/0!", "", "", "Pen"],
  ];
  const made = mapRecords({ events: [shown({ item_id: "item" }, { properties: "rest" })] }, rows, {
    columns,
    delimiter: ",",
    sample: () => rows,
  });
  expect(made.map((events) => events[0].properties ?? events)).toEqual([
    { price: 9.5, region: "EU", tags: ["x", "y"], title: "[Live]" },
    { region: "NA", tags: [], title: "None" },
    { title: "#WIN!" },
    `properties.price is a spreadsheet's error, got "#DIV/0!"`,
  ]);
});

test.each([[[null]], ["{NULL}"], ["[nan]"], ["[undefined]"], [[{ sku: null }]]])(
  "a list of clicked items that is %j gives no click",
  (hits) => {
    const item_id = hits[0]?.sku === null ? "$value.sku" : "$value";
    const events = [shown({ item_id: "$value" }, { each: "items" }), acted({ item_id }, { each: "hits" })];
    expect(mapOne(events, { items: [1, 2], hits }).map(({ type }) => type)).toEqual(["impression", "impression"]);
  },
);

test("a click without its item is not given to the impression at the same index", () => {
  const events = [shown({ item_id: "$value" }, { each: "items" }), acted({ item_id: "$value.sku" }, { each: "hits" })];
  expect(mapOne(events, { items: [1, 2], hits: [{ sku: null, at: 5 }] })).toContain("item_id is needed");
});

test("JSON that was encoded twice is read", () => {
  expect(mapOne([acted({}, { when: "data.hit" })], { data: JSON.stringify('{"hit": true}') })).toHaveLength(1);
});
