import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { CannotOpenStore, processHolding } from "../../lib/clickhouse/embedded.ts";
import { invocation } from "../../lib/invocation.ts";
import type { OnProgress } from "../../lib/progress.ts";
import { enginePath, openProject, type Project, SECRET_FILE } from "../../lib/project/project.ts";
import { findServer, type RunningServer } from "../../lib/project/running-server.ts";
import { UserError } from "../../lib/user-error.ts";
import { loadConfig, readConfigFile, type SharedOptions } from "../options.ts";
import { warn, withProgress } from "../output.ts";
import { localBackend } from "./local.ts";
import { type Backend, remoteBackend } from "./remote.ts";

const POLL_MS = 200;
/**
 * The engine's status file names no process while one is taking or releasing the lock, so opening is retried this
 * often.
 */
const MAX_TRIES_WITHOUT_HOLDER = 10;

export const openFolder = (options: SharedOptions): Promise<Project> =>
  openProject({ config: loadConfig(options), dataDir: options.data, env: process.env, clock: Date.now });

/**
 * Finds the server that holds the data folder. Without one, opens the folder, waiting for any other command that has
 * it.
 */
export async function reachFolder(options: SharedOptions): Promise<{ server: RunningServer } | { project: Project }> {
  const { data: dataDir } = options;
  let [hasWarned, wasLocked, tries] = [false, false, 0];
  const holder = (): number | undefined =>
    process.env.CLICKHOUSE_URL ? undefined : processHolding(enginePath(dataDir), wasLocked);
  // The wait is jittered, so that commands which started together do not keep colliding at the lock.
  for (; ; await sleep(POLL_MS * (0.5 + Math.random()))) {
    const server = await findServer(dataDir);
    if (server) return { server };
    const pid = holder();
    if (pid && !hasWarned) warn(`Waiting for process ${pid}, which is using ${dataDir}`);
    hasWarned ||= Boolean(pid);
    tries = pid ? 0 : tries + 1;
    if (pid) continue;
    try {
      return { project: await openFolder(options) };
    } catch (error) {
      if (!(error instanceof CannotOpenStore) || tries === MAX_TRIES_WITHOUT_HOLDER) throw error;
      wasLocked = true;
    }
  }
}

/** Whether the data folder has been used with a store. A command that only looks must not create one. */
export function folderHasStore({ data }: SharedOptions): boolean {
  const { CLICKHOUSE_URL, JOINERY_SECRET } = process.env;
  return CLICKHOUSE_URL ? Boolean(JOINERY_SECRET) || existsSync(join(data, SECRET_FILE)) : existsSync(enginePath(data));
}

/** The data folder's own server or store, whatever `JOINERY_URL` says. */
export async function connectToFolder(options: SharedOptions): Promise<Backend> {
  const reached = await reachFolder(options);
  if ("project" in reached) return localBackend(reached.project);
  return {
    ...remoteBackend(reached.server.url, reached.server.key),
    readConfig() {
      const file = readConfigFile(options);
      return file.text ? file : undefined;
    },
  };
}

async function connect(options: SharedOptions): Promise<Backend> {
  const [url, key] = [process.env.JOINERY_URL?.trim(), process.env.JOINERY_KEY?.trim()];
  if (url) {
    if (!/^https?:/.test(url) || !URL.canParse(url))
      throw new UserError("invalid", "JOINERY_URL must look like https://host:7340");
    if (!key)
      throw new UserError(
        "invalid",
        `JOINERY_URL is set, so set JOINERY_KEY too. \`${invocation()} keys\` on the server shows the keys.`,
      );
    return remoteBackend(url, key);
  }
  return connectToFolder(options);
}

export async function withBackend<Result>(
  options: SharedOptions,
  work: (backend: Backend, onProgress: OnProgress) => Promise<Result>,
  reach: typeof connect = connect,
): Promise<Result> {
  const backend = await reach(options);
  try {
    return await withProgress((onProgress) => work(backend, onProgress));
  } finally {
    await backend.close();
  }
}
