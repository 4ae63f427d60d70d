// @module-tag slow

import { expect, test, vi } from "vitest";
import { by, CLICKED, click, DAY, HOUR, impression, on, outcome, SECOND } from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";

const NOW = on("10:00");
const SHOWN = 4000;
const BOUGHT = { action: "purchase", window: "session", attribution: "last_touch" };
const CONFIG = {
  features: [aggregate("clicks")],
  datasets: [
    { name: "feed", version: 1, owner: "ranking", labels: { clicked: CLICKED, bought: BOUGHT }, features: ["clicks"] },
  ],
};
const WAYS_IN = {
  posted: (joinery, events) => joinery.post(events, { key: KEYS.client }),
  imported: (joinery, events) => joinery.load(events),
};

/** Builds impressions that are `step` apart, and again once their outcomes have come. Counts the queries of all jobs. */
async function run(step, store) {
  const joinery = await startJoinery(CONFIG, { now: NOW });
  const { use } = joinery.project.store;
  const spies = [];
  joinery.project.store.use = (origin, work, node) =>
    use(
      origin,
      (db) => {
        spies.push(vi.spyOn(db, "rows"), vi.spyOn(db, "stage"));
        return work(db);
      },
      node,
    );
  const visits = Array.from({ length: SHOWN }, (_, index) => ({ id: `i${index}`, time: NOW - DAY - index * step }));
  const shown = visits.map(({ id, time }) => impression(id, time, { ...by(id), request_id: id }));
  const acted = visits.map(({ id, time }, index) =>
    index % 4
      ? click(id, time + SECOND)
      : outcome(id, time + SECOND, { ...by(id), action: "purchase", item_id: "book" }),
  );
  for (const events of [shown, acted]) {
    await store(joinery, events);
    await joinery.pass(2 * DAY).catchUp();
    await joinery.alerts();
    await joinery.build();
  }
  const examples = await joinery.examples();
  const wrong = examples.filter(({ impression_id, clicked, bought }) =>
    Number(impression_id.slice(1)) % 4 ? !clicked || bought : clicked || !bought,
  );
  expect([examples.length, wrong]).toEqual([SHOWN, []]);
  return spies.flatMap(({ mock }) => mock.calls).length;
}

test.each(Object.keys(WAYS_IN))(
  "%s events take no more queries when they are spread over thousands of hours",
  async (way) => {
    const dense = await run(1, WAYS_IN[way]);
    expect(await run(30 * HOUR, WAYS_IN[way])).toBeLessThan(1.1 * dense);
  },
);
