import { expect, test } from "vitest";
import { LATER } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { importPaths, parquetOf, writeFolder } from "../../support/import.ts";

const AT = "2026-03-01T10:00:00Z";
const shown = (columns = {}, settings = {}) => ({
  type: "impression",
  columns: { time: "ts", item_id: "item", ...columns },
  ...settings,
});
const click = (when) => ({ type: "outcome", when, columns: { time: "ts" }, constants: { action: "click" } });
const start = async () => (await startJoinery()).at(LATER);

test("a mapped column that no row has is refused in every format, with the nearest name", async () => {
  const joinery = await start();
  const files = {
    "log.csv": `ts,item,anonymousId\n${AT},a,d1`,
    "log.ndjson": JSON.stringify({ ts: AT, item: "a", anonymousId: "d1" }),
    "log.parquet": await parquetOf(joinery, `SELECT '${AT}' AS ts, 'a' AS item, 'd1' AS anonymousId`),
  };
  const mapping = { consent: true, events: [shown({ session_id: "anonymous_id" })] };
  for (const [name, content] of Object.entries(files))
    for (const dry_run of [true, false])
      await expect(joinery.importFile(name, content, mapping, { dry_run })).rejects.toThrow(
        /anonymous_id.*The nearest name is anonymousId/,
      );
  expect(await joinery.query("SELECT id FROM events UNION ALL SELECT id FROM inbox")).toEqual([]);
});

test("a misspelt name inside a cell or an element is refused, unless all cells are empty", async () => {
  const joinery = await start();
  const log = (...cells) => cells.map((data) => JSON.stringify({ ts: AT, item: "a", data })).join("\n");
  const load = (content, outcome) =>
    joinery.importFile("log.ndjson", content, { events: [shown(), outcome] }, { dry_run: true });
  await expect(load(log(null, '{"clicked": 1}'), click("data.clickd"))).rejects.toThrow(
    "The nearest name is data.clicked",
  );
  await expect(load(log([{ hit: 1 }]), { ...click("$value.hitt"), each: "data" })).rejects.toThrow(
    "The nearest name is $value.hit.",
  );
  expect(await load(log(null, null), click("data.clicked"))).toMatchObject({ events: { impression: 2, outcome: 0 } });
});

test("a warning names the file that has no column which the other files have", async () => {
  const folder = writeFolder({
    "a.ndjson": JSON.stringify({ ts: AT, item: "a", clicked: 1 }),
    "b.ndjson": JSON.stringify({ ts: AT, item: "b", is_clicked: 1 }),
  });
  const { warnings } = await importPaths(await start(), [folder], { events: [shown(), click("clicked")] });
  expect(warnings).toEqual([`No row of ${folder}/b.ndjson has clicked.`]);
});

test.each([true, false])("an outcome that never or always fires is reported, with dry_run %s", async (dry_run) => {
  const joinery = await start();
  const warningsOf = async (events) =>
    (await joinery.importFile("log.csv", `ts,item,state\n${AT},a,clicked\n${AT},b,ignored`, { events }, { dry_run }))
      .warnings;
  expect(await warningsOf([shown(), click({ state: "clicked" })])).toEqual([]);
  expect(await warningsOf([shown(), click({ state: "click" })])).toEqual([
    expect.stringMatching(/^Entry 2 .*click.* yields nothing.* state/),
  ]);
  expect(await warningsOf([shown(), click("state")])).toEqual([expect.stringContaining("fires on every row")]);
  expect(await warningsOf([shown(), click(undefined)])).toEqual([expect.stringContaining("fires on every row")]);
});

test("an outcome on every row gets no warning in a click log, or among several items", async () => {
  const joinery = await start();
  const log = `ts,items,hit\n${AT},"[a, b]",a\n${AT},"[c, d]",d`;
  const hit = { ...click("hit"), columns: { time: "ts", item_id: "hit" } };
  for (const events of [[shown({ item_id: "$value" }, { each: "items" }), hit], [{ ...hit, when: undefined }]])
    expect((await joinery.importFile("log.csv", log, { events }, { dry_run: true })).warnings).toEqual([]);
});

test("a high share of conflicting ids gets a warning, which exact copies do not", async () => {
  const joinery = await start();
  const load = async (rows, dry_run) =>
    (
      await joinery.importFile(
        "log.csv",
        ["request,item,ts", ...rows.map((row) => `${row},${AT}`)].join("\n"),
        { events: [shown({ id: "request" })] },
        { dry_run },
      )
    ).warnings;
  const conflicts = (share) => [
    expect.stringMatching(new RegExp(`^${share}% of the impressions are conflicts.*the column request`)),
  ];
  expect(await load(["r1,a", "r1,b", "r2,a", "r2,b"], true)).toEqual(conflicts(50));
  expect(await load(["r1,a", "r1,a", "r2,a"], false)).toEqual([]);
  expect(await load(["r1,a", "r2,a"], true)).toEqual([]);
  expect(await load(["r1,c", "r2,c"], false)).toEqual(conflicts(100));
});

test("a condition that missing or false flags pass is reported", async () => {
  const joinery = await start();
  const log = `ts,item,hit\n${AT},a,1\n${AT},b,0\n${AT},c,NULL`;
  const warningsOf = async (hit) =>
    (await joinery.importFile("log.csv", log, { events: [shown(), click({ hit })] }, { dry_run: true })).warnings;
  expect(await warningsOf({ not: 0 })).toEqual([expect.stringContaining("The column hit has missing cells")]);
  expect(await warningsOf({ exists: true })).toEqual([expect.stringContaining("false ones pass exists")]);
  expect(await warningsOf({ not: 0, exists: true })).toEqual([]);
});

test("in a column of numbers, a price with its currency rejects its row and a word is reported", async () => {
  const log = [
    "ts,item,price",
    ...["１２．５", "3", "4", "5", "$6", "inf", "free"].map((price) => `${AT},a,${price}`),
  ].join("\n");
  const report = await (await start()).importFile(
    "log.csv",
    log,
    { events: [shown({}, { properties: "rest" })] },
    { dry_run: true },
  );
  expect(report).toMatchObject({
    rejections: [{ line: 6 }, { line: 7 }],
    warnings: [expect.stringContaining("price holds mostly numbers")],
  });
  expect(report.samples[0].properties).toEqual({ price: 12.5 });
});

test("a column in which every price has its currency is reported", async () => {
  const log = ["ts,item,price", `${AT},a,$6`, `${AT},b,$7.50`].join("\n");
  const mapping = { events: [shown({}, { properties: "rest" })] };
  const report = await (await start()).importFile("log.csv", log, mapping, { dry_run: true });
  expect(report.warnings).toEqual([expect.stringContaining("price holds numbers with a currency")]);
});
