import { expect } from "vitest";
import { momentOf, sortOutCopies } from "../../oracle/events.ts";
import { entityOf, featureOracle } from "../../oracle/features.ts";
import { HOUR, LATER, MINUTE } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import {
  deliveriesOf,
  ENTITIES,
  expectedFor,
  randomFeatures,
  rounded,
  saveCheckpoints,
} from "../../support/random-features.ts";
import { SPAN, START } from "../../support/random-traffic.ts";
import { propertyTest } from "../../support/seeds.ts";

propertyTest(
  "in a dataset, every kind of feature equals the oracle, however it is built",
  async ({ random, isFixed }) => {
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
    await saveCheckpoints(joinery, START + 5 * HOUR);
    const { checksum } = await joinery.build();

    const [oracle, { events }] = [featureOracle(deliveries), sortOutCopies(deliveries)];
    const examples = await joinery.examples();
    if (isFixed) expect(examples.length).toBeGreaterThan(20);
    for (const example of examples) {
      const shown = events.find(({ type, id }) => type === "impression" && id === example.impression_id);
      const found = Object.fromEntries(
        features.map(({ name }) => [name, [rounded(example[name]), example[`${name}_age_ms`]]]),
      );
      expect(found, `impression ${shown.id}`).toEqual(
        expectedFor(oracle, features, entityOf(shown, events), momentOf(shown, events), []),
      );
    }
    if (isFixed)
      expect((await joinery.rows("SELECT uniqExact(source) AS sources FROM baselines"))[0].sources).toBeGreaterThan(5);
    await joinery.alter("TRUNCATE TABLE baselines");
    expect(await joinery.build({ settings: { ...settings, datasets: [{ ...dataset, name: "fresh" }] } })).toMatchObject(
      {
        checksum,
      },
    );
  },
  { slow: "all" },
);

propertyTest(
  "online, every kind of feature equals the oracle through late events, copies, a restart and an undo",
  async ({ random, isFixed }) => {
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
        await saveCheckpoints(joinery, now - HOUR);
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
    expect(checked.filter(({ health }) => health.parity.differing > 0)).toEqual([]);
    if (isFixed) expect(checked.filter(({ health }) => health.parity.checked === 0)).toEqual([]);
  },
  { slow: "all" },
);
