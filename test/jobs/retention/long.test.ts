// @module-tag slow

import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { streamBackup } from "../../../jobs/backup/backup.ts";
import { featureOracle } from "../../oracle/features.ts";
import { by, click, column, DAY, feed, HOUR, impression, LATER, on, PRICE, price } from "../../support/events.ts";
import { aggregate, valuesOf } from "../../support/features.ts";
import { startJoinery, writeTemp } from "../../support/harness.ts";
import { tablesHolding } from "../../support/person.ts";
import {
  deliveriesOf,
  ENTITIES,
  expectedFor,
  randomFeatures,
  rounded,
  saveCheckpoints,
} from "../../support/random-features.ts";
import { randomConfig, START } from "../../support/random-traffic.ts";
import { propertyTest } from "../../support/seeds.ts";

propertyTest(
  "expiry changes neither the examples that remain nor what is served",
  async ({ random, isFixed }) => {
    const all = randomFeatures(random);
    const features = all.filter(({ name }) => name === "price" || random.chance(name.endsWith("_all") ? 0.6 : 0.2));
    const config = randomConfig(random);
    const settings = {
      ...config,
      features,
      datasets: [{ ...config.datasets[0], features: features.map(({ name }) => name) }],
    };
    const joinery = await startJoinery(settings);
    const deliveries = deliveriesOf(random);
    // They are stored on three days, mostly in order of arrival.
    const days = deliveries.map(({ received_at }) =>
      random.chance(0.1) ? 2 : [2, 4].filter((hours) => received_at > START + hours * HOUR).length,
    );
    for (const day of [0, 1, 2])
      await joinery.at(LATER + day * DAY).load(deliveries.filter((_, index) => days[index] === day));
    await joinery.build();
    await saveCheckpoints(joinery, START + 3 * HOUR);
    const before = new Map((await joinery.examples()).map((example) => [example.impression_id, example]));

    const sizes = [];
    for (const day of [0, 1, 2]) {
      const now = LATER + (366 + day) * DAY;
      await joinery.at(now).call("/v1/retention/runs");
      const name = `fresh${day}`;
      const { rows } = await joinery.build({
        settings: { ...settings, datasets: [{ ...settings.datasets[0], name }] },
        sliceRows: 40,
      });
      sizes.push(rows);
      await joinery.build();
      for (const dataset of [name, "feed"])
        for (const example of await joinery.examples({ dataset }))
          expect(example).toEqual(before.get(example.impression_id));

      await joinery.call("/v1/features/reloads");
      const served = await (await joinery.catchUp()).read(
        features.map((feature) => feature.name),
        ENTITIES,
      );
      for (const [index, entity] of ENTITIES.entries()) {
        const found = Object.entries(served.rows[index]).map(([feature, { value, age_ms }]) => [
          feature,
          [rounded(value), age_ms],
        ]);
        expect(Object.fromEntries(found)).toEqual(expectedFor(featureOracle(deliveries), features, entity, now));
      }
    }
    if (isFixed) expect([sizes[0] > 0, sizes[0] < before.size]).toEqual([true, true]);
    expect(sizes[2]).toBe(0);
    expect(await joinery.rows("SELECT DISTINCT type FROM current_events")).toEqual([{ type: "attribute" }]);
  },
  { slow: "all" },
);

test("over 400 days, retention keeps only what features need and a sample of the examples", async () => {
  const features = [
    { ...PRICE, freshness: { target: "1000d" } },
    aggregate("clicks"),
    aggregate("fans", { entity: "item", aggregate: "distinct", of: "user_id" }),
  ];
  const settings = feed(
    { features: ["item_price", "clicks"] },
    { features, user_ids: "as_sent", retention: { sample: { share: 0.25 } } },
  );
  const joinery = await startJoinery(settings);
  const users = Array.from({ length: 40 }, (_, user) => `user-${user}-`);
  const timeOf = (day) => on("10:00") + day * DAY;
  await joinery.at(timeOf(-1)).post(price("only", timeOf(-1), 7));
  const days = [0, 15, 30, 45, 200, 370, 385, 398];
  for (const day of days) {
    const time = timeOf(day);
    await joinery
      .at(time + 1)
      .post(users.flatMap((user) => [impression(`${user}${day}`, time, by(user)), click(`${user}${day}`, time + 1)]));
    await joinery.post(impression(`bad-${day}`, time, { position: -1 }));
    await joinery.query("SELECT 1");
    await joinery.at(timeOf(day + 2)).call("/v1/retention/runs");
    const { revision } = await joinery.build();
    if (day === 15 || day === 45) await joinery.get(`/v1/datasets/feed@1/revisions/${revision}/examples`);
  }

  const dayOf = ({ shown_at }) => (Date.parse(shown_at) - timeOf(0)) / DAY;
  const examples = await joinery.examples();
  expect([...new Set(examples.map(dayOf))]).toEqual(days.slice(3));
  for (const example of examples)
    expect(example).toMatchObject({ clicked: 1, item_price: 7, clicks: days.indexOf(dayOf(example)) });
  expect(
    await joinery.rows(
      "SELECT (SELECT count() FROM events) AS events, (SELECT count() FROM deliveries) AS ids, (SELECT groupArray(event_id) FROM quarantine) AS rejected",
    ),
  ).toEqual([{ events: 401, ids: 401, rejected: ["bad-398"] }]);
  expect((await joinery.health()).totals).toMatchObject({ impressions: 320, outcomes_unmatched: 0 });
  const { revisions } = await joinery.json("/v1/datasets/feed@1/revisions");
  expect(revisions.map(({ rows, expired_at }) => (expired_at ? "expired" : rows)).reverse()).toEqual([
    "expired",
    0,
    "expired",
    40,
    "expired",
    "expired",
    160,
    200,
  ]);
  expect(revisions.at(-4)).toMatchObject({
    altered: [{ by: "retention", rows_removed: 120 }],
    positives: { clicked: 40 },
  });
  expect((await joinery.json("/v1/datasets/feed@1/revisions/1/examples")).message).toContain("never pulled");

  const sampleOf = async (from) =>
    (await from.get("/v1/datasets/feed@1/revisions/latest/examples?format=ndjson&sample=true")).body
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  const sample = await sampleOf(joinery);
  const chosen = [...new Set(sample.map(({ user_id }) => user_id))];
  expect(chosen.length).toBeGreaterThan(4);
  expect(chosen.length).toBeLessThan(16);
  expect(sample.map(dayOf)).toEqual(days.flatMap((day) => chosen.map(() => day)));
  expect(new Set(Object.values(column(sample, "weight")))).toEqual(new Set([4]));

  const restored = (await startJoinery(settings)).at(timeOf(400));
  await restored.restore(writeTemp("backup.tar", await buffer(await streamBackup(joinery.project))));
  expect(await sampleOf(restored)).toEqual(sample);
  const read = async () =>
    valuesOf(await restored.catchUp(), ["clicks", "fans"], { user_id: chosen[0], item_id: "book" });
  expect(await read()).toEqual({ clicks: 8, fans: 40 });
  expect(await tablesHolding(restored.project, [chosen[0]])).toEqual(
    expect.arrayContaining(["examples_feed_sample", "remains"]),
  );
  await restored.call("/v1/erasures", { user_ids: [chosen[0]] });
  expect(await tablesHolding(restored.project, [chosen[0]])).toEqual([]);
  expect([await read(), await sampleOf(restored)]).toEqual([
    { clicks: 0, fans: 39 },
    sample.filter(({ user_id }) => user_id !== chosen[0]),
  ]);
});
