import { readdirSync, readFileSync } from "node:fs";
import { parse } from "csv-parse/sync";
import { expect, test } from "vitest";
import { by, CLICKED, click, feed, HOUR, impression, LATER, on, price } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { readParquet } from "../../support/parquet.ts";

const T = on("10:00");
const EXAMPLES = "/v1/datasets/feed@1/revisions/latest/examples";

async function withThreeHours() {
  const joinery = await startJoinery(feed({ features: ["item_price"] }));
  await joinery.load([
    price("p", T - 1, 9.5),
    ...[2, 0, 1].map((hour) => impression(`i${hour}`, T + hour * HOUR)),
    click("i1", T + HOUR),
  ]);
  await joinery.at(LATER).build();
  return joinery;
}

test("Parquet has the manifest's columns with their types", async () => {
  const joinery = await withThreeHours();
  const { types, rows } = await readParquet(joinery, await joinery.pull({ format: "parquet" }));
  const manifest = (await joinery.get("/v1/datasets/feed@1/revisions/1")).json();

  expect(Object.keys(types)).toEqual(manifest.columns.map(({ name }) => name));
  expect(types).toMatchObject({
    impression_id: "String",
    shown_at: "DateTime64(3, 'UTC')",
    position: "Int64",
    clicked: "Int8",
    item_price: "Float64",
    item_price_stale: "Bool",
  });
  expect(rows[0]).toEqual({
    ...Object.fromEntries(Object.keys(types).map((name) => [name, null])),
    ...{
      impression_id: "i0",
      item_id: "book",
      position: 0,
      shown_at: "2026-03-01T10:00:00.000Z",
      weight: 1,
      clicked: 0,
    },
    ...{ item_price: 9.5, item_price_age_ms: 1, item_price_stale: false },
  });
  expect(rows).toEqual(await joinery.examples());
});

test("an empty revision is still a file with its columns", async () => {
  const joinery = await startJoinery(feed());
  await joinery.build();
  expect(await readParquet(joinery, await joinery.pull({ format: "parquet" }))).toMatchObject({
    types: { clicked: "Int8" },
    rows: [],
  });
  expect(readFileSync(await joinery.pull({ format: "csv" }), "utf8")).toMatch(/^"impression_id",.*\n$/);
});

test("the API lists datasets and their revisions", async () => {
  const joinery = await withThreeHours();
  await joinery.build();
  expect((await joinery.get("/v1/datasets")).json().datasets).toMatchObject([
    { name: "feed", version: 1, owner: "ranking", latest: { revision: 2, rows: 3 } },
  ]);
  expect((await joinery.get("/v1/datasets/feed@1/revisions")).json().revisions).toMatchObject([
    { revision: 2 },
    { revision: 1 },
  ]);
});

test("a download holds the range that is asked for, in order of time", async () => {
  const joinery = await withThreeHours();
  await joinery.build();
  const download = await joinery.get(`${EXAMPLES}?format=csv&from=2026-03-01T10:00:00Z&to=2026-03-01T12:00:00Z`);
  expect(download.headers).toMatchObject({
    "joinery-rows": "2",
    "joinery-revision": "2",
    "content-length": String(download.rawPayload.length),
  });
  expect(parse(download.body, { columns: true })).toMatchObject([
    { impression_id: "i0", clicked: "0", clicked_delay_ms: "", shown_at: "2026-03-01T10:00:00.000Z" },
    { impression_id: "i1", clicked: "1", clicked_delay_ms: "0" },
  ]);
  expect(readdirSync(joinery.project.scratchDir)).toEqual([]);
});

test("a bad request for a revision gets an error that names the cause", async () => {
  const joinery = await withThreeHours();
  await joinery.build();
  for (const [url, status, words] of [
    [`${EXAMPLES}?form=2026-03-01`, 400, "form is not a known field"],
    [`${EXAMPLES}?from=yesterday`, 400, "from must be a date"],
    ["/v1/datasets/feed@1/revisions/3", 404, "the latest is 2"],
    ["/v1/datasets/feed@2/revisions/1", 404, "There is: feed@1"],
  ]) {
    const response = await joinery.get(url);
    expect([response.statusCode, response.json().message]).toEqual([status, expect.stringContaining(words)]);
  }
});

