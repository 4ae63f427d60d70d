// @module-tag slow

import { expect, test } from "vitest";
import { parse } from "yaml";
import { evaluateCounts, evaluateFields } from "../../../jobs/alerts/evaluate.ts";
import { simulateFeed } from "../../../lib/simulation/feed.ts";
import { CLICKED, DAY, feed, HOUR, MINUTE, on } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { player } from "../../support/traffic.ts";

const SEED = Number(process.env.PROPERTY_SEED ?? 1);
const RELEASE = on("04:00");
const isFiring = ({ status }) => status === "firing";

async function rollOut(release, visitsPerDay, settings = feed()) {
  const joinery = await startJoinery(settings);
  const releases = [
    { version: "5.1.0", from: 0, share: 1, losesIds: 0.02 },
    { version: "5.2.0", from: RELEASE, to: RELEASE + 20 * MINUTE, ...release },
  ];
  const traffic = player(
    joinery,
    simulateFeed({ seed: SEED, from: RELEASE - 20 * MINUTE, to: RELEASE + 55 * MINUTE, visitsPerDay, releases }),
  );
  expect(await traffic.until(RELEASE)).toEqual([]);
  return { joinery, traffic };
}

test.each([
  ["everyone, losing 40% of ids", { share: 1, losesIds: 0.4 }, 6000],
  ["39% of users, losing all ids", { share: 0.39, losesIds: 1 }, 6000],
  ["5% of users, losing 40% of ids", { share: 0.05, losesIds: 0.4 }, 100_000],
])("a release to %s alerts once within 15 minutes, by name, and resolves after the fix", async (_, release, visits) => {
  const { traffic } = await rollOut(release, visits);
  const { alerts } = await traffic.watch(RELEASE, RELEASE + 15 * MINUTE, isFiring, 3 * MINUTE);
  expect(alerts).toMatchObject([
    { rule: "match_rate_fell", slice: { app_version: "5.2.0" }, datasets: ["feed@1"], owners: ["ranking"] },
  ]);
  const { id } = alerts[0];
  expect(await traffic.until(RELEASE + 20 * MINUTE)).toMatchObject([{ id, status: "firing" }]);
  await traffic.until(RELEASE + 45 * MINUTE);
  expect(await traffic.until(RELEASE + 55 * MINUTE)).toMatchObject([{ id, status: "resolved" }]);
});

test("an alert's exclude entry keeps the broken release out of the next revision", async () => {
  const { joinery, traffic } = await rollOut({ share: 0.39, losesIds: 1 }, 6000);
  await traffic.until(RELEASE + 20 * MINUTE);
  const [alert] = await traffic.until(RELEASE + 55 * MINUTE);
  const broken = (examples) => examples.filter(({ app_version }) => app_version === "5.2.0").length;

  const first = await joinery.at(RELEASE + 3 * DAY).build();
  expect(first.alerts).toMatchObject([{ id: alert.id, excluded: false }]);
  const brokenRows = broken(await joinery.examples());
  expect(brokenRows).toBeGreaterThan(100);

  const second = await joinery.build({ settings: feed({ exclude: parse(alert.exclude) }) });
  expect(second).toMatchObject({ revision: 2, rows: first.rows - brokenRows, alerts: [{ excluded: true }] });
  expect(second.left_out.excluded).toBeGreaterThanOrEqual(brokenRows);
  expect(broken(await joinery.examples())).toBe(0);

  const otherAction = feed({
    name: "likes",
    labels: { liked: { ...CLICKED, action: "like" } },
    where: { "context.app_version": "5.1.0" },
  });
  expect((await joinery.build({ settings: otherAction })).alerts).toEqual([]);
});

test.each([1, 0.3])(
  "a duration that turns into seconds in a release to a share of %d names the field",
  async (share) => {
    const { traffic } = await rollOut({ share, sendsSeconds: true }, 30_000);
    const { alerts } = await traffic.watch(RELEASE, RELEASE + 20 * MINUTE, isFiring, 5 * MINUTE);
    expect(alerts).toMatchObject([
      { rule: "field_drifted", severity: "warning", slice: { field: "properties.duration_ms", app_version: "5.2.0" } },
    ]);
    expect(alerts[0].summary).toMatch(
      /median is about \d(\.\d)?, and was about \d000?|median is about \d(\.\d)?, and was about \d\d00/,
    );
  },
);

// The counts that alerts read do not change with age, so a past moment looks as it did then.
test("fourteen healthy days, with a rollout and a doubled click rate, raise no alert", {
  timeout: 1_800_000,
}, async () => {
  const labels = { clicked: CLICKED, bought: { action: "purchase", window: "3d" } };
  const joinery = await startJoinery(feed({ labels }));
  const [from, to] = [on("00:00"), on("00:00") + 14 * DAY];
  const releases = [0.05, 0.5, 0.95].map((share, day) => ({ version: "5.2.0", from: from + (6 + day) * DAY, share }));
  const uploads = simulateFeed({ seed: SEED, from, to, visitsPerDay: 1500, releases, clicksDoubleAt: from + 7 * DAY });
  expect(await player(joinery, uploads).until(to)).toEqual([]);

  const step = Number(process.env.HEALTHY_STEP_MINUTES ?? 293) * MINUTE;
  for (let moment = from + step; moment < to; moment += step) {
    await evaluateCounts(joinery.project, moment);
    if (moment % HOUR < step) await evaluateFields(joinery.project, moment - (moment % HOUR) - 1);
  }
  expect(await joinery.alerts()).toEqual([]);
});
