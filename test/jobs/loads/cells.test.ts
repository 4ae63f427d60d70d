import { expect, test } from "vitest";
import { startJoinery, writeTemp } from "../../support/harness.ts";
import { attribute, catalog, served } from "../../support/loads.ts";
import { writeParquet } from "../../support/parquet.ts";

// Snapshots read their cells as imports do.

const COLUMNS = { listed: "boolean", price: "number", shelf: "text", sizes: "list" };
const NAMES = Object.keys(COLUMNS);
const HEADER = `sku,${NAMES}`;

async function load(from) {
  const joinery = await startJoinery({
    sources: [catalog("", { from, columns: COLUMNS, as_of: "$loaded" })],
    features: NAMES.map((name) => attribute(name)),
  });
  const report = await joinery.call("/v1/snapshots/catalog/loads");
  const valuesOf = async (keys) =>
    (await served(joinery, NAMES, keys)).map((row) => NAMES.map((name) => row[name].value));
  return { report, valuesOf };
}

const FILES = {
  csv: () =>
    writeTemp("items.csv", `${HEADER}\n42.0,1.0,2.5,top,"{1,2.5}"\n1e+05,0.0,NaN,NULL,[1. 2.]\n7.0,NaN,NULL,NaN,\\N`),
  ndjson: () =>
    writeTemp(
      "items.ndjson",
      `{"sku": 42.0, "listed": 1.0, "price": 2.5, "shelf": "top", "sizes": "{1,2.5}"}
      {"sku": 1e5, "listed": 0.0, "price": NaN, "shelf": "NULL", "sizes": "[1. 2.]"}
      {"sku": "7.0", "listed": NaN, "price": "NULL", "shelf": NaN, "sizes": null}`,
    ),
  parquet: async () =>
    writeParquet(
      await startJoinery(),
      `SELECT * FROM values(
        'sku Float64, listed Float64, price Float64, shelf Nullable(String), sizes Nullable(String)',
        (42, 1, 2.5, 'top', '{1,2.5}'), (100000, 0, nan, 'NULL', '[1. 2.]'), (7, nan, nan, NULL, NULL))`,
    ),
};

test.each(Object.keys(FILES))("in %s, floats are keys and flags, and NaN and NULL are missing", async (format) => {
  const { report, valuesOf } = await load(await FILES[format]());
  expect(report).toMatchObject({ changed: 3 });
  expect(await valuesOf(["42", "100000", "7"])).toEqual([
    [true, 2.5, "top", [1, 2.5]],
    [false, null, null, [1, 2]],
    [null, null, null, null],
  ]);
});

test("lists are read as PostgreSQL and numpy print them", async () => {
  const lists = [
    ["{-1,1e-05}", [-1, 0.00001]],
    ["{}", []],
    ["[ 1 20\n  3]", [1, 20, 3]],
    ["[ 1.0e-05 -2.5e+00]", [0.00001, -2.5]],
    ["array([1, 2], dtype=int32)", [1, 2]],
  ];
  const rows = lists.map(([cell], key) => `${key},t,1,s,"${cell}"`);
  const { report, valuesOf } = await load(writeTemp("items.csv", [HEADER, ...rows].join("\n")));
  expect(report).toMatchObject({ changed: lists.length });
  expect((await valuesOf([...lists.keys()])).map((values) => values.at(-1))).toEqual(lists.map(([, list]) => list));
});

test.each([
  ["1.477429e+18,t,1,s,[]", "sku has lost its digits"],
  ["1,2.0,1,s,[]", "listed must be true or false"],
  ["1,t,1,s,[0 1 ... 999]", 'sizes has "..."'],
])("the row %s refuses its snapshot", async (row, words) =>
  expect((await load(writeTemp("items.csv", `${HEADER}\n${row}`))).report.message).toContain(words),
);
