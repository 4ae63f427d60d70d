import { expect } from "vitest";
import { feed, HOUR, impression, LATER, MINUTE, on, PRICE, prediction, price } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { propertyTest } from "../../support/seeds.ts";

const START = on("00:00");
const ITEMS = 24;
const FEATURES = [
  { ...PRICE, freshness: { target: "9d" } },
  { ...PRICE, name: "earlier_price", delay: "2h", freshness: { target: "9d" } },
];

/** The names of the tables that are staged from now on. */
function watchStages({ store }) {
  const [names, { use }] = [[], store];
  const watched = (db) => ({ ...db, stage: (name, ...rest) => names.push(name) && db.stage(name, ...rest) });
  store.use = (origin, work, node) => use(origin, (db) => work(watched(db)), node);
  return names;
}

propertyTest(
  "with many more keys than a slice has rows, each example has the price that was known",
  async ({ random, isFixed }) => {
    const anyItem = () => `item-${random.between(1, ITEMS)}`;
    const prices = Array.from({ length: 200 }, (_, n) => {
      const time = n < ITEMS ? START - 9 * HOUR : START + random.between(-4 * HOUR, 18 * HOUR);
      const received_at = time + (n >= ITEMS && random.chance(0.3) ? random.between(0, 3 * HOUR) : 0);
      return price(`p${n}`, time, n, { key: n < ITEMS ? `item-${n + 1}` : anyItem(), received_at });
    });
    const shown = Array.from({ length: 36 }, (_, n) =>
      impression(`i${n}`, START + n * 30 * MINUTE + 29 * MINUTE, { item_id: anyItem(), request_id: `r${n}` }),
    );
    // This prediction puts the feature time of i9 before the range of history that is staged for its slice.
    const early = prediction("early", START - 8.5 * HOUR, [{ item_id: shown[9].item_id }], { request_id: "r9" });
    const joinery = await startJoinery(feed({ features: FEATURES.map(({ name }) => name) }, { features: FEATURES }));
    await joinery.load([...prices, ...shown, early]);
    const stages = watchStages(joinery.project);
    await joinery.at(LATER).build({ sliceRows: 4 });

    const priceAt = (key, moment) =>
      prices.filter((event) => event.key === key && event.received_at < moment).sort((a, b) => b.time - a.time)[0]
        ?.values.price ?? null;
    expect(await joinery.examples()).toMatchObject(
      shown.map(({ id, item_id, time }) => {
        const moment = id === "i9" ? early.time : time;
        return {
          impression_id: id,
          item_price: priceAt(item_id, moment),
          earlier_price: priceAt(item_id, moment - 2 * HOUR),
        };
      }),
    );
    if (isFixed) expect(stages.filter((name) => name.startsWith("ahead_")).length).toBeGreaterThan(1);
  },
  { slow: "all" },
);
