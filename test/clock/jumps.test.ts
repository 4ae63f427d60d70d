// @module-tag slow

import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { raise } from "../support/alerts.ts";
import {
  by,
  CLICKED,
  click,
  column,
  DAY,
  feed,
  HOUR,
  impression,
  MINUTE,
  on,
  price,
  SECOND,
} from "../support/events.ts";
import { aggregate, valuesOf } from "../support/features.ts";
import { startJoinery } from "../support/harness.ts";
import { attribute, catalog, served } from "../support/loads.ts";
import { failAt, requestErasure } from "../support/person.ts";

const T = on("10:00");
const JUMP = 400 * DAY;
const SETTINGS = feed(
  { labels: { clicked: CLICKED } },
  { features: [aggregate("clicks", { window: { sliding: "7d" } })] },
);

const expire = (joinery) => joinery.call("/v1/retention/runs");
const ids = async (joinery) => (await joinery.query("SELECT id FROM current_events ORDER BY id")).map(({ id }) => id);
const visit = (id, time) => [impression(id, time, by("ann")), click(id, time, by("ann"))];
const clicksServed = async (joinery) =>
  (await valuesOf(await joinery.pass(SECOND).catchUp(), ["clicks"], { user_id: "ann" })).clicks;

async function restart(joinery, options, settings = SETTINGS) {
  await joinery.stop();
  return startJoinery(settings, { database: joinery.database, ...options });
}

/** A store that holds one visit, `before`. */
async function start() {
  const joinery = await startJoinery(SETTINGS, { now: T });
  await joinery.at(T).post(visit("before", T));
  await ids(joinery);
  return joinery;
}

/** Each of the visits, which happened in the hours after T, is in the views, health, a trace, the features and a build. */
async function expectVisible(joinery, visits) {
  expect(await clicksServed(joinery)).toBe(visits.length);
  const rows = await joinery.query(
    "SELECT id, toUnixTimestamp64Milli(event_time) AS time, toUnixTimestamp64Milli(received_at) AS received FROM impressions",
  );
  expect(rows.map(({ id }) => id).sort()).toEqual(visits.toSorted());
  expect(rows.filter(({ time, received }) => time < T || time > received || received > T + 6 * HOUR)).toEqual([]);
  const { totals } = await joinery.json("/v1/health?from=2026-03-01&to=2026-03-02");
  expect(totals).toMatchObject({
    impressions: visits.length,
    outcomes: visits.length,
    duplicates: 0,
    outcomes_unmatched: 0,
  });
  expect((await joinery.json(`/v1/trace?impression_id=${visits.at(-1)}`)).outcomes).toHaveLength(1);
  await joinery.at(T + 2 * DAY).build();
  expect(column(await joinery.examples(), "clicked")).toEqual(Object.fromEntries(visits.map((id) => [id, 1])));
}

test("a clock that is 400 days ahead for 15 seconds changes nothing", async () => {
  const joinery = await start();
  await joinery.stepClock(JUMP).post({ sent_at: T, events: visit("during", T) });
  await expire(joinery);
  expect(await joinery.build()).toMatchObject({ rows: 0, left_out: { immature: 2 } });
  await joinery.catchUp();
  await joinery.pass(15 * SECOND).stepClock(-JUMP);
  await joinery.post(visit("after", T + 15 * SECOND));
  await expectVisible(joinery, ["after", "before", "during"]);
});

test("times stamped while the clock was ahead for hours are corrected when it returns", async () => {
  const joinery = await start();
  joinery.stepClock(JUMP).pass(2 * HOUR);
  const now = T + 2 * HOUR;
  await joinery.post(visit("from a server", now));
  await joinery.post({ sent_at: now, events: visit("from-a-phone", now) });
  expect(await expire(joinery)).toMatchObject({ error: "conflict", message: expect.stringContaining("clock accept") });
  await joinery.post(impression("slow", now, by("ann")));
  await joinery.build();
  await joinery.catchUp();
  await joinery.health();
  await joinery.post({ sent_at: now, events: [click("slow", now, by("ann"))] });

  joinery.pass(MINUTE).stepClock(-JUMP);
  expect(await joinery.build()).toMatchObject({ rows: 0, left_out: { immature: 4 } });
  await joinery.post(visit("after", now + MINUTE));
  await expectVisible(joinery, ["after", "before", "slow", "from a server", "from-a-phone"]);
  expect(await expire(joinery)).toMatchObject({ waits: null });
});

test.each([
  ["the same boot", "test"],
  ["another boot", "rebooted"],
])("times stamped by a process that started under a fast clock are corrected by the next, on %s", async (_, boot) => {
  let joinery = await restart(await start(), { now: T + HOUR, clockError: JUMP, boot });
  await joinery.post({ sent_at: T + HOUR, events: visit("during", T + HOUR) });
  expect(await expire(joinery)).toMatchObject({ error: "conflict" });
  joinery = await restart(joinery, { now: T + 2 * HOUR, boot: boot === "test" ? boot : "rebooted again" });
  await expectVisible(joinery, ["before", "during"]);
});

