import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { once } from "../lib/once.ts";
import { benchDuckDb, benchFeast, benchScale } from "./build.ts";
import { benchContention } from "./contention.ts";
import { benchFeatures } from "./features.ts";
import { benchHealth } from "./health.ts";
import { benchImport } from "./import.ts";
import { benchNewDay, benchRebuild } from "./incremental.ts";
import { benchIngest } from "./ingest.ts";
import { buildAndPull, storeMonth } from "./month.ts";
import { benchOnline } from "./online.ts";
import { requirePeers } from "./peers.ts";
import { benchSnapshot } from "./snapshot.ts";
import { benchStorage } from "./storage.ts";

const {
  values: { against, ...values },
  positionals,
} = parseArgs({
  allowPositionals: true,
  options: {
    against: { type: "string" },
    runs: { type: "string", default: "3" },
    seconds: { type: "string", default: "30" },
    entities: { type: "string", default: "1000000" },
    daily: { type: "string", default: "100000" },
    impressions: { type: "string", default: "10000000" },
  },
});
const { runs, seconds, entities, daily, impressions } = Object.fromEntries(
  Object.entries(values).map(([name, text]) => [name, Number(text)]),
) as Record<keyof typeof values, number>;

// The benchmarks make stores of their own, and must never reach a real one.
for (const name of ["CLICKHOUSE_URL", "KAFKA_BROKERS", "REDIS_URL", "JOINERY_URL"]) delete process.env[name];
const root = mkdtempSync(join(tmpdir(), "joinery-bench-"));
const newFolder = (): string => mkdtempSync(join(root, "run-"));

/** Several benchmarks share this store, and the first that needs it makes it. */
const month = once(() => storeMonth(newFolder(), impressions));
let monthSeconds: number | undefined;

// In this order, since `rebuild` and `contention` add to the month's events, and `online` and `features` lower the
// priority of this process's threads for good.
const BENCHMARKS: Record<string, (folder: string) => Promise<unknown>> = {
  ingest: (folder) => benchIngest(folder, seconds, runs),
  import: (folder) => benchImport(folder, impressions, runs, against),
  async build() {
    monthSeconds = await benchDuckDb(await month(), runs);
  },
  feast: (folder) => benchFeast(folder, impressions / 10, runs),
  scale: async (folder) =>
    benchScale(folder, impressions * 10, runs, monthSeconds ?? (await buildAndPull(await month(), runs))),
  rebuild: async () => benchRebuild(await month(), runs),
  contention: async () => benchContention(await month(), seconds, runs),
  day: (folder) => benchNewDay(folder, daily, runs),
  storage: (folder) => benchStorage(folder, daily),
  health: (folder) => benchHealth(folder, daily, runs),
  online: (folder) => benchOnline(folder, entities / 10, 10 * seconds, runs),
  features: (folder) => benchFeatures(folder, entities, seconds, runs),
  snapshot: (folder) => benchSnapshot(folder, entities),
};

try {
  const all = Object.keys(BENCHMARKS);
  if (positionals.some((name) => !all.includes(name))) throw new Error(`The benchmarks are ${all.join(", ")}`);
  const wanted = all.filter((name) => positionals.length === 0 || positionals.includes(name));
  if (wanted.some((name) => ["build", "feast", "online"].includes(name))) requirePeers();
  console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.version}, medians of ${runs}`);
  for (const name of wanted) {
    const folder = newFolder();
    await BENCHMARKS[name]?.(folder);
    rmSync(folder, { recursive: true });
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}
