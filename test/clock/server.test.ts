// @module-tag slow

import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { DAY, impression, MINUTE } from "../support/events.ts";
import { steppableClock } from "../support/wall-clock.ts";

const KEY = "admin";
const SOON = { timeout: 40_000, interval: 250 };

test("a real server keeps true times through clock steps and a restart under a wrong clock", async () => {
  const clock = steppableClock();
  const joinery = commandIn(undefined, { JOINERY_ADMIN_KEY: KEY, ...clock.env });
  let server = await joinery.serve();
  const call = async (path, method = "GET") =>
    (await fetch(server.url + path, { method, headers: { authorization: `Bearer ${KEY}` } })).json();
  // Reading the tail does not settle events, so an event there proves that the scheduled jobs still run.
  const sendAndSettle = async (id) => {
    expect((await server.post(KEY, { sent_at: Date.now(), events: [impression(id, Date.now())] })).status).toBe(200);
    await expect.poll(async () => (await call("/v1/tail")).entries.map(({ event }) => event.id), SOON).toContain(id);
  };

  await sendAndSettle("before");
  clock.setError(-10 * MINUTE);
  await sendAndSettle("behind");
  await expect.poll(async () => (await call("/v1/alerts")).alerts, SOON).toMatchObject([{ rule: "clock_jumped" }]);

  await server.kill("SIGKILL");
  clock.setError(400 * DAY);
  server = await joinery.serve();
  await sendAndSettle("ahead");
  expect(await joinery.run("retention apply")).toMatchObject({ code: 1, err: expect.stringContaining("clock accept") });

  clock.setError(0);
  await sendAndSettle("after");
  for (const id of ["before", "behind", "ahead", "after"]) {
    const { event_time, received_at } = (await call(`/v1/trace?impression_id=${id}`)).impression;
    for (const time of [event_time, received_at])
      expect(Math.abs(Date.now() - Date.parse(time))).toBeLessThan(5 * MINUTE);
  }
  expect(await joinery.json("clock")).toMatchObject({ retention_waits: null, jumped: expect.stringContaining("back") });
});
