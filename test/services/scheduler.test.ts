import { pino } from "pino";
import { Registry } from "prom-client";
import { expect, test } from "vitest";
import { scheduledJobs } from "../../services/server/jobs.ts";
import { createScheduler } from "../../services/server/scheduler.ts";
import { DAY, feed, HOUR, impression, on } from "../support/events.ts";
import { SITE, startJoinery } from "../support/harness.ts";

const T = on("10:00");
const log = pino({ level: "silent" });

test("a scheduled dataset gets a revision only when something affects it", async () => {
  const joinery = await startJoinery(feed({ schedule: "1h" }));
  const { project } = joinery;
  const tick = createScheduler(await scheduledJobs(project, () => SITE, log), project.clock, log, new Registry());
  const rowsAt = async (moment) => {
    joinery.at(moment);
    await tick();
    return (await joinery.get("/v1/datasets/feed@1/revisions")).json().revisions.map(({ rows }) => rows);
  };
  await joinery.at(T).post(impression("a", T));
  expect(await rowsAt(T)).toEqual([0]);
  expect(await rowsAt(T + 2 * HOUR)).toEqual([0]);
  expect(await rowsAt(T + 2 * DAY)).toEqual([1, 0]);
});
