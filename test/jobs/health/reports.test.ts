import { expect, test } from "vitest";
import { CLICKED, click, DAY, feed, HOUR, impression, LATER, MINUTE, on, SECOND } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));

test("an outcome is not unmatched until its impression has had five minutes, unless it names none", async () => {
  const joinery = await startJoinery();
  await joinery
    .at(T)
    .post([impression("a", T), click("a", T), click("late", T), click("none", T, { impression_id: null })]);
  const totalsAt = async (moment) => (await joinery.at(moment).health()).totals;
  expect(await totalsAt(T + 5 * MINUTE)).toMatchObject({
    outcomes_unmatched: 1,
    outcomes_waiting: 1,
    outcome_match_rate: 1 / 2,
  });
  expect(await totalsAt(T + 6 * MINUTE)).toMatchObject({
    outcomes_unmatched: 2,
    outcomes_waiting: 0,
    outcome_match_rate: 1 / 3,
  });
  await joinery.at(T + HOUR).post(impression("late", T));
  expect(
    (await joinery.health({ hours: true, by: "action" })).slices.find(({ value }) => value === "click").hours,
  ).toMatchObject([{ hour: "2026-03-01T10:00:00Z", outcomes: 3, outcomes_unmatched: 1 }]);
  // The late match still counts as overdue, so that alerts compare the present with the past as it looked then.
  expect(await joinery.rows("SELECT sum(overdue) AS late FROM health_counts WHERE type = 'outcome'")).toEqual([
    { late: 2 },
  ]);
});

test("the field report summarises values and arrival times without storing any value", async () => {
  const joinery = await startJoinery({ default_consent: true });
  const shown = (name, at, app_version, properties) => impression(name, at, { context: { app_version }, properties });
  await joinery
    .at(T - DAY)
    .post(many(100, (n) => shown(`old${n}`, T - DAY, "1", { video: { ms: 4000 }, email: "ana@example.com" })));
  await joinery
    .at(T)
    .post(
      many(80, (n) =>
        shown(`a${n}`, T - 2 * SECOND, "1", { video: { ms: 4000 }, email: n < 60 ? "ana@example.com" : null }),
      ),
    );
  await joinery.post({
    sent_at: T + 3 * HOUR,
    events: many(20, (n) => shown(`b${n}`, T + HOUR, "2", { video: { ms: 4 } })),
  });

  const { fields } = await joinery.json("/v1/health/fields?by=app_version");
  const of = (name) => fields.filter(({ field }) => field === name);
  expect(of("properties.email")).toMatchObject([
    { slice: "1", missing: 0.25, drift: 0 },
    { slice: "2", missing: 1 },
  ]);
  expect(of("properties.video.ms")).toMatchObject([
    { p50: 4100, drift: 0 },
    { p50: 4, drift: 1 },
  ]);
  const { arrival_delay, clock_skew } = await joinery.json("/v1/health/fields");
  const filled = ([{ bins }]) => bins.filter(({ events }) => events > 0);
  expect(filled(arrival_delay)).toEqual([
    { below_ms: 10 * SECOND, events: 80 },
    { below_ms: 6 * HOUR, events: 20 },
  ]);
  expect(filled(clock_skew)).toEqual([
    { below_ms: MINUTE, events: 80 },
    { below_ms: 12 * HOUR, events: 20 },
  ]);
  expect(JSON.stringify(await joinery.rows("SELECT * FROM health_fields"))).not.toContain("example.com");
});

test("the delay curve is not biased by impressions that are too young for late outcomes", async () => {
  const joinery = await startJoinery(feed({ labels: { clicked: { ...CLICKED, window: "90m" } } }));
  const [old, young] = [T - 10 * DAY, T];
  // Of ten old impressions, two are clicked at once and two after two days. Young ones have only shown the first kind.
  await joinery.load([
    ...many(10, (n) => impression(`old${n}`, old)),
    click("old0", old + 5 * SECOND),
    click("old1", old + 5 * SECOND, { received_at: old + 2 * DAY }),
    ...many(2, (n) => click(`old${2 + n}`, old + 2 * DAY)),
    ...many(30, (n) => impression(`young${n}`, young)),
    ...many(6, (n) => click(`young${n}`, young + 5 * SECOND)),
    impression("unseen", young + HOUR, { visible_ms: 1 }),
    click("unseen", young + HOUR),
  ]);
  const { sampled, labels } = await joinery.at(LATER).json("/v1/datasets/feed@1/delays");
  expect([sampled, labels.clicked]).toMatchObject([40, { positives: 10, outcomes: 8, after_grace: 1 }]);
  const shares = Object.fromEntries(labels.clicked.curve.map(({ window, share }) => [window, share]));
  expect(shares).toMatchObject({ "1s": 0, "10s": 0.5, "90m": 0.5, "1d": 0.5, "2d": 1, "7d": 1 });
  expect(shares).not.toHaveProperty("14d");
});

test("label rates are weighted for sampled negatives", async () => {
  const joinery = await startJoinery(feed({ keep_negatives: 0.5 }));
  await joinery.load([
    ...many(2000, (n) => impression(`i${n}`, T, { position: n % 2 })),
    ...many(200, (n) => click(`i${2 * n}`, T)),
  ]);
  await joinery.at(LATER).build();
  const path = "/v1/datasets/feed@1/revisions/1";
  const { days, positions } = await joinery.json(`${path}/rates`);
  expect(days[0].rates.clicked).toBeCloseTo(0.1, 1.8);
  expect(positions.map(({ rates }) => rates.clicked)).toEqual([expect.closeTo(0.2, 1.5), 0]);
});

test("a ticket opens one download for a minute", async () => {
  const joinery = await startJoinery(feed());
  await joinery.load([impression("a", T)]);
  await joinery.at(LATER).build();
  const path = "/v1/datasets/feed@1/revisions/1";
  const { ticket } = await joinery.call(`${path}/tickets`);
  const statusOf = async (url) => (await joinery.app.inject(`${url}/examples?ticket=${ticket}`)).statusCode;
  expect([await statusOf(path), await statusOf(path.replace("/1", "/latest"))]).toEqual([200, 401]);
  joinery.at(LATER + 2 * MINUTE);
  expect(await statusOf(path)).toBe(401);
});
