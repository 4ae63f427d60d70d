// @module-tag slow

import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { impression, on } from "../support/events.ts";

const KEY = "admin";
const batch = (name) => Array.from({ length: 50 }, (_, index) => impression(`${name}-${index}`, on("10:00")));

/** Posts from several connections and sends `signal` in the midst of it. Returns the acknowledged batches. */
async function postUntilStopped(server, signal, round) {
  const acknowledged = [];
  let stopped: Promise<number> | undefined;
  const send = async (sender) => {
    for (let number = 0; ; number++) {
      const events = batch(`${round}-${sender}-${number}`);
      const response = await server.post(KEY, events).catch(() => undefined);
      if (response?.status !== 200) return;
      acknowledged.push(events);
      if (acknowledged.length >= 100 + 70 * round) stopped ??= server.kill(signal);
    }
  };
  await Promise.all([1, 2, 3, 4].map(send));
  return { acknowledged, code: await stopped };
}

test("every event that got a 200 survives kill -9, and counts once when it is sent again", async () => {
  const joinery = commandIn(undefined, { JOINERY_ADMIN_KEY: KEY });
  const all = [];
  for (const round of [0, 1, 2])
    all.push(...(await postUntilStopped(await joinery.serve(), "SIGKILL", round)).acknowledged);

  const server = await joinery.serve();
  const before = (await joinery.json("health")).totals;
  const events = all.flat();
  for (let from = 0; from < events.length; from += 5000) {
    expect(await (await server.post(KEY, events.slice(from, from + 5000))).json()).toMatchObject({ accepted: 0 });
  }
  expect(before.duplicates).toBe(0);
  expect((await joinery.json("health")).totals).toMatchObject({
    impressions: before.impressions,
    duplicates: events.length,
  });
});

test("after SIGTERM exactly the acknowledged events are stored", async () => {
  const joinery = commandIn(undefined, { JOINERY_ADMIN_KEY: KEY });
  const { acknowledged, code } = await postUntilStopped(await joinery.serve(), "SIGTERM", 0);
  expect(code).toBe(0);
  expect((await joinery.json("health")).totals.impressions).toBe(acknowledged.flat().length);
});