test("a store that fails halfway, or has lost rows, gives an error and never a short file", async () => {
  const joinery = await withThreeHours();
  const [{ name }] = await joinery.rows(
    "SELECT name FROM system.tables WHERE database = currentDatabase() AND name LIKE 'examples%' ORDER BY name",
  );
  await joinery.alter(`ALTER TABLE ${name} DROP COLUMN score`);
  await joinery.alter(`ALTER TABLE ${name} ADD COLUMN score Nullable(Float64) ALIAS throwIf(impression_id = 'i2')`);
  expect((await joinery.get(EXAMPLES)).statusCode).toBe(500);
  expect(readdirSync(joinery.project.scratchDir)).toEqual([]);

  await joinery.alter(`ALTER TABLE ${name} DELETE WHERE impression_id = 'i2' SETTINGS mutations_sync = 1`);
  await expect(joinery.pull()).rejects.toThrow("holds 2 rows of revision 1, and its manifest says 3");
});

test("awkward text comes back exact from every format, but never as a formula in CSV", async () => {
  const texts = [
    `it's "q"`,
    "back\\slash\\",
    "{x:String}",
    "<script>",
    "__proto__",
    "=1+1",
    "@sum",
    "-2+3",
    "-5",
    "a,b\nc",
    "\0",
    "');--",
  ];
  const joinery = await startJoinery(
    feed({
      where: { item_id: { in: texts } },
      labels: { clicked: { ...CLICKED, action: texts[0], where: { "properties.it's": texts[1] } } },
      properties: Object.fromEntries(texts.slice(0, 6).map((text) => [text, "text"])),
    }),
  );
  await joinery.at(T + 100).post(
    texts.flatMap((text, index) => [
      impression(text, T + index, {
        ...by(text, text),
        item_id: text,
        context: { app_version: text },
        properties: { [text]: text },
      }),
      click(text, T + index, { action: texts[0], properties: { "it's": texts[1] } }),
    ]),
  );
  await joinery.at(LATER).build();

  const examples = await joinery.examples();
  expect(examples.map((row) => [row.impression_id, row.session_id, row.item_id, row.app_version, row.clicked])).toEqual(
    texts.map((text) => [text, text, text, text, 1]),
  );
  expect(
    examples.map((row, index) => row[`property_${texts[index]}`] ?? JSON.parse(row.properties)[texts[index]]),
  ).toEqual(texts);
  expect((await readParquet(joinery, await joinery.pull({ format: "parquet" }))).rows).toEqual(examples);

  const cells = parse(readFileSync(await joinery.pull({ format: "csv" })));
  expect(cells.slice(6, 11).map(([id]) => id)).toEqual(["'=1+1", "'@sum", "'-2+3", "-5", "a,b\nc"]);
  expect(cells.flat().filter((cell) => /^[=+@-]/.test(cell) && cell !== "-5")).toEqual([]);
  expect((await joinery.health({ by: "app_version" })).slices.flatMap(({ value }) => value ?? []).sort()).toEqual(
    texts.toSorted(),
  );
});

test("a build, downloads and health reports at once give what they give one after another", {
  tags: ["slow"],
}, async () => {
  const joinery = await withThreeHours();
  const reads = [
    () => joinery.health({ from: T + HOUR }),
    () => joinery.health({ to: T + HOUR, by: "action" }),
    () => joinery.examples({ revision: 1, range: { from: T + HOUR } }),
    () => joinery.build({ asOf: T + 26 * HOUR }).then(({ checksum, rows }) => ({ checksum, rows })),
  ];
  const together = await Promise.all(reads.map((read) => read()));
  for (const [index, read] of reads.entries()) expect(await read()).toEqual(together[index]);
  expect([
    together[0].totals.impressions,
    together[1].totals.impressions,
    together[2].length,
    together[3].rows,
  ]).toEqual([2, 1, 2, 2]);
});
