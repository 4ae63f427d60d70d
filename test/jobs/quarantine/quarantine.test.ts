// @module-tag slow

import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { by, click, column, DAY, feed, HOUR, impression, LATER, on, price } from "../../support/events.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const settings = (most) =>
  feed(
    { features: ["item_price"] },
    {
      schemas: [
        {
          name: "clicks",
          owner: "apps",
          version: 1,
          type: "outcome",
          properties: { properties: { user_rating: { maximum: most } } },
        },
        {
          name: "prices",
          owner: "catalog",
          version: 1,
          type: "attribute",
          values: { properties: { price: { maximum: most } } },
        },
      ],
    },
  );
const rated = (id, fields) => click(id, T + DAY, { properties: { user_rating: 50 }, ...fields });

test("after a schema fix, a replay stores each rejected event once, with its original times", async () => {
  const strict = await startJoinery(settings(10));
  await strict.at(T - 2 * HOUR).post(price("old", T - 2 * HOUR, 5));
  await strict.at(T - HOUR).post(price("new", T - HOUR, 50));
  await strict
    .at(T)
    .post([impression("a", T), impression("anonymous", T), impression("bad", T, { position: -1, consent: true })]);
  await strict.post({ sent_at: T + DAY, events: [rated("a", by("ana")), rated("anonymous")] });
  expect(await strict.call("/v1/quarantine/replays")).toMatchObject({
    replayed: 0,
    still_rejected: 3,
    not_replayable: 1,
    id: null,
  });
  expect((await strict.json("/v1/quarantine?owner=apps&producer=server&reason=team_schema")).groups).toMatchObject([
    { field: "properties.user_rating", events: 2 },
  ]);
  await strict.stop();

  const fixed = (await startJoinery(settings(100), { database: strict.database })).at(T + HOUR);
  expect(await fixed.call("/v1/quarantine/replays", { dry_run: true })).toMatchObject({ replayed: 3, id: null });
  expect(await fixed.call("/v1/quarantine/replays")).toMatchObject({ replayed: 3, already_stored: 0 });
  expect(await fixed.call("/v1/quarantine/replays")).toMatchObject({ replayed: 0, already_stored: 3 });
  expect((await fixed.json("/v1/quarantine?type=outcome")).events.map(({ state }) => state).sort()).toEqual([
    "stored",
    "stored",
  ]);
  const sent = new Date(T).toISOString();
  expect(await fixed.rows("SELECT user_id, event_time, received_at, properties FROM outcomes ORDER BY id")).toEqual([
    { user_id: fixed.project.hashUser("ana"), event_time: sent, received_at: sent, properties: '{"user_rating":50}' },
    { user_id: null, event_time: sent, received_at: sent, properties: '{"user_rating":50}' },
  ]);

  await fixed.at(T + 2 * HOUR).post(impression("later", T + 2 * HOUR));
  await fixed.at(LATER).build();
  const examples = await fixed.examples();
  expect(column(examples, "clicked")).toEqual({ a: 1, anonymous: 1, later: 0 });
  expect(column(examples, "item_price")).toEqual({ a: 5, anonymous: 5, later: 50 });
  expect((await fixed.health()).totals.duplicates).toBe(0);
});

test("over its limit, quarantine drops its oldest events without changing health's counts", async () => {
  const joinery = await startJoinery({ limits: { quarantine_bytes: 130_000 } });
  for (const day of [0, 1, 2, 3]) {
    const properties = { noise: randomBytes(50_000).toString("base64") };
    await joinery.at(T + day * DAY).post(impression(`day ${day}`, T, { position: -1, consent: true, properties }));
    await joinery.alerts();
  }
  expect((await joinery.json("/v1/quarantine")).events.map(({ id }) => id)).toEqual(["day 3", "day 2"]);
  expect((await joinery.health()).totals.rejected).toBe(4);
});

test("a flood of rejections on one key does not push out another key's", async () => {
  const joinery = await startJoinery({ limits: { quarantine_bytes: 130_000 } });
  await joinery.at(T).post(impression("backend", T, { position: -1 }));
  for (const day of [0, 1, 2]) {
    const properties = { noise: randomBytes(50_000).toString("base64") };
    const flood = impression(`day ${day}`, T, { position: -1, consent: true, properties });
    await joinery.at(T + day * DAY + 1).post(flood, { key: KEYS.client });
    await joinery.alerts();
  }
  expect((await joinery.json("/v1/quarantine")).events.map(({ id }) => id)).toEqual(["day 2", "day 1", "backend"]);
});
