import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { importFiles } from "../../../jobs/import/import.ts";
import { column, feed, impression, LATER, on } from "../../support/events.ts";
import { startJoinery, writeTemp } from "../../support/harness.ts";
import { writeParquet } from "../../support/parquet.ts";

const SHOWN = { type: "impression", columns: { time: "time", item_id: "item" } };
const CLICK = { type: "outcome", when: "click", columns: { time: "time" }, constants: { action: "click" } };
const MAPPING = { timezone: "UTC", consent: true, events: [SHOWN, CLICK] };
const csv = (...rows) => ["time,item,click", ...rows].join("\n");
const start = async (settings = feed()) => (await startJoinery(settings)).at(LATER);

describe("generated ids", () => {
  const log = (clicks) =>
    csv(...clicks.map((click) => `2026-03-01 10:00:00,book,${click}`), "2026-03-01 10:00:01,pen,0");

  test("identical rows get distinct ids that stay the same in later imports", { tags: ["slow"] }, async () => {
    const joinery = await start();
    expect(await joinery.importFile("log.csv", log([0, 1, 0]), MAPPING)).toMatchObject({
      rows: 4,
      stored: 5,
      rejected: 0,
    });
    const first = await joinery.build();
    const health = await joinery.health();
    expect(first).toMatchObject({ rows: 4, positives: { clicked: 1 } });

    expect(await joinery.importFile("shuffled.csv", log([0, 0, 1]), MAPPING)).toMatchObject({
      stored: 0,
      already_imported: 5,
      duplicates: 0,
    });
    expect((await joinery.build()).checksum).toBe(first.checksum);
    expect(await joinery.health()).toEqual(health);

    expect(await joinery.importFile("later.csv", log([1, 0, 1]), MAPPING)).toMatchObject({ stored: 1 });
    expect(await joinery.build()).toMatchObject({ rows: 4, positives: { clicked: 2 }, labels_changed: { clicked: 1 } });
  });

  test("the same file twice in one import counts once", async () => {
    const { project } = await start();
    const file = { name: "log.csv", path: writeTemp("log.csv", log([0, 1, 0])) };
    const mapping = { name: "mapping.yaml", text: JSON.stringify(MAPPING) };
    expect(await importFiles(project, { files: [file, file], mapping })).toMatchObject({
      stored: 5,
      already_imported: 5,
    });
  });
});

describe("mappings", () => {
  test("one row yields an impression with properties, a click and a purchase", async () => {
    const joinery = await start();
    const purchase = {
      type: "outcome",
      where: { paid: { gt: 0 } },
      columns: { time: "time", value: "paid" },
      constants: { action: "purchase" },
    };
    await joinery.importFile(
      "log.csv",
      "time,item,click,paid,Slot Name,code,n\n2026-03-01 10:00,007,TRUE,9.50,top,007,3\n2026-03-01 10:00,8,no,NULL,,,",
      {
        ...MAPPING,
        null_values: ["NULL"],
        events: [{ ...SHOWN, properties: "rest" }, CLICK, purchase],
      },
    );
    expect(await joinery.query("SELECT item_id, position, properties FROM impressions ORDER BY item_id")).toEqual([
      { item_id: "007", position: null, properties: '{"code":"007","n":3,"slot_name":"top"}' },
      { item_id: "8", position: null, properties: null },
    ]);
    expect(
      await joinery.query(
        "SELECT action, value, i.item_id AS item FROM outcomes JOIN impressions i ON impression_id = i.id ORDER BY action",
      ),
    ).toEqual([
      { action: "click", value: null, item: "007" },
      { action: "purchase", value: 9.5, item: "007" },
    ]);
  });

  const each = { type: "impression", each: "items", columns: { time: "time", item_id: "$value", position: "$index" } };
  const clicked = { ...CLICK, when: undefined, each: "clicks", columns: { time: "time", item_id: "$value" } };
  test.each([
    ["lists in NDJSON", "a.ndjson", '{"time":1772359200000,"items":["a","b","c","d"],"clicks":["c"]}', [each, clicked]],
    [
      "lists that pandas wrote",
      "a.csv",
      `time,items,clicks\n1772359200000,"['a', 'b', 'c', 'd']",['c']`,
      [each, clicked],
    ],
    [
      "separated lists",
      "a.tsv",
      "time\titems\tclicks\n1772359200000\ta b c d\tc",
      [
        { ...each, separator: " " },
        { ...clicked, separator: " " },
      ],
    ],
    [
      "a list of flags",
      "a.ndjson",
      '{"time":1772359200000,"items":["a","b","c","d"],"clicks":[0,0,1,0]}',
      [each, { ...CLICK, each: "clicks", when: "$value" }],
    ],
    [
      "a list of objects",
      "a.ndjson",
      '{"time":1772359200000,"items":[{"sku":"a"},{"sku":"b"},{"sku":"c","hit":true},{"sku":"d"}]}',
      [
        { ...each, columns: { ...each.columns, item_id: "$value.sku" } },
        { ...CLICK, each: "items", when: "$value.hit" },
      ],
    ],
  ])("each yields an impression per element of %s", async (_kind, name, content, events) => {
    const joinery = await start();
    expect(await joinery.importFile(name, content, { events })).toMatchObject({ rejected: 0 });
    const shown = await joinery.query(
      "SELECT item_id, id IN (SELECT impression_id FROM outcomes) AS clicked FROM impressions ORDER BY position",
    );
    expect(shown.map(({ item_id, clicked }) => `${item_id}${Number(clicked)}`)).toEqual(["a0", "b0", "c1", "d0"]);
  });

  test("a log with one event in each row leaves out impressions whose window passes its end", async () => {
    const joinery = await start();
    const events = [
      { type: "impression", where: { c1: "view" }, columns: { id: "c2", time: "c3", item_id: "c4" } },
      {
        type: "outcome",
        when: { c1: "click" },
        columns: { impression_id: "c2", time: "c3" },
        constants: { action: "click" },
      },
    ];
    const log = "view;a;2026-03-01 10:00;book\nview;b;2026-03-01 10:50;book\nclick;a;2026-03-01 11:00;";
    await joinery.importFile("log.csv", log, { timezone: "UTC", header: false, events });
    expect(await joinery.build()).toMatchObject({ left_out: { log_cut_short: 1 } });
    expect(column(await joinery.examples(), "clicked")).toEqual({ a: 1 });
  });

  test("a faulty mapping is refused with its lines", async () => {
    const { project } = await start();
    const text = "timezone: Mars\nevents:\n  - type: outcome\n    columns: { time: t, postion: p }\n";
    await expect(importFiles(project, { files: [], mapping: { name: "m.yaml", text } })).rejects.toThrow(
      /m.yaml:1: timezone .*\nm.yaml:4: events.0.columns.postion is not a field.*\nm.yaml:3: events.0 needs action/,
    );
  });
});

