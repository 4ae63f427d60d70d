import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { feed, LATER } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { importPaths, parquetOf, storedLabels, writeFolder } from "../../support/import.ts";

// The mappings of docs/mappings.md, on made-up rows of each shape.

const MANUAL = readFileSync("docs/mappings.md", "utf8");
const mappingUnder = (heading) => /```yaml\n(.*?)```/s.exec(MANUAL.slice(MANUAL.indexOf(`# ${heading}\n`)))[1];

async function load(heading, filesOf, settings = undefined) {
  const joinery = (await startJoinery(settings)).at(LATER);
  const report = await importPaths(joinery, [writeFolder(await filesOf(joinery))], mappingUnder(heading), {
    complete: true,
  });
  expect(report).toMatchObject({ rejections: [], warnings: [] });
  return joinery;
}

test("the documented mapping reads items and clicks in one cell, as in MIND", async () => {
  const joinery = await load("Items and clicks in one cell, as in MIND", () => ({
    "behaviors.tsv":
      "1\tU1\t11/11/2019 9:05:58 AM\tN1 N2\tN10-1 N11-0\n2\tU2\t11/12/2019 6:11:30 PM\t\tN10-0 N12-0 N13-1\n",
  }));
  expect(await storedLabels(joinery)).toEqual(["N10:1", "N11:0", "N10:0", "N12:0", "N13:1"]);
});

const visit = (lists) => `
  SELECT toUInt32(7) AS impression_id, toUInt32(3) AS user_id, toUInt32(5) AS session_id,
    toDateTime64('2023-05-20 07:00:00', 6, 'UTC') AS impression_time, ${lists}`;

test("the documented mapping reads lists of shown and of clicked items, as in EB-NeRD", async () => {
  const joinery = await load("Two lists, as in EB-NeRD", async (joinery) => ({
    "behaviors.parquet": await parquetOf(
      joinery,
      visit("[91, 92, 93] AS article_ids_inview, [92] AS article_ids_clicked"),
    ),
  }));
  expect(await storedLabels(joinery)).toEqual(["91:0", "92:1", "93:0"]);
});

test("the documented mapping reads parallel lists, as in EB-NeRD's history", async () => {
  const times = "[toDateTime64('2023-05-01 07:00:00', 6, 'UTC'), toDateTime64('2023-05-02 07:00:00', 6, 'UTC')]";
  const joinery = await load("Parallel lists", async (joinery) => ({
    "history.parquet": await parquetOf(
      joinery,
      `SELECT 3 AS user_id, [91, 92] AS article_id_fixed, ${times} AS impression_time_fixed, [toFloat32(12.5), NULL] AS read_time_fixed`,
    ),
  }));
  expect(await joinery.query("SELECT item_id, event_time, value FROM outcomes ORDER BY item_id")).toEqual([
    { item_id: "91", event_time: "2023-05-01T07:00:00.000Z", value: 12.5 },
    { item_id: "92", event_time: "2023-05-02T07:00:00.000Z", value: null },
  ]);
});

test("the documented mapping reads sessions, as in OTTO", async () => {
  const events = [
    ["clicks", 5, 0],
    ["clicks", 6, 10],
    ["clicks", 5, 100_800],
    ["carts", 5, 100_805],
    ["orders", 5, 100_900],
  ].map(([type, aid, seconds]) => ({ aid, ts: 1659304800000 + 1000 * seconds, type }));
  const joinery = await load("Sessions, as in OTTO", () => ({ "train.jsonl": JSON.stringify({ session: 0, events }) }));
  expect(await storedLabels(joinery)).toEqual(["5:0", "6:0", "5:2"]);
});

test("the documented mapping reads a Spark folder", async () => {
  const part = (joinery, item, clicked) =>
    parquetOf(
      joinery,
      `SELECT toDateTime64('2026-03-01 10:00:00', 6, 'UTC') AS ts, NULL::Nullable(Int64) AS user, 'd1' AS device, '${item}' AS item, '{"slot": 2}' AS extra, ${clicked} AS clicked`,
    );
  const joinery = await load("A Spark folder", async (joinery) => ({
    _SUCCESS: "",
    "day=2026-03-01/surface=home/part-00000-c000.snappy.parquet": await part(joinery, "a", true),
    "day=2026-03-01/surface=search/part-00000-c000.snappy.parquet": await part(joinery, "b", false),
  }));
  expect(await storedLabels(joinery)).toEqual(["a:1", "b:0"]);
  expect(await joinery.query("SELECT surface, position FROM impressions ORDER BY surface")).toEqual([
    { surface: "home", position: 2 },
    { surface: "search", position: 2 },
  ]);
});

const TS = "2026-03-01T10:00:00Z";
const REQUEST = `${TS},r1,m1`;

test.each([
  ["A score beside each impression", `ts,item,model_score\n${TS},a,0.75\n${TS},b,NaN`, null, { a: 0.75, b: null }],
  [
    "A score beside each impression",
    `ts,item,model_score\n${TS},a,0\n${TS},b,-1.7976931348623157e+308`,
    null,
    { a: 0, b: -Number.MAX_VALUE },
  ],
  [
    "Candidates in parallel lists",
    `ts,request,model,items,scores,shown\n${REQUEST},"['c', 'a', 'b']",[0.1 0.75 0.5],"['a', 'b']"`,
    "m1",
    { a: 0.75, b: 0.5 },
  ],
  [
    "Candidates in one column",
    `ts,request,model,ranked,shown\n${REQUEST},"[{'item_id': 'c', 'score': 0.1}, {'item_id': 'a', 'score': 0.75}]",['a']`,
    "m1",
    { a: 0.75 },
  ],
  ["Candidates in one column", `ts,request,model,ranked,shown\n${REQUEST},"['c', 'a']",['a']`, "m1", { a: null }],
  [
    "One candidate a row",
    `ts,request,model,item,model_score,was_shown\n${REQUEST},a,0.75,1\n${REQUEST},b,0.5,1\n${REQUEST},c,0.1,0`,
    "m1",
    { a: 0.75, b: 0.5 },
  ],
])("%s: examples get their model and score (%#)", async (heading, log, model, scores) => {
  const joinery = await load(heading, () => ({ "log.csv": log }), feed());
  await joinery.build();
  const examples = await joinery.examples();
  expect(examples.map(({ item_id, model_version, score }) => [item_id, model_version, score]).sort()).toEqual(
    Object.entries(scores).map(([item, score]) => [item, model, score]),
  );
});
