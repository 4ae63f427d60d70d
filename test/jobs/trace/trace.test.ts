import { expect, test } from "vitest";
import { settle } from "../../../jobs/settle/settle.ts";
import { trace } from "../../../jobs/trace/trace.ts";
import { expectedDataset } from "../../oracle/dataset.ts";
import {
  by,
  CLICKED,
  click,
  DAY,
  feed,
  HOUR,
  impression,
  LATER,
  MINUTE,
  on,
  outcome,
  prediction,
  price,
  SECOND,
} from "../../support/events.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";
import { randomConfig, randomDeliveries } from "../../support/random-traffic.ts";
import { propertyTest } from "../../support/seeds.ts";

const T = on("10:00");
const iso = (time) => new Date(time).toISOString();

test("a trace shows everything that led to an impression's example", async () => {
  const labels = {
    clicked: CLICKED,
    quick: { ...CLICKED, window: "1s" },
    long: { ...CLICKED, where: { "properties.seconds": { gte: 30 } } },
    bought: { action: "purchase", window: "1d", attribution: "last_touch" },
    liked: { ...CLICKED, action: "like" },
  };
  const joinery = await startJoinery(feed({ labels, features: ["item_price"] }));
  const id = "../a b?";
  const shown = impression(id, T, { ...by("ana"), request_id: "r1" });
  const candidates = [{ item_id: "pen" }, { item_id: "book", score: 0.7, inputs: { ctr: 0.1 } }];
  await joinery.at(T - HOUR).post(price("p", T - HOUR, 10));
  await joinery
    .at(T)
    .post([shown, prediction("live", T - SECOND, candidates), prediction("dark", T, candidates, { shadow: true })]);
  await joinery.at(T + 1).post([shown, { ...shown, position: 3 }, { ...click(id, T), id: "typo", vaule: 1 }]);
  await joinery.at(T + 3 * DAY).build();
  await joinery.post({ sent_at: T + 4 * DAY, events: [click(id, T + DAY + 5 * SECOND)] });
  await joinery.post(outcome("buy", T + MINUTE, { ...by("ana"), action: "purchase", item_id: "book", value: 9 }));

  const found = await joinery.json(`/v1/trace?impression_id=${encodeURIComponent(id)}`);
  expect(found).toMatchObject({
    prediction: { id: "live", scored: 2, candidates: [candidates[1]] },
    other_predictions: [{ id: "dark", shadow: true }],
    outcomes: [
      { event_time: iso(T + 5 * SECOND), device_time: iso(T + DAY + 5 * SECOND), received_at: iso(T + 3 * DAY) },
      { id: "buy" },
    ],
    rejected: [{ id: "typo", field: "vaule" }],
    datasets: [
      {
        is_example: true,
        features: { item_price: { value: 10, age_ms: HOUR - SECOND } },
        published: { revision: 1, labels: { clicked: 0 } },
      },
    ],
  });
  expect(found.copies.map(({ conflict }) => conflict).sort()).toEqual([false, true]);
  expect(Object.values(found.datasets[0].labels).map(({ label, reason }) => `${label} ${reason}`)).toEqual([
    expect.stringMatching(/^1 .* 5s after it was shown, inside the 1h window. It arrived after the grace/),
    expect.stringMatching(/^0 .* outside the 1s window/),
    expect.stringMatching(/^0 .* does not meet the label's where/),
    expect.stringMatching(/^1 .* this was the last touch/),
    "0 No like names it.",
  ]);
});

test("a trace says why an impression is not an example", async () => {
  const joinery = await startJoinery(feed({ exclude: [{ where: { item_id: "pen" }, reason: "Pens were broken." }] }));
  await joinery
    .at(T)
    .post([
      impression("young", T),
      impression("brief", T, { visible_ms: 300 }),
      impression("pen", T, { item_id: "pen" }),
      click("lost", T),
    ]);
  const reasonFor = async (id) => (await trace(joinery.project, id)).datasets[0].reason;
  expect(await reasonFor("young")).toContain(`until ${iso(T + HOUR + DAY)}`);
  expect(await reasonFor("brief")).toContain("visible_ms 300");
  expect(await reasonFor("pen")).toContain("Pens were broken.");
  expect(await trace(joinery.project, "lost")).toMatchObject({ impression: null, outcomes: [{ id: "click-lost" }] });
  expect((await joinery.get("/v1/trace?impression_id=nobody")).statusCode).toBe(404);
  expect((await joinery.get("/v1/trace?impression_id=young", KEYS.client)).statusCode).toBe(403);
});

test("a trace that truncates its list of outcomes still labels by all of them", async () => {
  const joinery = await startJoinery(feed());
  const scrolls = Array.from({ length: 300 }, (_, index) => click("a", T, { id: `s${index}`, action: "scroll" }));
  await joinery.load([impression("a", T), ...scrolls, click("a", T + MINUTE), impression("b", T)]);
  const { outcomes, truncated, datasets } = await trace(joinery.at(LATER).project, "a");
  expect([outcomes.length, truncated]).toEqual([200, true]);
  expect(datasets[0].labels.clicked).toMatchObject({
    label: 1,
    reason: expect.stringMatching(/inside the 1h window.$/),
  });
  expect(await trace(joinery.project, "b")).toMatchObject({ truncated: false });
});

propertyTest(
  "traces of random traffic agree with the oracle",
  async ({ random }) => {
    const settings = randomConfig(random);
    const joinery = await startJoinery(settings);
    const deliveries = randomDeliveries(random);
    await joinery.load(deliveries);
    const { examples } = expectedDataset(deliveries, settings, LATER);
    for (let number = 0; number < 12; number++) {
      const [{ is_example, labels, features }] = (await trace(joinery.at(LATER).project, String(number))).datasets;
      const expected = examples.find(({ impression_id }) => impression_id === String(number));
      expect(is_example).toBe(Boolean(expected));
      if (expected)
        expect(expected).toMatchObject({
          clicked: labels.clicked.label,
          bought_value: labels.bought.value,
          price: features.price.value,
        });
    }
  },
  { slow: "all" },
);

test("the tail lists events of every status, filtered by position or by user", async () => {
  const joinery = (await startJoinery()).at(T);
  const tail = async (query) => {
    await settle(joinery.project);
    const { position, entries } = await joinery.json(`/v1/tail?${query}`);
    return { position, seen: entries.map(({ status, event }) => `${status} ${event.id}`).sort() };
  };
  await joinery.post(impression("a", T, by("ana")));
  const { position } = await tail("");
  await joinery.post([
    impression("a", T, by("ana")),
    impression("b", T, by("bo")),
    impression("c", T, { ...by("ana"), position: -1 }),
  ]);
  expect((await tail(`after=${position}`)).seen).toEqual(["accepted b", "duplicate a", "rejected c"]);
  expect((await tail("user_id=ana")).seen).toEqual(["accepted a", "duplicate a", "rejected c"]);
});
