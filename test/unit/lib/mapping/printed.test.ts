import { expect, test } from "vitest";
import { parseDelimited } from "../../../../lib/tabular/delimited-rows.ts";
import { mapRecords } from "../../../support/mapping.ts";

test("text that DuckDB prints without quotes keeps its spelling, and a number stays one", () => {
  const columns = {
    time: "ts",
    item_id: "$value",
    "context.app_version": "app.version",
    "properties.price": "app.price",
  };
  const [events] = mapRecords(
    { events: [{ type: "impression", each: "items", columns }] },
    [["2026-03-01T10:00:00Z", "[1.10, 'a, b']", "{'version': 2.10, 'price': 2.50}"]],
    { columns: ["ts", "items", "app"], delimiter: "," },
  );
  const shared = { context: { app_version: "2.10" }, properties: { price: 2.5 } };
  expect(events).toMatchObject(["1.10", "a, b"].map((item_id) => ({ item_id, ...shared })));
});

test("a list with a line break and a row's worth of commas is one cell", () => {
  const layout = { name: "log.csv", columns: ["id", "tags"], delimiter: ",", quotes: true, rowLimit: 1000 };
  expect(parseDelimited({ text: '1,"[a\nb, c]"\n', line: 2, isLast: true }, layout).rows).toEqual([
    { line: 2, cells: ["1", "[a\nb, c]"] },
  ]);
});
