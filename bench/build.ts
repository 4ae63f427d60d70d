import { strict as assert } from "node:assert";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Finished, JOINERY, measure, median } from "./processes.ts";

const feature = (entity: string, attribute: string): object => ({
  name: attribute,
  owner: "bench",
  entity,
  attribute,
  refresh: "1d",
  freshness: { target: "7d", fallback: "drop" },
});

/** Each run builds a version of its own, so that each is a full build. */
const configFor = (runs: number): object => ({
  features: [feature("item", "price"), feature("user", "level")],
  datasets: Array.from({ length: runs }, (_, run) => ({
    name: "feed",
    version: run + 1,
    owner: "bench",
    labels: { clicked: { action: "click", window: "1h", grace: "1d" } },
    features: ["price", "level"],
  })),
});

export async function benchBuild(folder: string, impressions: number, runs: number): Promise<void> {
  const [data, config] = [join(folder, "build"), join(folder, "joinery.yaml")];
  writeFileSync(config, JSON.stringify(configFor(runs)));
  const plainSeconds = Number((await measure(["--import", "tsx", "bench/load.ts", data, String(impressions)])).output);
  const joinery = (...args: string[]): Promise<Finished> =>
    measure([JOINERY, ...args, "--data", data, "--config", config, "--json"]);

  const results: { build: Finished; pull: Finished }[] = [];
  for (let version = 1; version <= runs; version++) {
    const build = await joinery("build", `feed@${version}`);
    const { rows, positives } = JSON.parse(build.output);
    assert.deepEqual([rows, positives.clicked], [impressions, impressions * 0.08]);
    results.push({ build, pull: await joinery("pull", `feed@${version}`, "-o", join(folder, "feed.parquet")) });
  }

  console.log(`Build: ${impressions} impressions, 2% copies, 10% outcomes, 70% attribute updates, median of ${runs}`);
  for (const step of ["build", "pull"] as const) {
    const seconds = median(results.map((result) => result[step].seconds));
    const peak = Math.max(...results.map((result) => result[step].peakBytes));
    console.log(
      `  ${step.padEnd(5)}  ${seconds.toFixed(1)} s, ${(seconds / plainSeconds).toFixed(1)} times the plain export, at most ${(peak / 1e9).toFixed(2)} GB`,
    );
  }
  console.log(`  plain export of the impressions to Parquet  ${plainSeconds.toFixed(1)} s`);
}
