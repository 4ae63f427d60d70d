import { expect, test } from "vitest";
import { feed, LATER } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const MAPPING = {
  timezone: "UTC",
  events: [
    { type: "impression", columns: { time: "at", item_id: "item" }, properties: "rest" },
    { type: "outcome", when: "clicked", columns: { time: "at" }, constants: { action: "click" } },
  ],
};

test("a later export that fills in a field of an impression is noticed, and undoing the first leaves each row once", async () => {
  const joinery = (await startJoinery(feed())).at(LATER);
  const load = (book) =>
    joinery.importFile(
      "log.csv",
      `at,item,clicked,seconds\n2026-03-01 10:00,pen,0,\n2026-03-01 10:00,book,${book}`,
      MAPPING,
    );
  const first = await load("0,");
  expect([first.warnings, (await load("0,")).warnings]).toEqual([[], []]);
  expect((await load("1,30")).warnings).toEqual([expect.stringContaining("of 1 new impression, under another id")]);
  await joinery.call("/v1/imports/undo", { imports: [String(first.id), String(first.id + 1)] });
  expect(await joinery.build()).toMatchObject({ rows: 2, positives: { clicked: 1 } });
});
