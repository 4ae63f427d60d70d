import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { LATER, on } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { parquetOf, storedLabels, zstdOf } from "../../support/import.ts";

const AT = "2026-03-01T10:00:00Z";
const SHOWN = { type: "impression", columns: { time: "ts", item_id: "item" } };
const CLICK = { type: "outcome", when: "click", columns: { time: "ts" }, constants: { action: "click" } };
const MAPPING = { consent: true, events: [SHOWN, CLICK] };
const WITH_REST = { events: [{ ...SHOWN, properties: "rest" }] };
const start = async () => (await startJoinery()).at(LATER);
const dryRun = (joinery, name, content, mapping = MAPPING) =>
  joinery.importFile(name, content, mapping, { dry_run: true });
const twoRows = (columns) => `SELECT '${AT}' AS ts, ['a', 'b'][number + 1] AS item, ${columns} FROM numbers(2)`;

test("the same rows give the same events in every format, compression and encoding", async () => {
  const joinery = await start();
  const records = [
    { ts: AT, item: 'a "}', click: 1 },
    { ts: AT, item: "bé", click: null },
  ];
  const csv = `ts,item,click\n${AT},"a ""}",1\n${AT},bé,\n`;
  const lines = records.map((record) => JSON.stringify(record)).join("\n");
  const files = {
    "array.json": JSON.stringify(records),
    "indented.json": `\ufeff${JSON.stringify(records, null, 2)}\n`,
    "jq.json": records.map((record) => JSON.stringify(record, null, 2)).join("\r\n"),
    "python.ndjson": lines.replace("null", "NaN"),
    "log.csv.zst": await zstdOf(joinery, csv),
    "two-frames.csv.zstd": Buffer.concat([
      await zstdOf(joinery, csv.slice(0, 20)),
      await zstdOf(joinery, csv.slice(20)),
    ]),
    "array.json.gz": gzipSync(JSON.stringify(records)),
    "little-endian.csv": Buffer.from(`\ufeff${csv}`, "utf16le"),
    "big-endian.ndjson": Buffer.from(`\ufeff${lines}`, "utf16le").swap16(),
  };
  const clean = await dryRun(joinery, "log.csv", csv);
  expect(clean.events).toMatchObject({ impression: 2, outcome: 1 });
  for (const [name, content] of Object.entries(files))
    expect(await dryRun(joinery, name, content), name).toEqual(clean);
});

test("an unreadable file is refused with the specific reason", async () => {
  const joinery = await start();
  const packed = await zstdOf(joinery, `ts,item,click\n${`${AT},a,1\n`.repeat(100)}`);
  for (const [name, content, words] of [
    ["log.xlsx", "PK", "Save it as CSV"],
    ["log.csv.bz2", "BZ", "Unpack it"],
    ["log.csv.zst", packed.subarray(0, -5), "Cannot read log.csv.zst"],
    ["log.json", `[{"ts": "${AT}", "item": "a", "click": 1},`, "is cut off"],
    ["log.json", "[[1, 2]]", "must be a list of objects"],
  ])
    await expect(joinery.importFile(name, content, MAPPING), name).rejects.toThrow(words);
});

test("backslash escapes are detected in Spark's CSV, and not assumed in standard CSV", async () => {
  const joinery = await start();
  const titles = async (cells, settings = {}) => {
    const csv = ["ts,title,item", ...cells.map((cell) => `${AT},${cell},a`)].join("\n");
    return (await dryRun(joinery, "log.csv", csv, { ...WITH_REST, ...settings })).samples.map(
      ({ properties }) => properties.title,
    );
  };
  expect(await titles(['"55\\" TV"', '"The \\"Best\\", again"', '"1/2\\""'])).toEqual([
    '55" TV',
    'The "Best", again',
    '1/2"',
  ]);
  expect(await titles(['"1/2\\""'])).toEqual(['1/2"']);
  expect(await titles(['"C:\\"', '"say ""\\"" twice"'])).toEqual(["C:\\", 'say "\\" twice']);
  expect(await titles(['"a\\\\b, c"'], { escape: "\\" })).toEqual(["a\\b, c"]);
});

