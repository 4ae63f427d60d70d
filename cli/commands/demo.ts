import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import open from "open";
import { processHolding } from "../../lib/clickhouse/embedded.ts";
import { parseConfig } from "../../lib/config/config.ts";
import { count } from "../../lib/figures.ts";
import { sumOf } from "../../lib/groups.ts";
import { invocation } from "../../lib/invocation.ts";
import { type Keys, loadKeys } from "../../lib/project/keys.ts";
import { enginePath, openProject, type Project } from "../../lib/project/project.ts";
import { ensureDataFolder } from "../../lib/project/secret-files.ts";
import { shellWord } from "../../lib/shell.ts";
import type { Upload } from "../../lib/simulation/feed.ts";
import { UserError } from "../../lib/user-error.ts";
import { startServer } from "../../services/server/server.ts";
import { remoteBackend } from "../backend/remote.ts";
import {
  BROKEN_VERSION,
  DEMO_CONFIG,
  DEMO_DAYS,
  demoTraffic,
  postLive,
  replayHistory,
  SECONDS_VERSION,
  STOCK,
  serveFeatures,
} from "../demo-traffic.ts";
import { addCommand, DEFAULT_CONFIG, DEFAULT_DATA, type SharedOptions, wholeNumber } from "../options.ts";
import { createLog, report, say, warn, withProgress } from "../output.ts";
import { describeAlerts } from "./alerts.ts";
import { describeManifest } from "./build.ts";
import { describeFeatures } from "./features.ts";
import { describeHealth } from "./health.ts";
import { pull } from "./pull.ts";
import { signedInLink, untilSignal } from "./serve.ts";

interface Options extends SharedOptions {
  port: number;
  exit?: boolean;
}

const DEMO_FOLDER = "joinery-demo";
const MARKER = "simulated";

/** Simulated events never go into a real store, and only an earlier demo is ever cleared away. */
function prepareFolder(dataDir: string): void {
  if (existsSync(join(dataDir, MARKER))) {
    const pid = processHolding(enginePath(dataDir));
    if (pid) throw new UserError("conflict", `Process ${pid} is still using ${dataDir}. Stop it first.`);
    rmSync(enginePath(dataDir), { recursive: true, force: true });
  } else if (existsSync(dataDir) && readdirSync(dataDir).length > 0) {
    throw new UserError(
      "conflict",
      `${dataDir} is not empty, and the demo needs a folder of its own. Give another --data.`,
    );
  }
  ensureDataFolder(dataDir);
  writeFileSync(
    join(dataDir, MARKER),
    "This folder belongs to Joinery's demo, which replaces its store on each run.\n",
  );
}

const eventsIn = (uploads: Upload[]): string => count(sumOf(uploads, ({ events }) => events.length));

async function walkThrough(url: string, keys: Keys, live: Upload[], folder: string, options: Options): Promise<void> {
  const backend = remoteBackend(url, keys.admin);
  const { file, manifest, alerts, health, features } = await withProgress(async (onProgress) => {
    await postLive(url, keys, live, onProgress);
    const { alerts } = await backend.call("POST /v1/health/runs", { body: {}, onProgress });
    for (const dataset of ["feed@1", "feed_sampled@1"])
      await backend.call("POST /v1/datasets/:dataset/revisions", { params: { dataset }, body: {}, onProgress });
    const pulled = await pull(backend, "feed@1", { output: join(folder, "feed.parquet") }, onProgress);
    return {
      ...pulled,
      alerts,
      features: await serveFeatures(backend),
      health: await backend.call("GET /v1/health", { query: { by: "app_version" } }),
    };
  }).finally(backend.close);
  report(options, { file, manifest, health, alerts, ...features }, () =>
    [
      `Posted the newest ${eventsIn(live)} to ${url}/v1/events.`,
      describeManifest(manifest),
      describeFeatures(features),
      describeHealth(health),
      describeAlerts(alerts),
      `Release ${BROKEN_VERSION} lost the impression id from its clicks, and ${join(folder, DEFAULT_CONFIG)} excludes it.\n` +
        `Release ${SECONDS_VERSION}, which is out now, sends seconds as duration_ms.`,
      `The examples are in ${file}.`,
    ].join("\n\n"),
  );
}

async function run(project: Project, folder: string, options: Options): Promise<void> {
  const [now, keys] = [project.clock(), loadKeys(project.dataDir, project.env)];
  const { history, live } = demoTraffic(now);
  (options.json ? warn : say)(
    `Simulated ${DEMO_DAYS} days of a feed, ${eventsIn([...history, ...live])} events: position bias, retries, offline phones,\n` +
      "wrong clocks, price changes, delayed purchases and two faulty releases.",
  );
  await withProgress((onProgress) => replayHistory(project, history, now, onProgress));
  const { url, stop } = await startServer({
    project,
    keys,
    host: "127.0.0.1",
    port: options.port,
    log: createLog("warn"),
  });
  try {
    await walkThrough(url, keys, live, folder, options);
    if (options.exit) return;
    const [link, stopped] = [signedInLink(url, keys.admin), untilSignal()];
    warn(
      `\nFor the clients and the scripts in examples/:\nexport JOINERY_URL=${url} JOINERY_KEY=${shellWord(keys.reader)}`,
    );
    warn(`\nFor other commands, in a second terminal:\n${invocation()} health --data ${shellWord(project.dataDir)}`);
    warn(`\nThe console is running; Ctrl-C stops it.\n${link}`);
    // The link is printed, so a machine without a browser loses nothing.
    if (process.stdout.isTTY) (await open(link).catch(() => undefined))?.on("error", () => {});
    await stopped;
  } finally {
    await stop();
  }
}

export function addDemo(program: Command): void {
  addCommand(program, "demo", `run the whole story on simulated traffic, in ./${DEMO_FOLDER} or --data`)
    .option("--exit", "stop at the end, and leave no server running")
    .option("--port <number>", "0 takes any free port", wholeNumber(0, 65535), 0)
    .action(async (options: Options) => {
      const folder = options.data === DEFAULT_DATA ? DEMO_FOLDER : options.data;
      const dataDir = options.data === DEFAULT_DATA ? join(DEMO_FOLDER, DEFAULT_DATA) : options.data;
      prepareFolder(dataDir);
      const configFile = { name: join(folder, DEFAULT_CONFIG), text: DEMO_CONFIG };
      writeFileSync(configFile.name, configFile.text);
      writeFileSync(join(folder, STOCK.name), STOCK.text);
      // The demo must not write to real servers, even if the environment names some.
      const env = { ...process.env, CLICKHOUSE_URL: undefined, KAFKA_BROKERS: undefined, REDIS_URL: undefined };
      const project = await openProject({ config: parseConfig(configFile), dataDir, env, clock: Date.now });
      await run(project, folder, options).finally(project.close);
    });
}
