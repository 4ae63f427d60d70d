import { buildAndPull, exportDeliveries, type Month, storeMonth } from "./month.ts";
import { runPeer } from "./peers.ts";
import { showRatio, showSeconds } from "./processes.ts";

const describe = (impressions: number): string =>
  `${impressions} impressions, 2% copies, 10% outcomes, 70% attribute updates`;

/** Gives Joinery's seconds. */
export async function benchDuckDb(month: Month, runs: number): Promise<number> {
  console.log(`Build and pull: ${describe(month.impressions)}`);
  const own = await buildAndPull(month, runs);
  await exportDeliveries(month);
  const { seconds, version } = await runPeer<{ seconds: number[]; version: string }>(
    "join_duckdb.py",
    month.folder,
    runs,
  );
  showRatio("times as fast", showSeconds(`DuckDB ${version}, the same rows`, seconds) / own, { least: 1.5 });
  return own;
}

export async function benchFeast(folder: string, impressions: number, runs: number): Promise<void> {
  const month = await storeMonth(folder, impressions);
  console.log(`Build and pull: ${describe(impressions)}`);
  const own = await buildAndPull(month, runs);
  await exportDeliveries(month);
  const theirs: number[] = [];
  for (const store of ["file", "duckdb"]) {
    const { seconds, version, missing } = await runPeer<{ seconds: number[]; version: string; missing: number }>(
      "join_feast.py",
      folder,
      runs,
      store,
    );
    theirs.push(
      showSeconds(`Feast ${version}, ${store} store`, seconds, `the same values, and ${missing} rows left out`),
    );
  }
  showRatio("times as fast as the faster", Math.min(...theirs) / own, { least: 10 });
}

/** `baseSeconds` is for a tenth of the impressions. */
export async function benchScale(
  folder: string,
  impressions: number,
  runs: number,
  baseSeconds: number,
): Promise<void> {
  const month = await storeMonth(folder, impressions);
  console.log(`Build and pull: ${describe(impressions)}`);
  showRatio("times the time of a tenth", (await buildAndPull(month, runs)) / baseSeconds, { most: 12 });
}
