import { describe, expect, test } from "vitest";
import { LATER } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const MAPPING = {
  timezone: "Europe/Berlin",
  events: [
    {
      type: "impression",
      columns: { time: "shown_at", item_id: "item_id", propensity: "propensity" },
      properties: "rest",
    },
    { type: "outcome", when: "click", columns: { time: "shown_at" }, constants: { action: "click" } },
  ],
};
const HEADER = "shown_at,item_id,propensity,click,price";
const CLEAN = `${HEADER}\n2026-02-13 09:05:00,café,0.5,1,1234.5\n2026-02-03 21:00:00,007,0.125,0,2\n`;

async function dryRun(joinery, content, options = {}) {
  const { samples, rejections } = await joinery
    .at(LATER)
    .importFile("log.csv", content, { ...MAPPING, ...options }, { dry_run: true });
  return { samples, problems: rejections.map(({ message }) => message) };
}

test("a file as people save it gives the same events as a clean one", async () => {
  const joinery = await startJoinery();
  const clean = await dryRun(joinery, CLEAN);
  expect(clean.samples).toMatchObject([
    { time: Date.parse("2026-02-13T08:05:00Z"), properties: { price: 1234.5 } },
    { action: "click" },
    { item_id: "007" },
  ]);

  const saved = {
    "byte-order mark and CRLF": [`\ufeff${CLEAN.replaceAll("\n", "\r\n")}`],
    "bare CR": [CLEAN.replaceAll("\n", "\r")],
    tabs: [CLEAN.replaceAll(",", "\t")],
    "spaces after commas": [CLEAN.replaceAll(",", ", ")],
    "quotes everywhere": [CLEAN.replaceAll(/[^,\n]+/g, '"$&"')],
    "another header case and spacing": [CLEAN.replace(HEADER, " Shown At ,ITEM ID,Propensity,Click,PRICE")],
    "blank rows and empty columns": [`\n,,,,\n${CLEAN.replaceAll("\n", ",,\n\n,,,,,,\n")}`],
    "a title": [`Report "Q1, shop\n\n${CLEAN}`],
    "a German Excel": [
      "sep=;\nshown_at;item_id;propensity;click;price\n13.02.2026 09:05;café;0,5;WAHR;1.234,5\n03.02.2026 21:00;007;0,125;FALSCH;2",
    ],
    "an American Excel": [`${HEADER}\n2/13/26 9:05 AM,café,0.5,TRUE,"1,234.50"\n2/3/26 9:00 PM,007,0.125,FALSE,2`],
    "Windows-1252": [Buffer.from(CLEAN, "latin1"), { encoding: "windows-1252" }],
    "UTF-16": [Buffer.from(`\ufeff${CLEAN}`, "utf16le"), { encoding: "utf-16le" }],
  };
  for (const [way, [content, options]] of Object.entries(saved))
    expect(await dryRun(joinery, content, options), way).toEqual(clean);
});

test("an ambiguous file gets a message that names the option to set", async () => {
  const joinery = await startJoinery();
  const problem = (content, options) =>
    dryRun(joinery, content, options).then(
      ({ problems }) => problems.join(),
      (error) => error.message,
    );
  expect(await problem(CLEAN, { timezone: undefined })).toContain("set timezone");
  expect(await problem(`${HEADER}\n03/02/2026 21:00,a,0.5,1,1`)).toContain("day or the month first: set time_format");
  expect(await problem(`${HEADER}\n1772359200,a,0.5,1,1`)).toContain("time_format: epoch_s");
  expect(await problem(`${HEADER.replaceAll(",", ";")}\n2026-02-03;a;1;1;1,234`)).toContain('set decimal: ","');
  expect(await problem(`${HEADER}\n2026-02-03,9.0072E+15,1,1,1`)).toContain("lost its digits");
  expect(await problem(`${HEADER}\n2026-02-03,a,unknown,1,1`)).toContain("null_values");
  expect(await problem(Buffer.from(CLEAN, "latin1"))).toContain("set encoding");
  expect(await problem(CLEAN.replace("click", "clicked"))).toContain(
    "has no column click. Line 1 has: shown_at, item_id",
  );
  expect(await problem(CLEAN.replace("price", "click"))).toContain("2 columns named click");
  expect(await problem(CLEAN.replace("007", '"007'))).toContain("log.csv:3: the row opens a quote");
  expect(await problem("")).toContain("log.csv is empty");
});

describe("each column is read on its own evidence", () => {
  const BUY = { type: "outcome", columns: { time: "time", value: "amount" }, constants: { action: "buy" } };
  const read = (joinery, rows, options = {}) => dryRun(joinery, rows.join("\n"), { events: [BUY], ...options });

  test("one column does not decide another's decimal mark or order of day and month", async () => {
    const joinery = await startJoinery();
    const { samples } = await read(joinery, ["time,tags,amount", '2026-02-03,"12,15",1.250']);
    expect(samples).toMatchObject([{ value: 1.25 }]);
    expect((await read(joinery, ["time;app;amount", "2026-02-03;5.1;1.250"])).problems.join()).toContain("set decimal");
    const { problems } = await read(joinery, ["time,signup,amount", "03/01/2026,25/12/2020,1"]);
    expect(problems.join()).toContain("set time_format");
  });

  test("a decimal comma far below a number that was read with a point stops the import", async () => {
    const rows = ["time,amount", "2026-02-03,1.250", ...Array(2500).fill("2026-02-03,0"), '2026-02-03,"9,5"'];
    await expect(read(await startJoinery(), rows)).rejects.toThrow("set decimal");
  });

  test("a stray quote does not swallow rows", async () => {
    const joinery = await startJoinery();
    const rows = ["time\ttitle\tamount", '2026-02-03\t"Best of\t1', "2026-02-03\tpen\t2", '2026-02-03\tTV 55"\t3'];
    expect((await read(joinery, rows)).problems.join()).toContain("quotes: false");
    expect((await read(joinery, rows, { quotes: false })).samples.map(({ value }) => value)).toEqual([1, 2, 3]);
  });
});

test("zeros and words for no are not clicks, and a spreadsheet's error is rejected", async () => {
  const flags = ["0E-10", "0%", "0.", "nein", "undefined", "#VALUE!"];
  const content = [HEADER, ...flags.map((flag) => `2026-02-03,a,1,${flag},1`)].join("\n");
  const { samples, problems } = await dryRun(await startJoinery(), content);
  expect(samples.filter(({ type }) => type === "outcome")).toEqual([]);
  expect(problems).toEqual([`click is a spreadsheet's error, got "#VALUE!"`]);
});

test("a table of mixed events as pandas writes it keeps its numbers and its links", async () => {
  const joinery = (await startJoinery()).at(LATER);
  const table = [
    "type,id,time,item_id,action,impression_id,user_id,properties",
    `impression,42,2026-02-03T10:00:00Z,7,,,NULL,"{'ctr': 0.2, 'new': True, 'z': None, 'code': '7', 'n': 9007199254740993}"`,
    "outcome,43,2026-02-03T10:00:00Z,,click,42.0,,",
  ];
  expect(
    (await joinery.importFile("events.csv", table.join("\n"), undefined, { dry_run: true })).samples,
  ).toMatchObject([
    { id: "42", properties: { ctr: 0.2, new: true, z: null, code: "7", n: "9007199254740993" } },
    { impression_id: "42" },
  ]);
  const record = { type: "outcome", id: "a", time: LATER, action: "click", position: null, values: null };
  expect(await joinery.importFile("events.ndjson", JSON.stringify(record))).toMatchObject({ stored: 1 });
});
