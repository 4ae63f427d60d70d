import { expect, test } from "vitest";
import { settle } from "../../jobs/settle/settle.ts";
import { click, DAY, feed, impression, LATER, MINUTE, on } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";

const T = on("10:00");

test("label rates count every example of the revision, or of the range, whatever its age and position", async () => {
  const joinery = await startJoinery(feed());
  await joinery.load([
    ...Array.from({ length: 1010 }, (_, position) => impression(`i${position}`, T, { position })),
    click("i1005", T + MINUTE),
    impression("old", T - 200 * DAY),
  ]);
  await joinery.at(LATER).build();
  const rates = (query) => joinery.json(`/v1/datasets/feed@1/revisions/1/rates?${query}`);
  const { days, positions } = await rates("");
  expect(days.map(({ day }) => day)).toEqual(["2025-08-13", "2026-03-01"]);
  expect(positions.slice(-2)).toEqual([
    { position: 998, last_position: 998, examples: 1, rates: { clicked: 0 } },
    { position: 999, last_position: 1009, examples: 11, rates: { clicked: expect.closeTo(1 / 11) } },
  ]);
  expect(await rates("to=2026-03-01T10:00:00Z")).toMatchObject({
    examples: 1,
    span: { from: "2025-08-13T10:00:00.000Z", to: "2025-08-13T10:00:00.000Z" },
    hours: [{ hour: "2025-08-13T10:00:00Z", examples: 1 }],
  });
  expect(await rates("from=2026-03-02")).toEqual({ span: null, examples: 0, days: [], positions: [] });
});

test("the tail lists a rejection even after more good events than it shows", async () => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post(impression("bad", T, { position: -1 }));
  await joinery.at(T + MINUTE).post(Array.from({ length: 150 }, (_, n) => impression(`i${n}`, T)));
  await settle(joinery.project);
  const { entries, counts, since } = await joinery.json("/v1/tail");
  expect([entries.length, entries.at(-1).event.id]).toEqual([101, "bad"]);
  expect([counts, since]).toEqual([{ accepted: 150, duplicate: 0, rejected: 1 }, "2026-03-01T10:00:00.000Z"]);
  expect((await joinery.json("/v1/tail?status=rejected")).entries).toHaveLength(1);
});