test("events keep their order when a clock was an hour ahead for more than an hour", async () => {
  const joinery = await startJoinery(feed(), { now: T });
  joinery.stepClock(HOUR);
  for (const [value, minutes] of [
    [1, 110],
    [2, 130],
  ]) {
    const time = T + minutes * MINUTE;
    await joinery.at(time + HOUR).post({ sent_at: time, events: [price(`p${value}`, time, value)] });
    await ids(joinery);
  }
  await joinery.at(T + 4 * HOUR).stepClock(-HOUR);
  const times = await joinery.query("SELECT toUnixTimestamp64Milli(event_time) AS time FROM attributes ORDER BY id");
  expect(times).toEqual([{ time: T + 110 * MINUTE }, { time: T + 130 * MINUTE }]);
});

test("when a clock returns from far ahead to a little behind, Joinery's time goes back only to the true time", async () => {
  const joinery = await start();
  joinery
    .stepClock(JUMP)
    .pass(6 * MINUTE)
    .project.clock();
  joinery.stepClock(-JUMP - 10 * MINUTE);
  expect(await joinery.json("/v1/clock")).toMatchObject({ time: "2026-03-01T10:06:00.000Z" });
});

test("an event that is still in the inbox when the clock returns keeps its true arrival", async () => {
  const joinery = await start();
  await joinery.stepClock(JUMP).pass(HOUR).post(impression("waiting", T));
  joinery.pass(MINUTE).stepClock(-JUMP).pass(DAY);
  const { impression: traced } = await joinery.json("/v1/trace?impression_id=waiting");
  expect(traced).toMatchObject({ received_at: "2026-03-01T11:00:00.000Z" });
});

test("a snapshot that was loaded while the clock was ahead is served afterwards, and so is the next", async () => {
  const source = catalog("sku,price,shelf\nbook,10,a");
  const joinery = await startJoinery({ sources: [source], features: [attribute("price")] }, { now: T });
  const priceServed = async () => (await served(joinery, ["price"], ["book"]))[0].price;
  await joinery.stepClock(JUMP).pass(HOUR).call("/v1/snapshots/catalog/loads");
  joinery.pass(MINUTE).stepClock(-JUMP);
  expect(await priceServed()).toMatchObject({ value: 10 });
  writeFileSync(source.from, "sku,price,shelf\nbook,20,a");
  await joinery.pass(MINUTE).call("/v1/snapshots/catalog/loads");
  expect(await priceServed()).toMatchObject({ value: 20 });
});

test.each([10 * MINUTE, JUMP])("a step back of %i ms hides no event, in this process or the next", async (step) => {
  let joinery = await start();
  await joinery.catchUp();
  await joinery
    .pass(SECOND)
    .stepClock(-step)
    .post(visit("during", T + SECOND));
  expect(await clicksServed(joinery)).toBe(2);
  joinery = await restart(joinery, { now: T + MINUTE, clockError: -step, boot: "rebooted" });
  expect(await clicksServed(joinery)).toBe(2);
  joinery.stepClock(step).pass(10 * MINUTE);
  await expectVisible(joinery, ["before", "during"]);
});

test("after a step back, reads are stale once the online store has not been updated for their target", async () => {
  const joinery = await start();
  await joinery.pass(SECOND).catchUp();
  joinery.stepClock(-10 * MINUTE).pass(6 * MINUTE);
  expect((await joinery.read(["clicks"], [{ user_id: "ann" }])).rows[0].clicks.status).toBe("stale");
});

test("an event that a collector with a wrong clock stamped in the future counts as received when it is settled", async () => {
  const joinery = await start();
  const row = { source: "live-other", offset: 1, type: "impression", id: "ahead", device_time: T };
  await joinery.project.store.use("test", (db) =>
    db.insert("inbox", JSON.stringify({ ...row, event_time: T + JUMP, received_at: T + JUMP })),
  );
  expect((await joinery.json("/v1/trace?impression_id=ahead")).impression).toMatchObject({
    event_time: "2026-03-01T10:00:00.000Z",
    received_at: "2026-03-01T10:00:00.000Z",
  });
});

test("new events are kept after retention has run under a wrong clock that was accepted", async () => {
  const joinery = await start();
  await joinery.stepClock(JUMP).call("/v1/clock/acceptances");
  await expire(joinery);
  expect(await ids(joinery)).toEqual([]);
  await joinery.stepClock(-JUMP).call("/v1/clock/acceptances");
  await joinery.post(impression("after", T));
  await expire(joinery);
  expect(await ids(joinery)).toEqual(["after"]);
});

test("a store that began under a clock that was ahead is corrected once the right one is accepted", async () => {
  const joinery = await startJoinery(SETTINGS, { now: T, clockError: JUMP });
  await joinery.post({ sent_at: T, events: visit("first", T) });
  await ids(joinery);
  await joinery.pass(MINUTE).stepClock(-JUMP).call("/v1/clock/acceptances");
  await expectVisible(joinery, ["first"]);
});

