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

test("a later export that fills in a field of an impression is refused until the first is undone", {
  tags: ["slow"],
}, async () => {
  const joinery = (await startJoinery(feed())).at(LATER);
  const load = (book) =>
    joinery.importFile(
      "log.csv",
      `at,item,clicked,seconds\n2026-03-01 10:00,pen,0,\n2026-03-01 10:00,book,${book}`,
      MAPPING,
    );
  const first = await load("0,");
  const repeat = await load("0,");
  await expect(load("1,30")).rejects.toThrow(`import --undo ${first.id} ${repeat.id}\``);
  await joinery.call("/v1/imports/undo", { imports: [String(first.id)] });
  await expect(load("1,30")).rejects.toThrow(`import --undo ${repeat.id}\``);
  expect(await joinery.build()).toMatchObject({ rows: 2, positives: { clicked: 0 } });
  await joinery.call("/v1/imports/undo");
  await load("1,30");
  expect(await joinery.build()).toMatchObject({ rows: 2, positives: { clicked: 1 } });
});

test("a row that only gains a user or an id is refused as a lookalike of the stored one", async () => {
  const joinery = (await startJoinery(feed())).at(LATER);
  const load = (user, columns, request) =>
    joinery.importFile(
      "log.csv",
      `at,item,user,row\n2026-03-01 10:00,pen,${user},1`,
      {
        timezone: "UTC",
        consent: true,
        events: [{ type: "impression", columns: { time: "at", item_id: "item", ...columns } }],
      },
      request,
    );
  await load("ana", {});
  await expect(load("ana", { user_id: "user" })).rejects.toThrow("would count twice");
  await expect(load("ana", { id: "row" })).rejects.toThrow("would count twice");
  await joinery.call("/v1/imports/undo");
  await load("ana", { user_id: "user" });
  expect(await load("bob", { user_id: "user" })).toMatchObject({ stored: 1 });
  expect(await load("bob", { user_id: "user", id: "row" }, { allow_lookalikes: true })).toMatchObject({ stored: 1 });
});

test("a file with some of an earlier one's identical rows has no lookalikes", async () => {
  const joinery = (await startJoinery(feed())).at(LATER);
  const load = (rows) =>
    joinery.importFile("log.csv", `at,item,clicked${"\n2026-03-01 10:00,pen,0".repeat(rows)}`, MAPPING);
  await load(3);
  expect(await load(1)).toMatchObject({ stored: 0, already_imported: 1 });
});
