import { expect } from "vitest";
import { momentOf, sortOutCopies } from "../../oracle/events.ts";
import { entityOf, featureOracle } from "../../oracle/features.ts";
import { HOUR, impression, LATER, MINUTE, on, price } from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";
import { attribute, iso, OF_PRICES, startWithCatalog } from "../../support/loads.ts";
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

propertyTest(
  "loads, history and late events give what posting every row would",
  async ({ random }) => {
    const T = on("10:00");
    const keys = [..."abcd"];
    const kinds = ["avg", "count", random.pick(["max", "min", "sum", "distinct"]), random.pick(["last", "list"])];
    const features = [
      attribute("price"),
      ...kinds.map((kind) =>
        aggregate(`of_${kind}`, {
          ...OF_PRICES,
          entity: kind === "count" ? "item.maker" : random.pick(["item", "item.shelf", "item.shelf"]),
          aggregate: kind,
          type: "number",
          window: random.pick(["all", { sliding: "150m" }, { fixed: "4h" }]),
          ...(random.chance(0.2) && { delay: "30m" }),
        }),
      ),
      aggregate("shown", { entity: "item.shelf", from: { type: "impression" } }),
    ];
    const names = features.map(({ name }) => name);
    const joinery = await startWithCatalog(features, { lease: "3h" });
    const [loads, events] = [[], []];
    const draw = () => ({ price: random.pick([1, 1, 1, 2]), shelf: random.pick(["x", "x", "x", "y"]) });
    async function load(knownAt, body = {}) {
      const rows = Object.fromEntries(
        keys.filter((key) => key === "a" || random.chance(0.85)).map((key) => [key, draw()]),
      );
      const asOf = knownAt - random.pick([0, 10 * MINUTE]);
      await joinery.loadRows(rows, { as_of: iso(asOf), ...body });
      loads.push({ asOf, knownAt, rows });
    }
    const expected = (item_id, moment) => expectedFor(featureOracle(events, loads), features, { item_id }, moment, []);
    const asServed = ([name, [value, age]]) => [name, [name === "of_list" && age === null ? [] : value, age]];

    for (let hour = 0; hour < 6; hour++) {
      const at = T + hour * HOUR;
      joinery.at(at);
      await load(at);
      if (hour === 4) await load(T + 90 * MINUTE, { known_at: iso(T + 90 * MINUTE) });
      // Some were received before the load and are stored after it, so the load cannot have seen them.
      const posted = [0, 1, 2].map((index) => {
        const received_at = at + random.pick([-20, -70, 20, 20]) * MINUTE + index + 1;
        const values = random.pick([{ price: 9 }, { shelf: "z" }, { maker: random.pick(["m", "n"]) }]);
        const time = received_at - random.pick([0, 45, 100]) * MINUTE;
        return price(`p${hour}-${index}`, time, 0, { key: random.pick(keys), values, received_at });
      });
      const now = at + 40 * MINUTE;
      const shown = keys.map((item_id) => impression(`${item_id}${hour}`, now, { item_id, received_at: now }));
      events.push(...posted, ...shown);
      await joinery.at(at + 1).catchUp();
      await joinery.at(now).load([...posted, ...shown]);
      if (hour === 3) await saveCheckpoints(joinery, at - MINUTE);
      const { rows } = await (await joinery.catchUp()).read(
        names,
        keys.map((item_id) => ({ item_id })),
      );
      for (const [index, key] of keys.entries()) {
        const found = Object.entries(rows[index]).map(([name, { value, age_ms }]) => [name, [rounded(value), age_ms]]);
        expect(Object.fromEntries(found.map(asServed)), `${key} in hour ${hour}`).toEqual(expected(key, now));
      }
    }
    const { features: checked } = await joinery.call("/v1/features/runs");
    expect(checked.filter(({ health }) => health.parity.differing > 0)).toEqual([]);

    await joinery.at(LATER).build();
    await load(T + 150 * MINUTE, { known_at: iso(T + 150 * MINUTE) });
    await joinery.build({ sliceRows: 10 });
    const examples = await joinery.examples();
    expect(examples).toHaveLength(24);
    for (const example of examples) {
      const found = names.map((name) => [name, [rounded(example[name]), example[`${name}_age_ms`]]]);
      expect(Object.fromEntries(found), example.impression_id).toEqual(
        expected(example.item_id, Date.parse(example.shown_at)),
      );
    }
  },
  { slow: "all" },
);
