import { pino } from "pino";
import { Registry } from "prom-client";
import { expect, test } from "vitest";
import { createScheduler } from "../../../services/server/scheduler.ts";
import { DAY, HOUR, MINUTE, on, SECOND } from "../../support/events.ts";

const T = on("10:00");
const log = pino({ level: "silent" });

test("a failed job is retried with back-off, and never runs beside itself", async () => {
  let now = T;
  const runs = [];
  const run = async () => {
    runs.push((now - T) / SECOND);
    if (runs.length <= 3) throw new Error("down");
  };
  const registry = new Registry();
  const tick = createScheduler([{ name: "job", schedule: "* * * * *", run }], () => now, log, registry);
  for (; now <= T + 120 * SECOND; now += SECOND) await Promise.all([tick(), tick()]);
  expect(runs).toEqual([0, 1, 3, 7, 60, 120]);
  expect(await registry.metrics()).toContain('joinery_job_failures_total{job_name="job"} 3');
});

/** Gives the minutes, of time that has really passed, at which an hourly and a daily job ran. */
async function runsAround(step) {
  let [elapsed, error] = [0, 0];
  const runs = { "1h": [], "0 12 * * *": [] };
  const jobs = Object.entries(runs).map(([schedule, minutes]) => ({
    name: schedule,
    schedule,
    lastRunAt: T,
    run: async () => minutes.push(elapsed / MINUTE),
  }));
  const tick = createScheduler(
    jobs,
    () => T + elapsed + error,
    log,
    new Registry(),
    () => elapsed,
  );
  for (; elapsed <= 70 * MINUTE; elapsed += MINUTE) {
    if (elapsed === 10 * MINUTE) error = step;
    await tick();
  }
  return runs;
}

test("when the time moves ahead, an interval keeps its length and a cron line that was passed runs at once", async () => {
  expect(await runsAround(5 * HOUR)).toEqual({ "1h": [60], "0 12 * * *": [10] });
});

test("when the time goes back, every job runs at once and then keeps its schedule", async () => {
  expect(await runsAround(-400 * DAY)).toEqual({ "1h": [10, 60], "0 12 * * *": [10] });
});

test("a job whose last run is recorded in the future is due at once", async () => {
  let runs = 0;
  const job = { name: "job", schedule: "1h", lastRunAt: T + 400 * DAY, run: async () => runs++ };
  await createScheduler([job], () => T, log, new Registry())();
  expect(runs).toBe(1);
});
