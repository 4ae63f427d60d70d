import { expect, test } from "vitest";
import { BadCell } from "../../../../lib/cells/bad-cell.ts";
import { createTimeReader, findDateOrder } from "../../../../lib/cells/times.ts";

test.each([
  ["2026-03-01 20:02:03.456789+00:00", {}],
  ["2026-03-01T21:02:03,456+0100", {}],
  ["2026/3/1 20:02:03.456 UTC", {}],
  ["Sun, 01 Mar 2026 15:02:03.456 -05:00", {}],
  ["March 1, 2026 3:02:03.456 pm", { timezone: "America/New_York" }],
  ["2026-03-02 01:32:03.456", { timezone: "+05:30" }],
  ["01/03/2026 20:02:03.456", { timezone: "UTC", time_format: "%d/%m/%Y %H:%M:%S.%f" }],
  ["20260301200203456", { timezone: "UTC", time_format: "%Y%m%d%H%M%S%f" }],
  ["1772395323.456", { time_format: "epoch_s" }],
  [1772395323456, {}],
  ["1772395323456.0", {}],
  ["2026-03-01 15:02:03.456 America/New_York", {}],
  ["1.772395323456E9", { time_format: "epoch_s" }],
  ["1772395323456999", { time_format: "epoch_us" }],
  ["1772395323456999999", { time_format: "epoch_ns" }],
  ["1.7723953234567e+18", { time_format: "epoch_ns" }],
  ["26/03/01 20:02:03.456", { timezone: "UTC", time_format: "%y/%m/%d %H:%M:%S.%f" }],
])("%s is read with %j", (cell, options) => {
  expect(createTimeReader(options)(cell)).toBe(Date.parse("2026-03-01T20:02:03.456Z"));
});

test.each([
  ["2026-10-25 02:30", "happened twice"],
  ["2026-03-29 02:30", "never happened"],
  ["2026-02-30 10:00", "not a real date"],
])("%s in Berlin is refused", (cell, words) => {
  expect(createTimeReader({ timezone: "Europe/Berlin" })(cell)).toEqual(new BadCell(expect.stringContaining(words)));
});

test("the hours around a change of the clocks have the right offsets", () => {
  const read = createTimeReader({ timezone: "Europe/Berlin" });
  expect(["2026-10-25 01:59", "2026-10-25 03:00"].map(read)).toEqual(
    ["2026-10-24T23:59Z", "2026-10-25T02:00Z"].map(Date.parse),
  );
});

test.each([
  ["26/12/01 05:00:00", "ambiguous"],
  ["26-12-01 05:00:00", "ambiguous"],
  ["26.12.01", "ambiguous"],
  ["2026-03-01 15:02:03 IST", "abbreviation"],
  ["1772395323", "epoch_s"],
  ["1772395323456789", "epoch_us"],
  ["1772395323456789012", "epoch_ns"],
  ["1.7724E+12", "lost its digits"],
])("%s is refused with a hint", (cell, words) => {
  const read = createTimeReader({ timezone: "UTC" }, () => findDateOrder([cell]));
  expect(read(cell)).toEqual(new BadCell(expect.stringContaining(words)));
});

test("an unambiguous date decides the order of day and month for its column", () => {
  const read = createTimeReader({ timezone: "UTC" }, () => findDateOrder(["12/11/26", "12/13/26"]));
  expect(read("12/11/26")).toBe(Date.parse("2026-12-11T00:00Z"));
});
