import { expect, test } from "vitest";
import { HOUR, MINUTE, on, outcome } from "../../support/events.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";

const NOW = on("10:00");
const many = (length, make) => Array.from({ length }, (_, index) => make(index)).flat();

test("one extra alert counts the findings that have no alert of their own", { tags: ["slow"] }, async () => {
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

test("made-up actions from a client key do not hide that a server key's action has stopped", async () => {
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
