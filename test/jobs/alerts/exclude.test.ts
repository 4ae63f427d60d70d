import { expect, test } from "vitest";
import { parse } from "yaml";
import { click, feed, LATER, MINUTE } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { player, START, steadyTraffic } from "../../support/traffic.ts";

const at = (minute) => START + minute * MINUTE;
const withoutId = (event) => (event.type === "outcome" ? { ...event, impression_id: null } : event);

/** Fifty minutes of traffic, each event of which `alter` may change. Gives the alerts at the end. */
async function alertsAfter(alter) {
  const joinery = await startJoinery(feed());
  return { joinery, alerts: await player(joinery, steadyTraffic(50, alter)).until(at(49)) };
}

/** Builds with an alert's entry pasted under `exclude`. */
async function buildWithout(joinery, alert) {
  await joinery.at(LATER).build({ settings: feed({ exclude: parse(alert.exclude) }) });
  const manifest = await joinery.json("/v1/datasets/feed@1/revisions/1");
  return { examples: await joinery.examples(), alerts: manifest.alerts };
}

test("an alert's exclude entry can select the events that have no app version", { tags: ["slow"] }, async () => {
  const { joinery, alerts } = await alertsAfter((event, minute) => {
    if (event.context?.app_version !== "2") return event;
    const unversioned = { ...event, context: { platform: "ios" } };
    return minute >= 30 ? withoutId(unversioned) : unversioned;
  });
  const alert = alerts.find(({ rule }) => rule === "match_rate_fell");
  expect(parse(alert.exclude)[0].where).toEqual({ "context.app_version": { exists: false } });
  expect(alert.exclude_warning).toBeNull();
  const built = await buildWithout(joinery, alert);
  expect(built.examples).toHaveLength(49 * 30 + 10);
  expect(built.alerts.find(({ id }) => id === alert.id).excluded).toBe(true);
});

test("the exclude entry for outcomes without an app version also covers their versioned impressions", {
  tags: ["slow"],
}, async () => {
  const { joinery, alerts } = await alertsAfter((event, minute) => {
    if (event.type !== "outcome" || event.context.app_version !== "2") return event;
    const unversioned = { ...event, context: { platform: "ios" } };
    return minute >= 30 ? withoutId(unversioned) : unversioned;
  });
  const alert = alerts.find(({ rule }) => rule === "match_rate_fell");
  expect(alert).toMatchObject({ slice: { app_version: "" }, exclude_warning: expect.stringContaining("everything") });
  const { examples } = await buildWithout(joinery, alert);
  expect(examples.filter(({ shown_at }) => Date.parse(shown_at) >= at(30))).toEqual([]);
});

test("an exclude entry that covers all traffic carries a warning", { tags: ["slow"] }, async () => {
  const { alerts } = await alertsAfter((event, minute) => (minute >= 30 ? withoutId(event) : event));
  expect(alerts).toMatchObject([
    { exclude: expect.stringContaining("all traffic"), exclude_warning: expect.stringContaining("covers everything") },
  ]);
});

test("the exclude entry for the pool of rare versions keeps the busy versions", { tags: ["slow"] }, async () => {
  const { joinery, alerts } = await alertsAfter((event, minute) => {
    const from = (app_version) => ({ context: { app_version, platform: "ios" } });
    if (event.type !== "impression" || event.context.app_version !== "2") return event;
    const stray = withoutId(click(`lost ${event.id}`, event.time, from(`x${event.id}`)));
    return [{ ...event, ...from(`2.${minute % 47}`) }, ...(minute >= 30 ? [stray] : [])];
  });
  const alert = alerts.find(({ rule }) => rule === "match_rate_fell");
  expect(alert.slice).toEqual({ app_version: "(other)" });
  const built = await buildWithout(joinery, alert);
  expect(built.examples).toHaveLength(49 * 40 + 10);
  expect(built.alerts.find(({ id }) => id === alert.id).excluded).toBe(true);
});

test("impressions that never had a prediction are not blamed for having no model", async () => {
  const { alerts } = await alertsAfter((event) =>
    event.type === "prediction" && event.id.endsWith("-1") ? [] : event,
  );
  expect(alerts).toEqual([]);
});

test("lost predictions are blamed on the app version, not on the missing model", async () => {
  const { alerts } = await alertsAfter((event, minute) =>
    minute >= 20 && event.type === "prediction" && event.id.endsWith("-3") && minute % 3 ? [] : event,
  );
  expect(alerts.map(({ rule, slice }) => [rule, slice])).toEqual([["predictions_missing", { app_version: "2" }]]);
});
