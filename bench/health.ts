import { join } from "node:path";
import { checkHealth } from "../jobs/monitor/health.ts";
import { parseConfig } from "../lib/config/config.ts";
import { openProject } from "../lib/project/project.ts";
import { simulateFeed } from "../lib/simulation/feed.ts";
import { DAY, MINUTE } from "../lib/time/duration.ts";
import { playBack } from "../services/collector/playback.ts";
import { dailyShape, START, storeHistory } from "./history.ts";
import { median } from "./processes.ts";

const EVENTS_PER_VISIT = 10;

/** Milliseconds for a run of the health job, for each number of new events. */
async function timeRuns(
  dataDir: string,
  daily: number,
  days: number,
  sizes: number[],
  runs: number,
): Promise<number[]> {
  let now = START + days * DAY + 2 * 60 * MINUTE;
  const project = await openProject({
    config: parseConfig({ name: "", text: "" }),
    dataDir,
    env: {},
    clock: () => now,
  });
  await storeHistory(project, dailyShape(daily), 0, days);
  await checkHealth(project);
  const medians: number[] = [];
  for (const size of sizes) {
    const times: number[] = [];
    for (let run = 0; run < runs; run++) {
      const visitsPerDay = (size / EVENTS_PER_VISIT) * (DAY / (5 * MINUTE));
      await playBack(project, simulateFeed({ seed: now, from: now, to: now + 5 * MINUTE, visitsPerDay }));
      now += 5 * MINUTE;
      const start = performance.now();
      await checkHealth(project);
      times.push(performance.now() - start);
    }
    medians.push(median(times));
  }
  await project.close();
  return medians;
}

export async function benchHealth(folder: string, daily: number, runs: number): Promise<void> {
  const sizes = [daily / 100, daily];
  const short = await timeRuns(join(folder, "health-10"), daily, 10, sizes, runs);
  const long = await timeRuns(join(folder, "health-100"), daily, 100, sizes, runs);
  console.log(`Health: one run, settling included, over a history of ${daily} impressions a day, median of ${runs}`);
  for (const [index, size] of sizes.entries()) {
    const [ten = 0, hundred = 0] = [short[index], long[index]];
    console.log(
      `  about ${size} new events  10 days ${ten.toFixed(0)} ms, 100 days ${hundred.toFixed(0)} ms, ratio ${(hundred / ten).toFixed(2)}`,
    );
  }
}
