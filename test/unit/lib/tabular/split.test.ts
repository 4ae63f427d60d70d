import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect } from "vitest";
import { splitRecords } from "../../../../lib/tabular/delimited-rows.ts";
import { propertyTest } from "../../../support/seeds.ts";

const cell = fc.oneof(
  { weight: 10, arbitrary: fc.constantFrom("a", "", "1.5", '"b"', '""', '" c "', "é") },
  fc.constantFrom('"d,e"', '"f""g"', 'h"i', '"j\nk"', '"l"m', ' "n"', '"o" ', '"'),
);
const line = fc.tuple(fc.array(cell, { minLength: 1, maxLength: 4 }), fc.constantFrom("\n", "\r\n", "\r"));
const filled = (records) => records.filter((cells) => cells.join() !== "");

propertyTest("splitting text without parsing it gives the records that the parser gives", ({ seed }) => {
  fc.assert(
    fc.property(fc.array(line, { maxLength: 4 }), (lines) => {
      const text = lines.map(([cells, end]) => cells.join() + end).join("");
      const { records, isWhole } = splitRecords(text, { delimiter: ",", quotes: true });
      const parsed = () =>
        parse(text, { relax_column_count: true, relax_quotes: true, record_delimiter: ["\r\n", "\n", "\r"] });
      if (isWhole) expect(filled(records)).toEqual(filled(parsed()));
      else expect(parsed).toThrow("Quote Not Closed");
    }),
    { seed, numRuns: 3000 },
  );
});
