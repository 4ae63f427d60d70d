import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { commandIn } from "../../support/command.ts";
import { LATER } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { importPaths, writeFolder } from "../../support/import.ts";

const PART = "ts,item\n2026-03-01T10:00:00Z,a\n";
const MAPPING = {
  events: [
    { type: "impression", columns: { time: "ts", item_id: "item", "context.surface": "surface" }, properties: "rest" },
  ],
};
const SPARK = {
  "log/_SUCCESS": "",
  "log/query.csv.metadata": "\n",
  "log/manifest": "{}",
  "log/_temporary/0/part-9.csv": PART,
  "log/surface=home%2Ftop/hour=10/.part-0.csv.crc": "crc",
  "log/surface=home%2Ftop/hour=10/part-0.csv": PART,
  "log/surface=home%2Ftop/hour=10/part-1.csv.gz": gzipSync(PART),
  "log/surface=home%2Ftop/hour=10/part-2.csv": "",
  "log/surface=__HIVE_DEFAULT_PARTITION__/hour=9/part-0.csv": PART,
};
const start = async () => (await startJoinery()).at(LATER);

test("a folder is imported as one table, with its partitions as columns", async () => {
  const [joinery, folder] = [await start(), writeFolder(SPARK)];
  expect(await importPaths(joinery, [`${folder}/log`], MAPPING)).toMatchObject({ rows: 3, stored: 3, warnings: [] });
  expect(await joinery.query("SELECT surface, properties FROM impressions ORDER BY surface")).toEqual([
    { surface: "home/top", properties: '{"hour":10}' },
    { surface: "home/top", properties: '{"hour":10}' },
    { surface: null, properties: '{"hour":9}' },
  ]);
  for (const pattern of ["log/**/*.{csv,gz}", "log/surface=*", "*"])
    expect(await importPaths(joinery, [`${folder}/${pattern}`], MAPPING), pattern).toMatchObject({
      rows: 3,
      stored: 0,
      already_imported: 3,
    });
});

test("the order of parts is that of their paths", async () => {
  const folder = writeFolder(
    Object.fromEntries(["b/1", "a/2", "a/1"].map((path) => [`${path}.csv`, `ts,item,surface\nnever,${path},x`])),
  );
  const { rejections } = await importPaths(await start(), [folder], MAPPING);
  expect(rejections.map(({ file }) => file.slice(folder.length))).toEqual(["/a/1.csv", "/a/2.csv", "/b/1.csv"]);
});

test("a folder that would be misread is refused", async () => {
  const joinery = await start();
  for (const [files, words] of [
    [{ _SUCCESS: "" }, "holds no files"],
    [{ "_delta_log/0.json": "{}", "part-0.csv": PART }, "Delta Lake"],
    [{ "metadata/v1.metadata.json": "{}", "data/part-0.csv": PART }, "Iceberg"],
    [{ "surface=a/part-0.csv": PART, "README.md": "Notes" }, "README.md does not say what format it is"],
    [{ "surface=a/part-0.csv": PART, "surface=b/part-0.csv": "ts,sku\n" }, "surface=b/part-0.csv has no column item"],
  ])
    await expect(importPaths(joinery, [writeFolder(files)], MAPPING)).rejects.toThrow(words);
  await expect(importPaths(joinery, [`${writeFolder(SPARK)}/*.parquet`], MAPPING)).rejects.toThrow("No file matches");
});

test("the command imports a folder alike with and without a server", { tags: ["slow"] }, async () => {
  const joinery = commandIn(writeFolder({ ...SPARK, "mapping.yaml": JSON.stringify(MAPPING), "joinery.yaml": "{}" }));
  expect(await joinery.json("import log/ --mapping mapping.yaml")).toMatchObject({ stored: 3 });
  await joinery.json("import --undo log");
  await joinery.serve();
  expect(await joinery.json("import log --mapping mapping.yaml")).toMatchObject({ stored: 3 });
});