test("after a stop longer than a weekend, retention waits as long again or until the clock is accepted", async () => {
  const settings = { retention: { events: "1d" } };
  let joinery = await startJoinery(settings, { now: T });
  await expire(joinery);
  const stopAfterPosting = async (id, from, days) => {
    await joinery.at(from).post(impression(id, from));
    await ids(joinery);
    joinery = await restart(joinery, { now: from + days * DAY, boot: id }, settings);
    await expire(joinery);
  };
  await stopAfterPosting("weekend", T, 2.5);
  expect(await ids(joinery)).toEqual([]);

  await stopAfterPosting("month", T + 3 * DAY, 30);
  expect((await joinery.json("/v1/retention")).waits).toContain("until 2026-05-03T10:00");
  await expire(joinery.at(T + 62 * DAY));
  expect(await ids(joinery)).toEqual(["month"]);
  await expire(joinery.at(T + 64 * DAY));
  expect(await ids(joinery)).toEqual([]);

  await stopAfterPosting("year", T + 65 * DAY, 365);
  expect(await ids(joinery)).toEqual(["year"]);
  await joinery.call("/v1/clock/acceptances");
  await expire(joinery);
  expect(await ids(joinery)).toEqual([]);
});

test("between commands on one boot, retention counts only time that has really passed", async () => {
  const settings = { retention: { events: "1d" } };
  let joinery = await startJoinery(settings, { now: T });
  await joinery.post(impression("a", T));
  await expire(joinery);
  joinery = await restart(joinery, { now: T + MINUTE, clockError: 2 * DAY }, settings);
  await expire(joinery);
  expect(await ids(joinery)).toEqual(["a"]);
  joinery = await restart(joinery, { now: T + 2 * MINUTE }, settings);
  joinery = await restart(joinery, { now: T + 30 * DAY }, settings);
  await expire(joinery);
  expect(await ids(joinery)).toEqual([]);
});

test("a jump raises an alert that lasts an hour, or as long as retention waits", async () => {
  const joinery = await startJoinery({}, { now: T });
  const statuses = async () => (await joinery.alerts()).map(({ rule, status }) => `${rule} ${status}`).sort();
  expect(await statuses()).toEqual([]);
  joinery
    .stepClock(JUMP)
    .pass(15 * SECOND)
    .stepClock(-JUMP);
  expect(await statuses()).toEqual(["clock_jumped firing"]);
  joinery.pass(61 * MINUTE);
  expect(await statuses()).toEqual(["clock_jumped resolved"]);

  joinery.stepClock(2 * DAY).pass(6 * HOUR);
  expect(await statuses()).toEqual(["clock_jumped firing", "clock_jumped resolved"]);
  await joinery.call("/v1/clock/acceptances");
  expect(await statuses()).toEqual(["clock_jumped resolved", "clock_jumped resolved"]);
});

test("when two processes follow the same jump, stamped times are corrected only once", async () => {
  const first = await startJoinery({}, { now: T });
  const second = await startJoinery({}, { now: T, database: first.database });
  for (const joinery of [first, second]) joinery.stepClock(HOUR).pass(3 * HOUR);
  await first.post({ sent_at: T + 3 * HOUR, events: [impression("a", T + 3 * HOUR)] });
  for (const joinery of [first, second]) await joinery.json("/v1/clock").then(() => ids(joinery));
  for (const joinery of [first, second]) joinery.stepClock(-HOUR);
  for (const joinery of [first, second]) {
    const times = await joinery.query("SELECT toUnixTimestamp64Milli(received_at) AS time FROM impressions");
    expect(times).toEqual([{ time: T + 3 * HOUR }]);
    expect(await joinery.json("/v1/clock")).toMatchObject({ retention_waits: null });
  }
  await second.stop();
});

test("the clock can be read and accepted while an erasure is stuck", async () => {
  const joinery = await start();
  await requestErasure(joinery, "ann");
  failAt(joinery, "INSERT INTO tombstones");
  expect((await joinery.get("/v1/trace?impression_id=before")).statusCode).toBe(503);
  joinery.stepClock(JUMP);
  expect(await joinery.json("/v1/clock")).toMatchObject({ retention_waits: expect.any(String) });
  expect(await joinery.call("/v1/clock/acceptances")).toMatchObject({ retention_waits: null });
});

test("silences and alerts keep true times through a jump that is followed and undone", async () => {
  const joinery = await startJoinery({}, { now: T });
  await raise(joinery, { id: "silenced" });
  await joinery.call("/v1/alerts/silences", { alert: "silenced", for: "1h" });
  joinery.stepClock(JUMP).pass(10 * MINUTE);
  expect((await joinery.json("/v1/alerts")).alerts).toMatchObject([{ silenced_until: expect.any(String) }]);
  await joinery.alerts();
  const alerts = await joinery.stepClock(-JUMP).alerts();
  expect(Math.max(...alerts.map(({ fired_at }) => Date.parse(fired_at)))).toBe(T + 10 * MINUTE);
});
