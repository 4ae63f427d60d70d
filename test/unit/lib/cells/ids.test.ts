import fc from "fast-check";
import { expect, test } from "vitest";
import { BadCell } from "../../../../lib/cells/bad-cell.ts";
import { readId } from "../../../../lib/cells/ids.ts";
import { propertyTest } from "../../../support/seeds.ts";

test.each([
  ["42.0", "42"],
  ["-42.0", "-42"],
  ["42.", "42"],
  ["42.000000000", "42"],
  ["0.00e+00", "0"],
  ["1e+05", "100000"],
  ["1.2e+07", "12000000"],
  ["1E+05", "100000"],
  ["1.234567E7", "12345670"],
  ["1.234567e+06", "1234567"],
  ["1.000000000000000000e+05", "100000"],
  ["9007199254740991.0", "9007199254740991"],
  [100000, "100000"],
])("the float %j is the id %s", (cell, id) => expect(readId(cell)).toBe(id));

test.each(["12e45", "1e5", "007", "007.0", "1.10", "111.222", "9007199254740993", "1.5e+00", "e+05", "a1.0"])(
  "%s stays as it is",
  (cell) => expect(readId(cell)).toBe(cell),
);

test.each([
  "1.477429e+18",
  "1.477429E18",
  "1.23457E+11",
  "1,23457E+11",
  "1.23457e+11",
  "1E+12",
  "9007199254740992.0",
  2 ** 60,
])("%j has lost its digits", (cell) =>
  expect(readId(cell)).toEqual(new BadCell(expect.stringContaining("lost its digits"))),
);

propertyTest("an id that went through a float, and was printed in full, is itself or is refused", ({ seed }) => {
  fc.assert(
    fc.property(fc.bigInt(1n, 2n ** 63n), (id) => {
      for (const cell of [Number(id), Number(id).toFixed(1), Number(id).toExponential(18)])
        expect(readId(cell)).toEqual(id < 2n ** 53n ? String(id) : expect.any(BadCell));
    }),
    { seed, numRuns: 300 },
  );
});
