import { expect, test } from "vitest";
import { createSteadyClock } from "../../../../lib/time/steady-clock.ts";
import { DAY, HOUR, MINUTE, on, SECOND } from "../../../support/events.ts";
import { propertyTest } from "../../../support/seeds.ts";

const T = on("10:00");

function machine() {
  const world = { elapsed: 0, error: 0, leaps: [] };
  const { now } = createSteadyClock({
    wall: () => T + world.elapsed + world.error,
    monotonic: () => world.elapsed,
    onLeap: (leap) => world.leaps.push(leap),
    goBack: () => 0,
  });
  /** Gives how far the clock then is from the true time. */
  function run(error, duration) {
    world.error = error;
    now();
    world.elapsed += duration;
    return now() - T - world.elapsed;
  }
  return { world, now, run };
}

propertyTest("any series of errors that each last under five minutes leaves the time true", ({ random }) => {
  const { run, world } = machine();
  for (let turn = 0; turn < 1000; turn++) {
    const error = random.pick([-1, 1]) * random.pick([10 * SECOND, 10 * MINUTE, HOUR, 400 * DAY]);
    expect([run(error, random.between(0, 5 * MINUTE - 1)), run(0, random.between(0, HOUR))]).toEqual([0, 0]);
  }
  expect(world.leaps).toEqual([]);
});

test("a step ahead that lasts is followed, and reported once", () => {
  const { run, world } = machine();
  expect([run(DAY, 4 * MINUTE), run(DAY, MINUTE), run(DAY, HOUR)]).toEqual([0, DAY, DAY]);
  expect(world.leaps).toEqual([{ from: T + 5 * MINUTE, to: T + 5 * MINUTE + DAY, isStep: true }]);
});

test("after a lasting step back, the clock runs slow until it agrees, and never runs backwards", () => {
  const { run, now } = machine();
  for (let minute = 0; minute < 110; minute++) {
    const before = now();
    run(-10 * MINUTE, MINUTE);
    expect(now() - before).toBeGreaterThanOrEqual(54 * SECOND);
  }
  expect(run(-10 * MINUTE, 0)).toBe(-10 * MINUTE);
});
