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
  const services = [
    "collector",
    "console-figures",
    "field-report",
    "keep-less",
    "limits",
    "placeholders",
    "readiness",
    "scheduler",
  ];
  const contract = ["--project", "node", ...services.map((name) => `test/services/${name}`), "datasets/export"];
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
        "monitor/feature-status",
        "quarantine",
        "notify",
      ],
      { TEST_CLICKHOUSE_URL: first.url },
    ],
    shards: [
      [
        ...contract,
        "test/jobs/join",
        "test/jobs/datasets",
        "health/oracle",
        "loads/snapshots",
        "retention/retention",
        "lookalikes",
      ],
      onShards,
    ],
    "more-shards": [["--project", "node", "backup", "trace", "online/serving", "loads/vectors"], onShards],
    kafka: [
      ["--project", "node", "collector", "labels", "join/oracle"],
      { TEST_CLICKHOUSE_URL: first.url, TEST_KAFKA_BROKERS: kafka.brokers },
    ],
    // The pattern leaves out the oracle test of datasets, which never reads the online store.
    redis: [
      [
        "--project=unit",
        "--project=node",
        "features/oracle",
        "loads/snapshots",
        "online-store",
        "-t",
        "^(?!.*is built)",
      ],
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
      // Another fixed seed than `npm test` uses. Naming one also leaves out the seed of the commit.
      env: { PROPERTY_SEED: "101", PROPERTY_RUNS: "1", ...process.env, ...env },
    });
    if ((await once(child, "exit"))[0] !== 0) process.exitCode = 1;
  }
} finally {
  for (const server of running) await server.kill();
  rmSync(root, { recursive: true, force: true });
}
