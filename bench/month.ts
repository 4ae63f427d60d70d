import { strict as assert } from "node:assert";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { sql, tableNamed } from "../lib/clickhouse/sql.ts";
import { listExampleTables } from "../lib/datasets/examples.ts";
import { monthShape, PERIODS_IN_A_MONTH, storeHistory, withStore } from "./history.ts";
import { type Finished, JOINERY, measure, peakOf, repeat, showSeconds } from "./processes.ts";

// A store with a month of events, and timed builds of it.

const VERSIONS = 100;

const feature = (entity: string, attribute: string): object => ({
  name: attribute,
  owner: "bench",
  entity,
  attribute,
  refresh: "1d",
  freshness: { target: "7d", fallback: "drop" },
});

export const FEED_CONFIG = JSON.stringify({
  features: [feature("item", "price"), feature("user", "level")],
  datasets: Array.from({ length: VERSIONS }, (_, index) => ({
    name: "feed",
    version: index + 1,
    owner: "bench",
    labels: { clicked: { action: "click", window: "1h", grace: "1d" } },
    features: ["price", "level"],
  })),
});

export interface Month {
  folder: string;
  data: string;
  impressions: number;
  /** The command's arguments for this store. */
  options: string[];
  joinery(...args: string[]): Promise<Finished>;
  /** A version that has not been built, in a store that holds nothing of earlier builds. */
  freshVersion(): Promise<string>;
}

export async function storeMonth(folder: string, impressions: number): Promise<Month> {
  const [data, config] = [join(folder, "data"), join(folder, "joinery.yaml")];
  writeFileSync(config, FEED_CONFIG);
  await withStore(data, (project) => storeHistory(project, monthShape(impressions), 0, PERIODS_IN_A_MONTH));
  const options = ["--data", data, "--config", config];
  let version = 0;
  return {
    ...{ folder, data, impressions, options },
    joinery: (...args) => measure([JOINERY, ...args, ...options, "--json"]),
    freshVersion: () =>
      withStore(data, ({ store }) =>
        store.use("bench", async (db) => {
          for (const table of ["baselines", "baseline_values", ...(await listExampleTables(db))])
            await db.run(sql`TRUNCATE TABLE ${tableNamed(table)} SETTINGS max_table_size_to_drop = 0`);
          return `feed@${++version}`;
        }),
      ),
  };
}

/** Returns the seconds for a build and a pull together, and leaves the examples in `joinery.parquet`. */
export async function buildAndPull(
  { folder, impressions, joinery, freshVersion }: Month,
  runs: number,
): Promise<number> {
  const results = await repeat(runs, async () => {
    const dataset = await freshVersion();
    const build = await joinery("build", dataset);
    const { rows, positives } = JSON.parse(build.output);
    assert.deepEqual([rows, positives.clicked], [impressions, impressions * 0.08]);
    return { build, pull: await joinery("pull", dataset, "-o", join(folder, "joinery.parquet")) };
  });
  for (const step of ["build", "pull"] as const) {
    const finished = results.map((result) => result[step]);
    showSeconds(
      `Joinery: ${step}`,
      finished.map(({ seconds }) => seconds),
      peakOf(finished),
    );
  }
  return showSeconds(
    "Joinery: both",
    results.map(({ build, pull }) => build.seconds + pull.seconds),
  );
}

/** The same deliveries as Parquet files, copies included, for a peer. */
export const exportDeliveries = ({ folder, data }: Month): Promise<void> =>
  withStore(data, ({ store }) =>
    store.use("bench", async (db) => {
      const shown = sql`id, user_id, item_id, position, app_version, platform, surface, event_time, received_at`;
      const attribute = (name: string): ReturnType<typeof sql> => sql`
        SELECT key, JSONExtractFloat(values, ${name}) AS value, event_time, received_at FROM events WHERE JSONHas(values, ${name})`;
      for (const [name, query] of Object.entries({
        impressions: sql`SELECT ${shown} FROM events WHERE type = 'impression' UNION ALL SELECT ${shown} FROM copies`,
        outcomes: sql`SELECT id, action, impression_id, value, event_time, received_at FROM events WHERE type = 'outcome'`,
        price: attribute("price"),
        level: attribute("level"),
      }))
        await db.exportTo(join(folder, `${name}.parquet`), query, "Parquet");
    }),
  );
