import { join } from "node:path";
import { DEMO_CONFIG } from "../cli/demo-traffic.ts";
import { buildDataset } from "../jobs/datasets/build.ts";
import { sql, tableNamed } from "../lib/clickhouse/sql.ts";
import { parseConfig } from "../lib/config/config.ts";
import type { Dataset } from "../lib/config/dataset.ts";
import { sumOf } from "../lib/groups.ts";
import { openProject } from "../lib/project/project.ts";
import { simulateFeed } from "../lib/simulation/feed.ts";
import { DAY } from "../lib/time/duration.ts";
import { playBack } from "../services/collector/playback.ts";
import { START } from "./history.ts";
import { showRatio } from "./processes.ts";

const DAYS = 5;
const SHOWN_PER_VISIT = 8;
const EVENT_TABLES = ["events", "copies", "deliveries", "links"];

/** The demo's feed: random UUIDs for events, requests and sessions, and a prediction of 12 items for 8 impressions. */
export async function benchStorage(folder: string, daily: number): Promise<void> {
  const config = parseConfig({ name: "", text: DEMO_CONFIG });
  const project = await openProject({ config, dataDir: join(folder, "storage"), env: {}, clock: Date.now });
  const uploads = simulateFeed({ seed: 1, from: START, to: START + DAYS * DAY, visitsPerDay: daily / SHOWN_PER_VISIT });
  await playBack(project, uploads);
  const { rows } = await buildDataset(project, config.datasets[0] as Dataset);

  await project.store.use("bench", async (db) => {
    for (const table of EVENT_TABLES) await db.run(sql`OPTIMIZE TABLE ${tableNamed(table)} FINAL`);
    const bytesOf = async (pattern: string): Promise<number> =>
      sumOf(
        await db.column<number>(sql`
          SELECT bytes_on_disk FROM system.parts WHERE database = currentDatabase() AND active AND match(table, ${pattern})`),
        Number,
      );
    const { events, impressions } = await db.one<{ events: number; impressions: number }>(sql`
      SELECT count() AS events, countIf(type = 'impression') AS impressions FROM events`);
    const json = sumOf(uploads, (upload) => JSON.stringify(upload.events).length);
    const stored = await bytesOf(`^(${EVENT_TABLES.join("|")})$`);
    console.log(
      `Storage: ${events} events of a simulated feed, ${(events / impressions).toFixed(2)} for each impression`,
    );
    console.log(`  as JSON      ${(json / events).toFixed(0)} bytes an event`);
    console.log(`  on disk      ${(stored / events).toFixed(0)} bytes an event`);
    showRatio("of its JSON", stored / json, { most: 0.25 });
    console.log(`  an example   ${((await bytesOf("^examples_")) / rows).toFixed(0)} bytes`);
  });
  await project.close();
}
