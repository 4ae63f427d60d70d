import { mkdtempSync, rmSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { benchBuild } from "./build.ts";
import { benchFeatures } from "./features.ts";
import { benchHealth } from "./health.ts";
import { benchIngest } from "./ingest.ts";
import { benchSnapshot } from "./snapshot.ts";
import { benchStorage } from "./storage.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    runs: { type: "string", default: "3" },
    seconds: { type: "string", default: "60" },
    entities: { type: "string", default: "1000000" },
    daily: { type: "string", default: "100000" },
    impressions: { type: "string", default: "10000000" },
  },
});
const wanted = (name: string): boolean => positionals.length === 0 || positionals.includes(name);

// The benchmarks make stores of their own, and must never reach a real one.
for (const name of ["CLICKHOUSE_URL", "KAFKA_BROKERS", "REDIS_URL", "JOINERY_URL"]) delete process.env[name];
const folder = mkdtempSync(join(tmpdir(), "joinery-bench-"));
console.log(`${availableParallelism()} cores, Node ${process.version}`);
try {
  if (wanted("ingest")) await benchIngest(folder, Number(values.seconds), Number(values.runs));
  if (wanted("build")) await benchBuild(folder, Number(values.impressions), Number(values.runs));
  if (wanted("health")) await benchHealth(folder, Number(values.daily), Number(values.runs));
  if (wanted("storage")) await benchStorage(folder, Number(values.daily));
  if (wanted("features")) await benchFeatures(folder, Number(values.entities), Number(values.seconds));
  if (wanted("snapshot")) await benchSnapshot(folder, Number(values.entities));
} finally {
  rmSync(folder, { recursive: true, force: true });
}
