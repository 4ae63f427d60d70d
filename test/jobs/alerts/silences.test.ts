import { expect, test } from "vitest";
import { notify } from "../../../jobs/alerts/notify.ts";
import { raise } from "../../support/alerts.ts";
import { DAY, HOUR, MINUTE, on, SECOND } from "../../support/events.ts";
import { SITE, startJoinery } from "../../support/harness.ts";
import { startReceiver } from "../../support/receiver.ts";

const T = on("10:00");

async function start(receivers = []) {
  const joinery = (await startJoinery({ alerts: { receivers } })).at(T);
  await raise(joinery, { id: "a1", slice: { app_version: "2" } });
  // Replaces the steady clock, so that a jump takes effect at once.
  const time = { wall: T, elapsed: 0 };
  Object.assign(joinery.project, { clock: () => time.wall, monotonic: () => time.elapsed });
  return Object.assign(joinery, {
    jump: (ms) => Object.assign(time, { wall: time.wall + ms }),
    wait: (ms) => Object.assign(time, { wall: time.wall + ms, elapsed: time.elapsed + ms }),
    silence: (alert, length) => joinery.call("/v1/alerts/silences", { alert, for: length }),
    listed: async () => (await joinery.json("/v1/alerts")).alerts[0],
    tell: () => notify(joinery.project, SITE),
  });
}

test("lifting an alert's silence names the wider silence that still holds", async () => {
  const joinery = await start();
  await joinery.silence("match_rate_fell", "1d");
  const wider = [{ rule: "match_rate_fell", slice: {} }];
  expect(await joinery.silence("a1", "0s")).toMatchObject({ state: "absent", wider });
  await joinery.silence("a1", "1h");
  expect(await joinery.silence("a1", "0s")).toMatchObject({ state: "lifted", wider });
  const [{ id }] = (await joinery.listed()).silenced_by;
  expect(await joinery.silence(id, "0s")).toMatchObject({ state: "lifted", wider: [] });
  expect(await joinery.listed()).toMatchObject({ silenced_until: null, silenced_by: [] });
});

test("alerts are listed by urgency: pages, warnings, resolved", async () => {
  const joinery = await start();
  const later = (n) => ({ id: `w${n}`, rule: "duplicates_rose", fired_at: T + n });
  await raise(joinery, ...Array.from({ length: 15 }, (_, n) => later(n + 1)));
  await raise(joinery, { id: "over", fired_at: T + 99, resolved_at: T + 100, resolution: "gone" });
  const ids = (await joinery.json("/v1/alerts")).alerts.map(({ id }) => id);
  expect([ids[0], ids[1], ids[16]]).toEqual(["a1", "w15", "over"]);
});

test.each([400 * DAY, -400 * DAY])("a silence lasts its length when the clock jumps by %i ms", async (jump) => {
  const joinery = await start();
  await joinery.silence("a1", "1h");
  joinery.jump(jump);
  joinery.wait(HOUR - 1);
  expect((await joinery.listed()).silenced_until).toBe(new Date(T + jump + HOUR).toISOString());
  joinery.wait(1);
  expect((await joinery.listed()).silenced_until).toBeNull();
});

test("a silence that was lifted stays so when the clock steps back", async () => {
  const joinery = await start();
  await joinery.silence("a1", "1h");
  await joinery.silence("a1", "0s");
  joinery.jump(-10 * MINUTE);
  expect((await joinery.listed()).silenced_until).toBeNull();
});

test("retries and Alertmanager's repeats keep their pace when the clock steps back", async () => {
  const mock = await startReceiver();
  const joinery = await start([{ name: "r", type: "alertmanager", url: mock.url }]);
  mock.status = 500;
  await joinery.tell();
  mock.status = 200;
  const counts = [];
  for (const wait of [9 * SECOND, SECOND, 59 * SECOND, SECOND]) {
    joinery.jump(-HOUR);
    joinery.wait(wait);
    await joinery.tell();
    counts.push(mock.requests.length);
  }
  expect(counts).toEqual([1, 2, 2, 3]);
});

test("a resolution time in the future is moved back to the present", async () => {
  const joinery = await start();
  await raise(joinery, { id: "a1", resolved_at: T + 400 * DAY, resolution: "gone" });
  expect(await joinery.alerts()).toMatchObject([{ resolved_at: new Date(T).toISOString() }]);
});
