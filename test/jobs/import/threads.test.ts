// @module-tag slow

import { expect, test } from "vitest";
import { LATER, on } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

// These files are large enough for the pool to start, and to be cut into several chunks.

const ROWS = 12_000;
const MAPPING = {
  consent: true,
  events: [
    { type: "impression", columns: { time: "ts", item_id: "item", user_id: "user" }, properties: "rest" },
    { type: "outcome", when: "click", columns: { time: "ts" }, constants: { action: "click" } },
  ],
};
const recordOf = (n) => ({
  ts: on("10:00") + (n % 5000),
  item: `i${n % 5000}`,
  user: "ana",
  click: n % 10 ? 0 : 1,
  note: `"a",\n\n${"b".repeat(550)}`,
  rank: 1,
});
const records = Array.from({ length: ROWS }, (_, n) => recordOf(n));
const toCsv = (rows, quote = '""') =>
  [
    Object.keys(rows[0]),
    ...rows.map((row) => Object.values({ ...row, note: `"${row.note.replaceAll('"', quote)}"` })),
  ].join("\r\n");
const start = async (settings) => (await startJoinery(settings)).at(LATER);

test("a large file gives each row once, the same in every format and as in a small file", async () => {
  const joinery = await start();
  expect(await joinery.importFile("log.csv", toCsv(records), MAPPING)).toMatchObject({
    rows: ROWS,
    rejected: 0,
    stored: ROWS + ROWS / 10,
  });
  const again = {
    "spark.csv": toCsv(records, '\\"'),
    "log.json": JSON.stringify(records.toReversed()),
    "log.ndjson": records.map((record) => JSON.stringify(record)).join("\n"),
  };
  for (const [name, content] of Object.entries(again))
    expect(await joinery.importFile(name, content, MAPPING), name).toMatchObject({
      stored: 0,
      already_imported: ROWS + ROWS / 10,
    });
  expect(await joinery.importFile("last.csv", toCsv(records.slice(-1)), MAPPING)).toMatchObject({
    stored: 0,
    already_imported: 1,
  });
});

test("threads check rows as the main thread does, and report the right lines", async () => {
  const schemas = [
    {
      name: "shown",
      owner: "feed-team",
      version: 1,
      type: "impression",
      properties: { type: "object", properties: { rank: { type: "number", maximum: 5 } } },
    },
  ];
  const rows = records
    .with(0, { ...records[0], ts: "13/02/2026 10:00" })
    .with(-1, { ...records[1], ts: "01/02/2026 10:00" });
  rows[9000] = { ...rows[9000], rank: 6 };
  rows[11_000] = { ...rows[11_000], click: "maybe" };
  const joinery = await start({ schemas });
  const { rejections } = await joinery.importFile("log.csv", toCsv(rows), { ...MAPPING, timezone: "UTC" });
  expect(rejections.map(({ line, field }) => [line, field])).toEqual([
    [2 + 3 * 9000, "properties.rank"],
    [2 + 3 * 11_000, "click"],
  ]);
  expect(await joinery.query("SELECT toString(toDate(min(event_time))) AS day FROM impressions")).toEqual([
    { day: "2026-02-01" },
  ]);
});

test("a quote that is never closed is refused from a thread too, and nothing is stored", async () => {
  const joinery = await start();
  await expect(joinery.importFile("log.csv", `${toCsv(records)}\n1,a,ana,0,"open`, MAPPING)).rejects.toThrow(
    `log.csv:${2 + 3 * ROWS}: the row opens a quote`,
  );
  expect(await joinery.query("SELECT id FROM events UNION ALL SELECT id FROM inbox")).toEqual([]);
});