test("a null struct in Parquet is no click", async () => {
  const joinery = await start();
  const file = await parquetOf(
    joinery,
    twoRows("CAST(tuple(if(number = 0, 5, NULL)), 'Tuple(at Nullable(Int64))') AS click"),
  );
  await joinery.importFile("log.parquet", file, MAPPING);
  expect(await storedLabels(joinery)).toEqual(["a:1", "b:0"]);
});

test("a date far in the future does not stop a Parquet file, mapped or not", async () => {
  const joinery = await start();
  const file = await parquetOf(
    joinery,
    twoRows("number AS click, (SELECT day FROM format(RowBinary, 'day Date32', unhex('A0C02C00'))) AS valid_to"),
  );
  expect((await dryRun(joinery, "log.parquet", file)).events).toMatchObject({ impression: 2, outcome: 1 });
  expect((await dryRun(joinery, "log.parquet", file, WITH_REST)).samples[0].properties).toEqual({
    click: 0,
    valid_to: "9999-12-31",
  });
});

test("a Parquet column that the mapping does not name is not read", async () => {
  const joinery = await start();
  const file = await parquetOf(
    joinery,
    twoRows("number AS click, arrayStringConcat(arrayMap(n -> repeat('x', 1000000), range(6))) AS page"),
  );
  expect(await dryRun(joinery, "log.parquet", file)).toMatchObject({ rows: 2, rejected: 0 });
  expect(await dryRun(joinery, "log.parquet", file, WITH_REST)).toMatchObject({ rejected: 2 });
});

test("in every format, an id stored as a float is accepted only if it is exact", async () => {
  const joinery = await start();
  const mapping = { consent: true, events: [{ ...SHOWN, columns: { ...SHOWN.columns, user_id: "user" } }] };
  const files = {
    "log.csv": `ts,item,user\n${AT},a,1e+05\n${AT},b,1.477429e+18`,
    "log.ndjson": `{"ts":"${AT}","item":"a","user":100000.0}\n{"ts":"${AT}","item":"b","user":1.477429e+18}`,
    "double.parquet": await parquetOf(joinery, twoRows("[1e5, 1.477429e18][number + 1] AS user")),
    "single.parquet": await parquetOf(joinery, twoRows("toFloat32([1e5, 16777217][number + 1]) AS user")),
  };
  for (const [name, content] of Object.entries(files)) {
    expect(await dryRun(joinery, name, content, mapping), name).toMatchObject({
      samples: [{ user_id: "100000" }],
      rejections: [
        { field: "user_id", message: expect.stringContaining("lost its digits by being stored as a float") },
      ],
    });
  }
});

test("GA4's export is read, with its microseconds and its parameters", async () => {
  const joinery = await start();
  const row = (event_name, late, ids) =>
    JSON.stringify({
      event_name,
      event_timestamp: `${on("10:00") + late}999`,
      user_id: null,
      user_pseudo_id: "111.222",
      event_params: [{ key: "ga_session_id", value: { string_value: null, int_value: "1796119100" } }],
      items: ids.map((item_id) => ({ item_id })),
    });
  const columns = {
    time: "event_timestamp",
    user_id: ["user_id", "user_pseudo_id"],
    session_id: "event_params.ga_session_id",
    item_id: "$value.item_id",
  };
  const events = [
    { type: "impression", each: "items", when: { event_name: "view_item_list" }, columns },
    { type: "outcome", each: "items", when: { event_name: "select_item" }, columns, constants: { action: "click" } },
  ];
  const log = `${row("view_item_list", 0, ["a", "b"])}\n${row("select_item", 5000, ["b"])}`;
  const person = { user_id: "111.222", session_id: "1796119100" };
  expect(await dryRun(joinery, "ga4.ndjson", log, { time_format: "epoch_us", consent: true, events })).toMatchObject({
    warnings: [],
    samples: [
      { ...person, item_id: "a", time: on("10:00") },
      { item_id: "b" },
      { ...person, action: "click", item_id: "b" },
    ],
  });
});

test("a binary Parquet column is refused only if it is mapped", async () => {
  const joinery = await start();
  const file = await parquetOf(joinery, twoRows("number AS click, unhex('FF00') AS digest"));
  await expect(dryRun(joinery, "log.parquet", file, WITH_REST)).rejects.toThrow(/bytes that are not text.*digest/);
  expect(await dryRun(joinery, "log.parquet", file)).toMatchObject({ rows: 2, rejected: 0 });
});
