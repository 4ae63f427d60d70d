import { strict as assert } from "node:assert";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createRandom } from "../lib/simulation/random.ts";
import type { LoadReport } from "../schemas/types/api.ts";
import { JOINERY, withServer } from "./processes.ts";
import { atRate, connect, KEY, showLatency } from "./reads.ts";

const READS_PER_SECOND = 20;
const COLUMNS = { price: "number", category: "text" };
const CONFIG = JSON.stringify({
  sources: [{ name: "catalog", owner: "bench", entity: "item", from: "catalog.csv", key: "sku", columns: COLUMNS }],
  features: Object.keys(COLUMNS).map((name) => ({
    name,
    owner: "bench",
    entity: "item",
    attribute: name,
    refresh: "1h",
    freshness: { target: "1d" },
  })),
});

/** Every hundredth key has the version as its price. */
function writeCatalog(folder: string, keys: number, version: number): void {
  const rows = Array.from({ length: keys }, (_, key) => `item-${key},${key % 100 ? key % 977 : version},c${key % 50}`);
  writeFileSync(join(folder, "catalog.csv"), `sku,price,category\n${rows.join("\n")}`);
}

async function measure(url: string, folder: string, keys: number): Promise<void> {
  const [random, { post, close }] = [createRandom(1), connect(url)];
  const readOf = (items: number[]): Promise<string> =>
    post("features/read", {
      features: Object.keys(COLUMNS),
      entities: items.map((item) => ({ item_id: `item-${item}` })),
    });
  const read = (): Promise<string> => readOf(Array.from({ length: 100 }, () => random.between(0, keys - 1)));
  async function load(version: number): Promise<LoadReport & { seconds: number }> {
    const start = performance.now();
    const report = JSON.parse(await post("snapshots/catalog/loads", {}));
    while (JSON.parse(await readOf([0])).rows[0].price.value !== version) await sleep(100);
    return { ...report, seconds: (performance.now() - start) / 1000 };
  }

  const first = await load(1);
  writeCatalog(folder, keys, 2);
  await atRate(READS_PER_SECOND, first.seconds / 10, read);
  const idle = await atRate(READS_PER_SECOND, first.seconds / 2, read);
  const loading = new AbortController();
  const [busy, second] = await Promise.all([
    atRate(READS_PER_SECOND, Infinity, read, loading.signal),
    load(2).finally(() => loading.abort()),
  ]);
  await close();
  assert.equal(second.changed, Math.ceil(keys / 100));

  console.log(`Snapshot: ${keys} keys of 2 columns, first served after ${first.seconds.toFixed(0)} s`);
  console.log(
    `  again with 1% changed: ${second.changed} changed and ${second.renewed} renewed, served after ${second.seconds.toFixed(0)} s`,
  );
  showLatency("read of 100, idle", [idle]);
  showLatency("read of 100, meanwhile", [busy]);
}

export async function benchSnapshot(folder: string, keys: number): Promise<void> {
  const config = join(folder, "snapshot.yaml");
  writeFileSync(config, CONFIG);
  writeCatalog(folder, keys, 1);
  const serve = [JOINERY, "serve", "--port", "0", "--data", join(folder, "snapshot"), "--config", config];
  await withServer(serve, { JOINERY_ADMIN_KEY: KEY }, (url) => measure(url, folder, keys));
}
