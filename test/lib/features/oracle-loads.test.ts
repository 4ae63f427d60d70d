import { expect } from "vitest";
import { featureOracle } from "../../oracle/features.ts";
import { HOUR, impression, LATER, MINUTE, on, price } from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";
import { attribute, iso, OF_PRICES, startWithCatalog } from "../../support/loads.ts";
import { expectedFor, rounded, saveCheckpoints } from "../../support/random-features.ts";
import { propertyTest } from "../../support/seeds.ts";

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
