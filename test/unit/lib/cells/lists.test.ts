import { expect, test } from "vitest";
import { BadCell } from "../../../../lib/cells/bad-cell.ts";
import { readId } from "../../../../lib/cells/ids.ts";
import { readList, readNested } from "../../../../lib/cells/lists.ts";

const elementsOf = (cell, separator) => readList(cell, separator).elements;

test.each([
  ["JSON", '["a", "b c", null]'],
  ["Python", "['a', 'b c', None]"],
  ["Python, as a tuple,", "('a', 'b c', nan)"],
  ["Python, from numpy 2,", "[np.str_('a'), np.str_('b c'), None]"],
  ["numpy", "['a' 'b c'\n None]"],
  ["numpy's repr", "array(['a', 'b c', None], dtype=object)"],
  ["Athena", "[a, b c, null]"],
  ["PostgreSQL", '{a,"b c",NULL}'],
  ["ClickHouse", "['a','b c',NULL]"],
  ["DuckDB", "[a, 'b c', NULL]"],
])("a list as %s prints it needs no setting", (_tool, cell) => expect(elementsOf(cell)).toEqual(["a", "b c", null]));

test.each([
  "[1, 20]",
  "[ 1 20]",
  "[ 1. 20.]",
  "{1,20}",
  "(1, 20)",
  "array([ 1, 20], dtype=int32)",
  "[np.int64(1), np.float64(20.0)]",
])("%s holds two numbers", (cell) =>
  expect([readNested(cell), elementsOf(cell).map(Number)]).toEqual([
    [1, 20],
    [1, 20],
  ]),
);

test.each([
  "[{'sku': 'a', 'hit': True}, {'sku': 'b', 'hit': False}]",
  "[{'sku': 'a', 'hit': True}\n {'sku': 'b', 'hit': False}]",
  "[{sku=a, hit=true}, {sku=b, hit=false}]",
  "[{'sku': a, 'hit': true}, {'sku': b, 'hit': false}]",
])("%s holds two records", (cell) =>
  expect(readNested(cell)).toEqual([
    { sku: "a", hit: true },
    { sku: "b", hit: false },
  ]),
);

test.each([
  ["[np.True_, np.False_]", [true, false]],
  [
    "[(NULL,'a'),(false,'b')]",
    [
      [null, "a"],
      [false, "b"],
    ],
  ],
  ["[1 <NA> 3]", [1, null, 3]],
  [
    "[None {'city': 'New York', 'ids': array([1, 2])} None None]",
    [null, { city: "New York", ids: [1, 2] }, null, null],
  ],
  ["[{'city': New York, 'tags': [1 a]}]", [{ city: "New York", tags: ["1 a"] }]],
  ["{'title': ...}", { title: "..." }],
  [String.raw`['a\bb\fc']`, ["a\bb\fc"]],
  [
    "[datetime.datetime(2026, 3, 2, 4, 5), datetime.datetime(2026, 3, 2, 4, 5, 6, 7000, tzinfo=datetime.timezone.utc), datetime.date(2026, 3, 2)]",
    ["2026-03-02 04:05:00", "2026-03-02 04:05:06.007000Z", "2026-03-02"],
  ],
])("%s is read whole", (cell, value) => expect(readNested(cell)).toEqual(value));

test.each(["[1.00e+09 3.62e+02 nan]", "array([1.00e+09, 3.62e+02, nan])"])(
  "%s may have held the id 1000000001, which numpy prints the same",
  (cell) =>
    expect(elementsOf(cell).map((element) => readId(element))).toEqual([
      new BadCell(expect.stringContaining("lost its digits")),
      "362",
      null,
    ]),
);

test("quotes, commas and escapes inside an element are kept", () => {
  expect(elementsOf(String.raw`["it's", 'a, b', 'say "\'"', 'caf\xe9\n', '[x]']`)).toEqual([
    "it's",
    "a, b",
    `say "'"`,
    "café\n",
    "[x]",
  ]);
  expect(elementsOf("[New York]")).toEqual(["New York"]);
  expect(elementsOf("[1.10, 007, 9007199254740993]")).toEqual(["1.10", "007", "9007199254740993"]);
});

test.each(["[]", "{}", "[ ]", "()", "NULL", "NaN", "\\N"])("%s has no elements", (cell) =>
  expect(elementsOf(cell)).toEqual([]),
);

test("a separator does not put a list's brackets into its elements", () => {
  for (const [cell, separator] of [
    ["[a, b]", ","],
    ["{a,b}", ","],
    ["[a|b]", "|"],
    ["a b", " "],
    ["['a' 'b']", " "],
  ])
    expect(elementsOf(cell, separator), cell).toEqual(["a", "b"]);
  expect(elementsOf("[a]|[b]", "|")).toEqual(["[a]", "[b]"]);
});

test.each([
  ["[0 1 2 ... 997 998 999]", "numpy"],
  ["[{'a': 1} ... {'a': 2}]", "numpy"],
  ["[datetime.datetime(2026, 3, 2, 4, 5, tzinfo=zoneinfo.ZoneInfo(key='Asia/Tokyo'))]", "isoformat"],
  ["['a', 'b'", "must be a list"],
  ["['a'x, 'b']", "must be JSON, or a list"],
  ["[a], [b]", "must be JSON, or a list"],
  ["a,b", "separator"],
  ["[".repeat(50_000) + "]".repeat(50_000), "limit of 32"],
])("list %# is refused", (cell, words) => expect(readList(cell)).toEqual(new BadCell(expect.stringContaining(words))));
