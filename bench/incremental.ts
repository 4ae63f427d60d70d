import { strict as assert } from "node:assert";
import { join } from "node:path";
import { buildDataset } from "../jobs/datasets/build.ts";
import type { Dataset } from "../lib/config/dataset.ts";
import { dailyShape, monthShape, storeHistory, storeLateClicks, withStore } from "./history.ts";
import { FEED_CONFIG, type Month } from "./month.ts";
import { repeat, showRatio, showSeconds } from "./processes.ts";

/**
 * Each run rebuilds the last run's full build after late clicks, and checks that the result equals a new full build.
 */
export async function benchRebuild({ data, impressions, joinery, freshVersion }: Month, runs: number): Promise<void> {
  const clicks = impressions / 1000;
  let dataset = await freshVersion();
  await joinery("build", dataset);
  const results = await repeat(runs, async (run) => {
    await withStore(data, (project) => storeLateClicks(project, monthShape(impressions), clicks, run));
    const again = await joinery("build", dataset);
    dataset = await freshVersion();
    const full = await joinery("build", dataset);
    const [{ checksum, labels_changed }, whole] = [again, full].map(({ output }) => JSON.parse(output));
    assert.deepEqual([checksum, labels_changed.clicked], [whole.checksum, clicks]);
    return { again: again.seconds, full: full.seconds };
  });
  console.log(`Rebuild: ${clicks} late clicks in the last day of 30, among ${impressions} impressions`);
  const [again = 0, full = 0] = (["again", "full"] as const).map((name) =>
    showSeconds(
      name === "full" ? "a full build" : "the rebuild",
      results.map((result) => result[name]),
    ),
  );
  showRatio("times as fast", full / again, { least: 10 });
}

function timeNewDays(dataDir: string, daily: number, days: number, runs: number): Promise<number[]> {
  return withStore(
    dataDir,
    async (project) => {
      const [shape, dataset] = [dailyShape(daily), project.config.datasets[0] as Dataset];
      await storeHistory(project, shape, 0, days);
      await buildDataset(project, dataset);
      return repeat(runs, async (run) => {
        await storeHistory(project, shape, days + run, 1);
        const start = performance.now();
        const { rows, positives } = await buildDataset(project, dataset);
        assert.deepEqual(
          [rows, positives.clicked],
          [1, 0.08].map((share) => Math.round(share * daily * (days + run + 1))),
        );
        return (performance.now() - start) / 1000;
      });
    },
    FEED_CONFIG,
  );
}

export async function benchNewDay(folder: string, daily: number, runs: number): Promise<void> {
  const [short, long] = [
    await timeNewDays(join(folder, "10"), daily, 10, runs),
    await timeNewDays(join(folder, "100"), daily, 100, runs),
  ];
  console.log(`One new day of ${daily} impressions`);
  showRatio("times the time", showSeconds("over 100 days", long) / showSeconds("over 10 days", short), { most: 1.5 });
}
