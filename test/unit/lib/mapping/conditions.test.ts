import { expect, test } from "vitest";
import { on } from "../../../support/events.ts";
import { mapRecords } from "../../../support/mapping.ts";

const REJECTED = "rejected";
const click = (when) => ({ type: "outcome", when, constants: { action: "click", time: on("10:00") } });

/** 1 where the condition holds of a cell of the column `c`. */
function judge(when, cells, settings = {}) {
  const verdicts = mapRecords(
    { timezone: "UTC", ...settings, events: [click(when)] },
    cells.map((c) => ({ c })),
  );
  return verdicts.map((verdict) => (typeof verdict === "string" ? REJECTED : verdict.length));
}

const YES = [1, "1", "1.0", "1,0", true, "true", "True", "TRUE", "t", "yes", " Y "];
const NO = [0, "0", "0.0", "-0.0", "0E-10", false, "false", "False", "f", "no"];
const MISSING = [
  null,
  undefined,
  "",
  "NULL",
  "null",
  "\\N",
  "NaN",
  "nan",
  "None",
  "NA",
  "N/A",
  "#N/A",
  "<NA>",
  "NaT",
  "-",
];
const all = (cells, verdict) => cells.map(() => verdict);

test.each([
  "c",
  { c: true },
  { c: 1 },
  { c: "1" },
  { c: "True" },
  { c: "yes" },
  { c: { in: [1] } },
  { c: { gt: 0 } },
  { c: { gte: "1" } },
])("every spelling of a flag means the same to %j", (when) =>
  expect(judge(when, [...YES, ...NO, ...MISSING])).toEqual([...all(YES, 1), ...all(NO, 0), ...all(MISSING, 0)]),
);

test.each([{ c: false }, { c: 0 }, { c: "f" }, { c: { lt: 1 } }])("a missing cell is not false to %j", (when) => {
  expect(judge(when, [...YES, ...NO, ...MISSING])).toEqual([...all(YES, 0), ...all(NO, 1), ...all(MISSING, 0)]);
});

test.each(["c", { c: { exists: true } }])("no spelling of a missing value passes %j", (when) => {
  const nothing = [
    ...MISSING,
    [],
    "[]",
    "{}",
    {},
    { at: null },
    '{"at": null}',
    "0000-00-00 00:00:00",
    "1970-01-01 00:00:00",
  ];
  const something = ["2026-03-01 10:00", "A-17", ["a"], { at: 1 }, 2];
  expect(judge(when, [...nothing, ...something])).toEqual([...all(nothing, 0), ...all(something, 1)]);
});

test.each([
  [{ c: { gte: 30000 } }, ["#VALUE!", "30 s", "inf", [1], "Err:502"]],
  [{ c: { not: 0 } }, ["#DIV/0!", "maybe"]],
  [{ c: true }, ["2", "maybe"]],
  [{ c: { exists: false } }, ["#REF!", "#WERT!"]],
  [{ c: "click" }, ["#NAME?", ["click"]]],
  [{ c: { gte: "2026-03-01" } }, ["soon"]],
])("%j rejects the row of a cell that it cannot read", (when, cells) => {
  expect(judge(when, cells)).toEqual(all(cells, REJECTED));
});

test("in a column of flags, a word or a -1 is neither yes nor no", () => {
  expect(judge("c", ["1", "0", "0", "maybe", "?"])).toEqual([1, 0, 0, REJECTED, REJECTED]);
  expect(judge("c", [1, -1])).toEqual([1, REJECTED]);
  expect(judge("c", ["0", "0", "A17", "-1", "5"])).toEqual([0, 0, 1, 1, 1]);
});

test("an unreadable cell does not reject a row that another test rules out", () => {
  const records = [
    { ms: "oops", event: "scroll" },
    { ms: "oops", event: "dwell" },
  ];
  expect(mapRecords({ events: [click({ ms: { gte: 1 }, event: "dwell" })] }, records)).toEqual([
    [],
    expect.stringContaining("ms must be a number"),
  ]);
});

test("text is compared without case, and as flags only in a column of flags", () => {
  expect(judge({ c: "click" }, ["Click", "CLICK", "view"])).toEqual([1, 1, 0]);
  expect(judge({ c: "F" }, ["F", "M", "N"])).toEqual([1, 0, 0]);
  expect(judge({ c: "NA" }, ["NA", "EU", null])).toEqual([1, 0, 0]);
  expect(judge({ c: "2.10" }, ["2.10", "2.1"])).toEqual([1, 0]);
  expect(judge({ c: "42" }, ["42.0", 42, "43"])).toEqual([1, 1, 0]);
});

test("case counts where the mapping tells two spellings apart", () => {
  const [lower, upper] = mapRecords({ events: [click({ c: "a" }), click({ c: "A" })] }, [{ c: "a" }, { c: "A" }]);
  expect([lower.length, upper.length]).toEqual([1, 1]);
});

test("times are ordered as times, however they are spelt", () => {
  const cells = ["2026-03-01 10:00", "2026-03-01T10:30:00+01:00", on("10:00"), "1 Mar 2026 09:00"];
  expect(judge({ c: { gte: "2026-03-01T10:00:00Z" } }, cells)).toEqual([1, 0, 1, 0]);
});

test("types: text makes every word a value", () => {
  expect(judge({ c: { exists: true } }, ["NA", "NULL", ""], { types: { c: "text" } })).toEqual([1, 1, 0]);
});

test("null_values makes any word missing", () => {
  expect(judge("c", ["-999", "-999.0", -999, "7"], { null_values: [-999] })).toEqual([0, 0, 0, 1]);
});

test.each(["c", { c: { exists: true } }])(
  "what a warehouse writes for never or for nothing does not pass %j",
  (when) => {
    const times = [
      "1969-12-31 16:00:00.000 -0800",
      "1970-01-01 01:00:00",
      "1900-01-01 00:00:00.000",
      "9999-12-31 23:59:59",
      "-infinity",
    ];
    const empty = [
      "[NULL]",
      "{NULL}",
      [null],
      "{null, null}",
      "(,)",
      "set()",
      "WrappedArray()",
      "character(0)",
      "-9223372036854775808",
    ];
    const something = ["1970-01-01 10:31:07", "1965-04-02", [null, "a"]];
    expect(judge(when, [...times, ...empty, ...something])).toEqual([
      ...all(times, 0),
      ...all(empty, 0),
      ...all(something, 1),
    ]);
  },
);

test("a zero is no outcome, whatever its unit or encoding", () => {
  const zeros = [
    "\\0",
    "b'\\x00'",
    "0x00",
    "$0.00",
    "0,00 €",
    "00:00:00",
    "0 days 00:00:00",
    "0s",
    { boolean: false },
    { long: 0 },
  ];
  const others = ["b'\\x01'", "$0.50", "00:00:07", "A0", "0a", { boolean: true }];
  expect(judge("c", [...zeros, ...others])).toEqual([...all(zeros, 0), ...all(others, 1)]);
});

test("a word is the same in wide letters, with an invisible character or with a full stop", () => {
  expect(judge({ c: "click" }, ["ｃｌｉｃｋ", "click\u200b", "click.", "click2"])).toEqual([1, 1, 1, 0]);
});
