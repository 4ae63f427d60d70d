import { expect, test } from "vitest";
import { createRandom } from "../../../lib/simulation/random.ts";
import { byTime, predictionFor, sortOutCopies } from "../../oracle/events.ts";
import { featureOracle } from "../../oracle/features.ts";
import { HOUR, LATER, MINUTE } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import {
  deliveriesOf,
  ENTITIES,
  expectedFor,
  keepBaselines,
  randomFeatures,
  rounded,
} from "../../support/random-features.ts";
import { SEEDS, SPAN, START } from "../../support/random-traffic.ts";

test.each(SEEDS)("seed %i: every kind of feature is the oracle's in a dataset, however it is built", async (seed) => {
  const random = createRandom(seed);
  const features = randomFeatures(random);
  const dataset = {
    name: "feed",
    version: 1,
    owner: "team",
    labels: { clicked: { action: "click", window: "1h" } },
    features: ["all"],
  };
  const settings = {
    user_ids: "as_sent",
    features,
    feature_groups: { all: features.map(({ name }) => name) },
    datasets: [dataset],
  };
  const joinery = await startJoinery(settings);
  const deliveries = deliveriesOf(random);
  await joinery.load(deliveries.slice(10));
  await joinery.at(LATER).build();
  await joinery.load(deliveries.slice(0, 10));
  await keepBaselines(joinery, START + 5 * HOUR);
  const { checksum } = await joinery.build();

  const [oracle, { events }] = [featureOracle(deliveries), sortOutCopies(deliveries)];
  const examples = await joinery.examples();
  expect(examples.length).toBeGreaterThan(20);
  for (const example of examples) {
    const shown = events.find(({ type, id }) => type === "impression" && id === example.impression_id);
    const related = [
      shown,
      predictionFor(shown, events).prediction ?? shown,
      ...events.filter((event) => event.impression_id === shown.id),
    ];
    const found = Object.fromEntries(
      features.map(({ name }) => [name, [rounded(example[name]), example[`${name}_age_ms`]]]),
    );
    expect(found, `impression ${shown.id}`).toEqual(
      expectedFor(oracle, features, shown, related.sort(byTime)[0].at, []),
    );
  }
  expect((await joinery.rows("SELECT uniqExact(source) AS sources FROM baselines"))[0].sources).toBeGreaterThan(5);
  await joinery.alter("TRUNCATE TABLE baselines");
  expect(await joinery.build({ settings: { ...settings, datasets: [{ ...dataset, name: "fresh" }] } })).toMatchObject({
    checksum,
  });
});

test.each(SEEDS)("seed %i: and online, through late events, copies, a restart and an undone import", async (seed) => {
  const random = createRandom(seed);
  const features = randomFeatures(random);
  const settings = { user_ids: "as_sent", features };
  let joinery = await startJoinery(settings);
  let waiting = deliveriesOf(random);
  const delivered = [];

  async function compareAt(now) {
    const { rows } = await (await joinery.at(now).catchUp()).read(
      features.map(({ name }) => name),
      ENTITIES,
    );
    const oracle = featureOracle(delivered);
    for (const [index, entity] of ENTITIES.entries()) {
      const found = Object.fromEntries(
        Object.entries(rows[index]).map(([name, { value, age_ms }]) => [name, [rounded(value), age_ms]]),
      );
      expect(found, `${JSON.stringify(entity)} at ${now}`).toEqual(expectedFor(oracle, features, entity, now));
    }
  }

  await compareAt(START - 2 * HOUR);
  for (const [step, minutes] of [100, 170, 240, 300, 370, 450, SPAN / MINUTE + 100].entries()) {
    const now = START + minutes * MINUTE + random.pick([0, 1]);
    // Some are held back, and so are settled after events that arrived later.
    const arrived = waiting.filter(({ received_at }) => received_at <= now && random.chance(0.8));
    waiting = waiting.filter((delivery) => !arrived.includes(delivery));
    await joinery.at(now).load(arrived);
    if (step === 3) {
      await keepBaselines(joinery, now - HOUR);
      await joinery.stop();
      joinery = await startJoinery(settings, { database: joinery.database });
    }
    if (step === 5) {
      await joinery.at(now - MINUTE).catchUp();
      await joinery.call("/v1/imports/undo");
    } else delivered.push(...arrived);
    await compareAt(now);
  }
  const { features: checked } = await joinery.call("/v1/features/runs");
  expect(checked.filter(({ health }) => health.parity.differing > 0 || health.parity.checked === 0)).toEqual([]);
});
