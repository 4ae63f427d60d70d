import { existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { processHolding } from "../../lib/clickhouse/embedded.ts";
import { parseConfig } from "../../lib/config/config.ts";
import { type Keys, loadKeys } from "../../lib/project/keys.ts";
import { enginePath, openProject, type Project } from "../../lib/project/project.ts";
import { ensureDataFolder } from "../../lib/project/secret-files.ts";
import { Refusal } from "../../lib/refusal.ts";
import { startServer } from "../../services/server/server.ts";
import { localBackend } from "../backend/local.ts";
import { BROKEN_VERSION, DEMO_CONFIG, DEMO_DAYS, demoTraffic, importHistory, postLive } from "../demo-traffic.ts";
import { addCommand, DEFAULT_CONFIG, DEFAULT_DATA, type SharedOptions, wholeNumber } from "../options.ts";
import { count, report, say, warn, withProgress } from "../output.ts";
import { describeManifest } from "./build.ts";
import { describeHealth } from "./health.ts";
import { createLog, untilSignal } from "./serve.ts";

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
    if (pid) throw new Refusal("conflict", `Process ${pid} is still using ${dataDir}. Stop it first.`);
    rmSync(enginePath(dataDir), { recursive: true, force: true });
  } else if (existsSync(dataDir) && readdirSync(dataDir).length > 0) {
    throw new Refusal(
      "conflict",
      `${dataDir} is not empty, and the demo needs a folder of its own. Give another --data.`,
    );
  }
  ensureDataFolder(dataDir);
  writeFileSync(
    join(dataDir, MARKER),
    "This folder belongs to `joinery demo`, which replaces its store on each run.\n",
  );
}

async function tellStory(project: Project, url: string, keys: Keys, folder: string, options: Options): Promise<void> {
  const tell = options.json ? warn : say;
  const backend = localBackend(project);
  const { history, live } = demoTraffic(project.clock());
  tell(`Simulated ${DEMO_DAYS} days of a feed: position bias, retries, offline phones, wrong clocks, price changes,`);
  tell("delayed purchases and one broken release.\n");
  tell(
    `Imported ${count(await withProgress((onProgress) => importHistory(project, history, onProgress)))} older events.`,
  );
  tell(
    `Posted the newest ${count(await withProgress((onProgress) => postLive(url, keys, live, onProgress)))} to ${url}/v1/events.\n`,
  );

  const manifest = await withProgress((onProgress) => backend.build("feed@1", undefined, onProgress));
  const file = join(folder, "feed.parquet");
  await backend.download("feed@1", manifest.revision, { format: "parquet" }, file, () => {});
  const health = await backend.health({ by: "app_version" }, () => {});
  report(options, { file, manifest, health }, () =>
    [
      describeManifest(manifest),
      describeHealth(health),
      `Release ${BROKEN_VERSION} lost the impression id from its clicks. ${join(folder, DEFAULT_CONFIG)} excludes it.`,
      `The examples are in ${file}.`,
    ].join("\n\n"),
  );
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
      // Without CLICKHOUSE_URL, which would name a real store.
      const env = { ...process.env, CLICKHOUSE_URL: undefined };
      const keys = loadKeys(dataDir, env);
      const project = await openProject({ config: parseConfig(configFile), dataDir, env, clock: Date.now });
      try {
        const { url, stop } = await startServer({
          project,
          dataDir,
          keys,
          host: "127.0.0.1",
          port: options.port,
          log: createLog("warn"),
        });
        try {
          await tellStory(project, url, keys, folder, options);
          if (options.exit) return;
          warn(`\nStill serving; Ctrl-C stops. Try: curl ${url}/v1/datasets -H 'Authorization: Bearer ${keys.reader}'`);
          await untilSignal();
        } finally {
          await stop();
        }
      } finally {
        await project.close();
      }
    });
}
