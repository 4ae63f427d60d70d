import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CLUSTER, startClickHouse, startKafka, startRedis, WHERE } from "./servers/index.ts";

// Runs the suites on real servers. Arguments choose among them.

const root = mkdtempSync(join(tmpdir(), "joinery-stack-"));
const running = [];
try {
  running.push(...(await startClickHouse(root, 2)), await startKafka(root), await startRedis(root));
  const [first, second, kafka, redis] = running;
  const onShards = { TEST_CLICKHOUSE_URL: `${first.url},${second.url}`, TEST_CLICKHOUSE_CLUSTER: CLUSTER };
  const contract = ["--project", "node", "test/services", "test/jobs/pull"];
  const suites = {
    server: [
      [
        ...contract,
        "backup",
        "test/lib/store",
        "settle",
        "import/import",
        "import/mistakes",
        "test/jobs/health",
        "quarantine",
        "notify",
      ],
      { TEST_CLICKHOUSE_URL: first.url },
    ],
    shards: [[...contract, "test/jobs/join", "health/oracle", "loads/snapshots", "retention", "lookalikes"], onShards],
    "more-shards": [["--project", "node", "backup", "trace", "features/serving", "loads/vectors"], onShards],
    kafka: [
      ["--project", "node", "collector", "labels", "join/oracle"],
      { TEST_CLICKHOUSE_URL: first.url, TEST_KAFKA_BROKERS: kafka.brokers },
    ],
    redis: [
      ["--project=node", "--project=long", "features/oracle", "loads/snapshots", "lib/online", "-t", "^(?!.*is built)"],
      { TEST_REDIS_URL: redis.url },
    ],
    roles: [
      ["--project", "stack"],
      {
        TEST_CLICKHOUSE_URL: first.url,
        STACK: JSON.stringify({ clickhouse: [first.url, second.url], folders: [first.folder, second.folder], kafka }),
      },
    ],
    faults: [["--project", "faults"], {}],
  };
  const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(suites);
  for (const name of names) {
    if (!suites[name]) throw new Error(`The suites are ${Object.keys(suites).join(", ")}`);
    // That suite kills servers, so it starts its own.
    if (name === "faults") for (const server of running) await server.kill();
    console.log(`\n-- ${name}, on ${WHERE}`);
    const [args, env] = suites[name];
    const child = spawn("npx", ["vitest", "run", ...args], {
      stdio: "inherit",
      env: { PROPERTY_SEED: "101", PROPERTY_RUNS: "1", ...process.env, ...env },
    });
    if ((await once(child, "exit"))[0] !== 0) process.exitCode = 1;
  }
} finally {
  for (const server of running) await server.kill();
  rmSync(root, { recursive: true, force: true });
}
