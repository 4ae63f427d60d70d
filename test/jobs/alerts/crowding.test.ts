import { expect, test } from "vitest";
import { COUNT_RULES, watchCounts } from "../../../jobs/alerts/count-rules.ts";
import { tuningOf } from "../../../lib/alerts/settings.ts";
import { HOUR, MINUTE, on, outcome } from "../../support/events.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";

const NOW = on("10:00");
const many = (length, make) => Array.from({ length }, (_, index) => make(index)).flat();

/** A version's outcomes in each of the last three minutes, of which `bad` name no impression. */
const cellsOf = (app_version, events, bad) =>
  many(3, (index) => {
    const period = NOW - (index + 1) * MINUTE;
    const slice = { type: "outcome", app_version, platform: "ios", action: "click", schema_version: "1" };
    return { slice, period, first: period, last: period + MINUTE, events, without_id: bad };
  });

function watchMatchRate(cells, earlier = []) {
  const alerts = earlier.map((finding) => ({ ...finding, resolved_at: null }));
  const watch = { rule: "match_rate_fell", tuning: tuningOf({}, "match_rate_fell"), now: NOW, alerts };
  const { found, withheld } = watchCounts(COUNT_RULES.match_rate_fell, cells, watch);
  return { found, versions: found.map(({ slice }) => slice.app_version), withheld };
}

test("the fault with the most events fires, although invented ones are stronger evidence or fired first", () => {
  const invented = [
    ...cellsOf("5.0", 1e6, 0),
    ...many(30, (index) => cellsOf(`fake-${index}`, 500 + index, 500 + index)),
  ];
  const all = [...invented, ...cellsOf("5.1", 2000, 400)];
  const together = watchMatchRate(all);
  expect(together.versions).toEqual(["5.1", ...many(19, (index) => `fake-${29 - index}`)]);
  expect(together.withheld).toHaveLength(11);

  const afterwards = watchMatchRate(all, watchMatchRate(invented).found);
  expect(afterwards.versions).toEqual(["5.1"]);
  expect(afterwards.withheld).toHaveLength(10);
});

test("one more alert counts the findings that are withheld, until they have their own", async () => {
  const joinery = await startJoinery({ alerts: { rules: { source_silent: { min_sample: 10 } } } }, { now: NOW });
  const invented = many(23, (index) => `fake-${index}`);
  /** Each of the actions comes every five minutes, and purchases twice. */
  async function send(span, actions) {
    for (let passed = 0; passed < span; passed += 5 * MINUTE) {
      const now = joinery.pass(5 * MINUTE).project.clock();
      const events = ["click", ...actions].map((action, index) => outcome(`${now}-${index}`, now, { action }));
      await joinery.post(events, { key: KEYS.client });
    }
    const alerts = (await joinery.alerts()).filter(
      ({ rule, status }) => rule === "source_silent" && status === "firing",
    );
    return {
      actions: alerts.flatMap(({ slice }) => slice.action ?? []),
      count: alerts.find(({ slice }) => slice.findings),
    };
  }
  await send(1.5 * HOUR, [...invented, "purchase", "purchase"]);

  const crowded = await send(HOUR / 2, ["purchase", "purchase"]);
  expect(crowded.actions).toHaveLength(20);
  expect(crowded.count).toMatchObject({ summary: expect.stringContaining("3 more findings"), exclude: null });

  const real = await send(HOUR / 2, []);
  expect(real.actions).toContain("purchase");
  expect(real.count.id).toBe(crowded.count.id);

  const eased = await send(5 * MINUTE, crowded.actions.slice(0, 2));
  expect(eased.count.summary).toContain("2 more findings");
  const roomy = await send(5 * MINUTE, crowded.actions);
  expect([roomy.actions.length, roomy.count]).toEqual([3 + 1, undefined]);
});

test("busier values from a client key do not hide the silence of an action that the team's own key sends", async () => {
  const joinery = await startJoinery({ alerts: { rules: { source_silent: { min_sample: 3 } } } }, { now: NOW });
  for (let step = 0; step < 4; step++) {
    const now = joinery.pass(HOUR / 2).project.clock();
    const actions = step < 3 ? ["click", "purchase"] : ["click"];
    if (step === 3) joinery.pass(2 * HOUR);
    const time = joinery.project.clock();
    await joinery.post(actions.map((action) => outcome(`${now}-${action}`, time, { action })));
  }
  const now = joinery.project.clock();
  for (let copy = 0; copy < 4; copy++) {
    const invented = many(500, (index) => outcome(`${copy}-${index}`, now, { action: `fake-${index}` }));
    await joinery.post(invented, { key: KEYS.client });
  }
  const silent = (await joinery.pass(5 * MINUTE).alerts()).filter(({ rule }) => rule === "source_silent");
  expect(silent.map(({ slice }) => slice)).toEqual([{ action: "purchase" }]);
});