test("large ids and instants are exact in CSV, NDJSON and Parquet", async () => {
  const joinery = await start();
  const ids = ["9007199254740992", "9007199254740993"];
  const parquet = async (time) =>
    readFileSync(
      await writeParquet(joinery, `SELECT ${time} AS time, toInt64(${ids[0]} + number) AS item FROM numbers(2)`),
    );
  const files = {
    "a.csv.gz": gzipSync(`time,item\n${ids.map((id) => `1700000000123,${id}`).join("\n")}`),
    "text.ndjson": ids.map((id) => `{"time":1700000000123,"item":"${id}"}`).join("\n"),
    "number.jsonl": ids.map((id) => `{"time":"1700000000123","item":${id}}`).join("\n"),
    "integer {a,b}*.parquet": await parquet("1700000000123"),
    "micros.parquet.gz": gzipSync(await parquet("fromUnixTimestamp64Micro(1700000000123456, 'UTC')")),
  };
  for (const [name, content] of Object.entries(files)) {
    await joinery.importFile(name, content, { events: [{ ...SHOWN, constants: { "properties.file": name } }] });
  }
  expect(
    await joinery.query("SELECT item_id, event_time, count() AS files FROM impressions GROUP BY ALL ORDER BY item_id"),
  ).toEqual(ids.map((item_id) => ({ item_id, event_time: "2023-11-14T22:13:20.123Z", files: 5 })));
});

test("a table of events needs no mapping", async () => {
  const joinery = await start();
  const table =
    'ID,Type,Time,Item ID,Position,Context.App Version,properties,Action\n1,Impression,2026-03-01T10:00:00Z,book,2,1.10,"{""a"":1}",\n2,outcome,2026-03-01T10:00:00Z,,,,,click';
  expect(await joinery.importFile("events.csv", table)).toMatchObject({ stored: 2, rejected: 0 });
  expect(await joinery.query("SELECT position, app_version, properties FROM impressions")).toEqual([
    { position: 2, app_version: "1.10", properties: '{"a":1}' },
  ]);
  await expect(joinery.importFile("log.csv", csv("1,2,3"))).rejects.toThrow(/has no column id, type.*--mapping/);
});

test("a bad row is rejected whole and reported by its line", async () => {
  const joinery = await start();
  const log = [
    "time,item,clicked_at",
    '2026-03-01 10:00,"two\nlines",',
    "",
    "soon,book,",
    "2026-03-01 10:00,pen,never",
    "2026-03-01 10:00,cut",
  ].join("\n");
  const mapping = { ...MAPPING, events: [SHOWN, { ...CLICK, when: "clicked_at", columns: { time: "clicked_at" } }] };
  const report = await joinery.importFile("log.csv", log, mapping);
  expect(report).toMatchObject({ rows: 4, stored: 1, rejected: 3 });
  expect(report.rejections.map(({ line, message }) => `${line}: ${message}`)).toEqual([
    '5: time is not a known spelling of a time: set time_format in the mapping, got "soon"',
    '6: time is not a known spelling of a time: set time_format in the mapping, got "never"',
    "7: the row has 2 cells and the table has 3 columns",
  ]);
  await joinery.importFile("log.csv", log, mapping);
  expect((await joinery.health()).totals).toMatchObject({ impressions: 1, rejected: 3, duplicates: 0 });
});

test("a dry run shows samples and counts, and stores nothing", async () => {
  const joinery = await start();
  const report = await joinery.importFile("log.csv", csv("2026-03-01 10:00,book,1"), MAPPING, { dry_run: true });
  expect(report).toMatchObject({
    events: { impression: 1, outcome: 1 },
    samples: [{ item_id: "book" }, { impression_id: report.samples[0].id }],
  });
  expect(await joinery.query("SELECT id FROM events UNION ALL SELECT id FROM inbox")).toEqual([]);
});

test("an import that fails halfway stores nothing", { tags: ["slow"] }, async () => {
  const joinery = await start();
  const wide = Array.from({ length: 400 }, (_, id) =>
    JSON.stringify(impression(id, on("10:00"), { properties: { text: "x".repeat(100_000) } })),
  );
  await expect(joinery.importFile("cut.ndjson.gz", gzipSync(wide.join("\n")).subarray(0, -100))).rejects.toThrow(
    "Cannot read cut.ndjson.gz",
  );
  await expect(joinery.importFile("text.parquet", "text")).rejects.toThrow("Cannot read text.parquet as Parquet");
  await expect(joinery.importFile("log.dat", "")).rejects.toThrow("--format");
  expect(await joinery.query("SELECT id FROM events UNION ALL SELECT id FROM inbox")).toEqual([]);
});
