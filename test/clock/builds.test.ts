import { expect, test } from "vitest";
import { invocation } from "../../lib/invocation.ts";
import { CLICKED, click, column, DAY, feed, HOUR, impression, MINUTE, on, SECOND } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";

const T = on("10:00");
const JUMP = 400 * DAY;
const SETTINGS = feed();
const ASKS_TO_ACCEPT = [expect.stringContaining("joinery clock accept")];

const labels = async (joinery) => column(await joinery.examples(), "clicked");
const accept = (joinery) => joinery.call("/v1/clock/acceptances");
const clickedAt = (id, time) => [impression(id, time), click(id, time)];

async function restart(joinery, options) {
  await joinery.stop();
  return startJoinery(SETTINGS, { database: joinery.database, ...options });
}

/** At T, `old` is mature and the window of `open` has just begun. */
async function start() {
  const joinery = await startJoinery(SETTINGS, { now: T - 2 * DAY });
  await joinery.post(clickedAt("old", T - 2 * DAY));
  await joinery.at(T).post(impression("open", T));
  return joinery;
}

/** Joinery follows the jump at 10:05. */
function followJump(joinery, by = JUMP) {
  joinery.stepClock(by).pass(5 * MINUTE);
  joinery.project.clock();
  return joinery;
}

test("a jump ahead of the clock matures no label early", { tags: ["slow"] }, async () => {
  const joinery = followJump(await start());
  const now = T + 10 * MINUTE;
  // The wrong clock dates this click 400 days after its impression, so waiting for the window to pass is not enough.
  await joinery.at(now + JUMP).post({ sent_at: now, events: [click("open", now), ...clickedAt("during", now)] });
  expect(await joinery.pass(2 * DAY).build()).toMatchObject({
    as_of: "2026-03-01T10:05:00.000Z",
    warnings: ASKS_TO_ACCEPT,
  });
  expect(await labels(joinery)).toEqual({ old: 1 });
  expect((await joinery.json("/v1/trace?impression_id=open")).datasets).toMatchObject([
    { left_out: "immature", reason: expect.stringContaining("joinery clock accept") },
  ]);

  expect(await joinery.stepClock(-JUMP).build()).toMatchObject({ warnings: [] });
  expect(await labels(joinery)).toEqual({ old: 1, open: 1, during: 1 });
});

test("during a jump, builds go on as of the last trusted time", async () => {
  const joinery = followJump(await start());
  await joinery.load(clickedAt("imported", T - 30 * DAY));
  const { as_of, position, checksum } = await joinery.build();
  expect(await labels(joinery)).toEqual({ old: 1, imported: 1 });
  expect(await joinery.pass(2 * DAY).build({ onlyIfAffected: true })).toMatchObject({ revision: 1 });
  await expect(joinery.build({ asOf: T + 2 * DAY })).rejects.toThrow(`\`${invocation()} clock accept`);
  expect(await joinery.build({ asOf: Date.parse(as_of), position })).toMatchObject({ checksum, warnings: [] });
});

test("the warning about the clock does not allow a built definition to change", async () => {
  const joinery = followJump(await start());
  expect(await joinery.build()).toMatchObject({ warnings: ASKS_TO_ACCEPT });
  const settings = feed({ labels: { clicked: { ...CLICKED, window: "2h" } } });
  await expect(joinery.build({ settings })).rejects.toThrow("a version never changes");
});

test("accepting a clock that was put forward releases the builds that waited", { tags: ["slow"] }, async () => {
  const joinery = (await start()).stepClock(30 * DAY);
  expect(await joinery.alerts()).toMatchObject([{ rule: "clock_jumped", summary: expect.stringContaining("Builds") }]);
  expect(await joinery.pass(HOUR).build()).toMatchObject({ rows: 1 });
  expect(await accept(joinery)).toMatchObject({ builds_wait: null });
  expect(await joinery.build({ onlyIfAffected: true })).toMatchObject({ rows: 2, warnings: [] });
});

test("builds resume once a jump has lasted as long as its size", async () => {
  const joinery = followJump(await start(), 2 * DAY);
  expect(await joinery.pass(2 * DAY - SECOND).build()).toMatchObject({ rows: 1 });
  expect(await joinery.pass(SECOND).build()).toMatchObject({ rows: 2, warnings: [] });
});

test.each([
  ["between two commands on one boot", 0, "test"],
  ["just before a reboot", JUMP, "rebooted"],
])("a jump %s matures no label", async (_, stepBeforeStop, boot) => {
  const stopped = (await start()).stepClock(stepBeforeStop);
  const joinery = await restart(stopped, { now: T + HOUR, clockError: JUMP, boot });
  expect(await joinery.build()).toMatchObject({ rows: 1, warnings: ASKS_TO_ACCEPT });
});

test("a jump that another machine contradicts holds back builds and retention, also after a restart", async () => {
  let wrong = await start();
  const right = await startJoinery(SETTINGS, { database: wrong.database, now: T, boot: "other" });
  await followJump(wrong).project.steady.sync();
  await right.pass(5 * MINUTE).project.steady.sync();
  await right.stop();
  wrong = await restart(wrong, { now: T + HOUR, clockError: JUMP });
  expect(await wrong.build()).toMatchObject({ rows: 1 });
  expect(await wrong.call("/v1/retention/runs")).toMatchObject({ error: "conflict" });
  expect(await wrong.stepClock(-JUMP).json("/v1/clock")).toMatchObject({ builds_wait: null, retention_waits: null });
});

test.each([
  ["a month's sleep", 30, "test"],
  ["a weekend off", 2.5, "rebooted"],
  ["a month off", 30, "rebooted"],
])("after %s, a log of that time builds with no further step", async (_, days, boot) => {
  const stopped = await startJoinery(SETTINGS, { now: T });
  const joinery = await restart(stopped, { now: T + days * DAY, boot });
  await joinery.load(clickedAt("imported", T + DAY));
  expect(await joinery.build()).toMatchObject({ rows: 1, warnings: [] });
});

test("after a long stop, a build warns of labels that only the unconfirmed clock has matured", async () => {
  const joinery = await restart(await start(), { now: T + HOUR, clockError: JUMP, boot: "rebooted" });
  expect(await joinery.build()).toMatchObject({ rows: 2, warnings: [expect.stringContaining("1 impression")] });
  // Joinery's time goes back only after five minutes, and builds do not wait for that.
  expect(await joinery.stepClock(-JUMP).build()).toMatchObject({ rows: 1 });
});
