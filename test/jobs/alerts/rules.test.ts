// @module-tag slow

import { expect, test } from "vitest";
import { click, DAY, feed, HOUR, impression, MINUTE } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { player, START, steadyTraffic } from "../../support/traffic.ts";

const at = (minute) => START + minute * MINUTE;
const onVersion2 = (type, change) => (event) =>
  event.type === type && event.context.app_version === "2" ? change(event) : event;

/** The fault lasts from minute 120 to minute 180. */
async function withFault(fault, settings = feed(), minutes = 300) {
  const joinery = await startJoinery(settings);
  const traffic = player(
    joinery,
    steadyTraffic(minutes, (event, minute) => (minute >= 120 && minute < 180 ? fault(event) : event)),
  );
  return { joinery, traffic };
}

test.each([
  [
    "match_rate_fell",
    { app_version: "2" },
    onVersion2("outcome", (event) => ({ ...event, impression_id: `no ${event.id}` })),
  ],
  ["predictions_missing", {}, (event) => (event.type === "prediction" ? [] : event)],
  ["duplicates_rose", { app_version: "2" }, onVersion2("impression", (event) => [event, event])],
  [
    "conflicts_rose",
    { type: "outcome" },
    (event) => (event.type === "outcome" && event.id.endsWith("0") ? [event, { ...event, value: 1 }] : event),
  ],
  [
    "rejections_rose",
    { app_version: "2", type: "outcome" },
    onVersion2("outcome", (event) => [event, { ...event, id: "" }]),
  ],
  ["outcomes_fell", { action: "click", app_version: "2" }, onVersion2("outcome", () => [])],
  ["source_silent", { type: "outcome" }, (event) => (event.type === "outcome" ? [] : event)],
  [
    "field_vanished",
    { type: "impression", kind: "", field: "properties.slot", app_version: "2" },
    onVersion2("impression", ({ properties, ...event }) => event),
  ],
  [
    "field_drifted",
    { type: "impression", kind: "", field: "properties.slot", app_version: "2" },
    onVersion2("impression", (event) => ({ ...event, properties: { slot: 7000 } })),
  ],
])("%s blames %j, and resolves", async (rule, slice, fault) => {
  const { traffic } = await withFault(fault);
  const ofRule = (alerts) => alerts.filter((alert) => alert.rule === rule);
  expect(await traffic.until(at(119))).toEqual([]);
  const [alert, ...others] = ofRule(await traffic.until(at(179)));
  expect([alert?.slice, alert?.status, others]).toEqual([slice, "firing", []]);
  expect(Math.abs(Date.parse(alert.from) - at(120))).toBeLessThan(10 * MINUTE);
  expect(ofRule(await traffic.until(at(299)))).toMatchObject([
    { id: alert.id, status: "resolved", resolution: "It is back to normal." },
  ]);
});

test("an alert keeps firing when its fault has lasted long enough to fill the history", async () => {
  const joinery = await startJoinery(feed());
  const lose = (event, minute) =>
    minute >= 30 && event.type === "outcome" ? { ...event, impression_id: null } : event;
  const traffic = player(joinery, steadyTraffic(400, lose));
  const [{ id, exclude }] = await traffic.until(at(45));
  expect(await traffic.until(at(399))).toMatchObject([{ id, status: "firing" }]);
  expect(exclude).toContain(`from: "${new Date(at(30) - HOUR).toISOString()}"`);
});

test("a pause in all traffic raises one alert, until it has recurred often enough to be normal", async () => {
  const joinery = await startJoinery(feed());
  const traffic = player(
    joinery,
    steadyTraffic(500, (event, minute) => (minute % 100 < 70 ? event : [])),
  );
  expect(await traffic.until(at(95))).toMatchObject([{ rule: "source_silent", slice: {} }]);
  for (const minute of [101, 195, 201]) await traffic.until(at(minute));
  expect((await traffic.until(at(295))).map(({ status }) => status)).toEqual(["resolved", "resolved"]);
});

test("one phone's burst, a small sample and a new action without ids raise nothing", async () => {
  const { joinery, traffic } = await withFault((event) =>
    event.type === "outcome" ? [event, { ...event, id: `s${event.id}`, action: "share", impression_id: null }] : event,
  );
  await traffic.until(at(150));
  const context = { app_version: "2", platform: "ios" };
  await joinery.post({ context, events: Array.from({ length: 90 }, (_, index) => click(`lost-${index}`, at(150))) });
  for (const minute of [151, 152, 153]) {
    await joinery.at(at(minute)).post({
      context: { ...context, app_version: "0.9" },
      events: [1, 2, 3, 4].map((n) => click(`old-${minute}-${n}`, at(minute))),
    });
  }
  expect(await traffic.until(at(170))).toEqual([]);
});

test("a field that follows the time of day has not drifted", async () => {
  const joinery = await startJoinery();
  const uploads = Array.from({ length: 72 }, (_, hour) => {
    const arrivesAt = START + hour * HOUR;
    const fields = { consent: true, inputs: { period: hour % 24 < 20 ? "day" : "night", hour: hour % 24 } };
    return {
      arrivesAt,
      skew: 0,
      sender: "server",
      events: Array.from({ length: 400 }, (_, n) => impression(`${hour}-${n}`, arrivesAt, fields)),
    };
  });
  const traffic = player(joinery, uploads);
  for (const moment of [22 * HOUR, DAY, DAY + 22 * HOUR, 2 * DAY + 23 * HOUR]) {
    expect((await traffic.until(START + moment)).filter(({ rule }) => rule === "field_drifted")).toEqual([]);
  }
});

test("rules can be tuned, told to ignore a slice, and switched off", async () => {
  const lose = onVersion2("outcome", (event) => (event.id.endsWith("0") ? { ...event, impression_id: null } : event));
  for (const [tuning, expected] of [
    [{ severity: "warning", owner: "apps" }, [{ severity: "warning", owners: ["apps", "ranking"] }]],
    [{ change: 0.5 }, []],
    [{ min_sample: 1000 }, []],
    [{ ignore: [{ app_version: "2" }] }, []],
    [{ enabled: false }, []],
  ]) {
    const { traffic } = await withFault(lose, feed({}, { alerts: { rules: { match_rate_fell: tuning } } }), 150);
    expect(await traffic.until(at(149))).toMatchObject(expected);
  }
});
