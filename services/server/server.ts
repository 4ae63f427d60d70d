import { randomBytes } from "node:crypto";
import type { FastifyBaseLogger } from "fastify";
import { collectDefaultMetrics, Registry } from "prom-client";
import { v4 as uuid } from "uuid";
import { settle } from "../../jobs/settle/settle.ts";
import { sweepDeadImports } from "../../jobs/settle/sweep.ts";
import { checkVariables } from "../../lib/alerts/settings.ts";
import { createKeyring, type Keys } from "../../lib/project/keys.ts";
import type { Project } from "../../lib/project/project.ts";
import { announceServer } from "../../lib/project/running-server.ts";
import { messageOf, Refusal } from "../../lib/refusal.ts";
import { createApp } from "./app.ts";
import { scheduledJobs } from "./jobs.ts";
import { measureStore } from "./metrics.ts";
import { createScheduler } from "./scheduler.ts";

export interface ServerOptions {
  project: Project;
  dataDir: string;
  keys: Keys;
  host: string;
  port: number;
  log: FastifyBaseLogger;
}

export interface Server {
  url: string;
  /** Answers the requests in progress first. The project stays open. */
  stop(): Promise<void>;
}

const TICK_MS = 200;
const SHUTDOWN_WAIT_MS = 10_000;

export async function startServer({ project, dataDir, keys, host, port, log }: ServerOptions): Promise<Server> {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  measureStore(project, registry);
  checkVariables(project.config.alerts, project.env);
  const instance = uuid();
  // Commands on this folder use it, so they work whichever keys the server's environment gave it.
  const key = randomBytes(20).toString("hex");
  await sweepDeadImports(project);
  const site = (): string => url;
  const runDueJobs = createScheduler(await scheduledJobs(project, site, log), project.clock, log, registry);
  const app = await createApp({
    project,
    roleOf: createKeyring(keys, key),
    log,
    registry,
    instance,
    site,
    parts: { collector: true, api: true },
  });
  const url: string = await app
    .listen({ host, port, listenTextResolver: (address) => `Listening on ${address}` })
    .catch((error) => {
      throw new Refusal(
        "unavailable",
        `Cannot listen on ${host}:${port} (${messageOf(error)}). Choose another --port or --host.`,
      );
    });
  const withdraw = announceServer(dataDir, { url, instance, key });
  const ticker = setInterval(runDueJobs, TICK_MS);

  return {
    url,
    async stop() {
      clearInterval(ticker);
      withdraw();
      const deadline = setTimeout(() => app.server.closeAllConnections(), SHUTDOWN_WAIT_MS);
      await app.close();
      clearTimeout(deadline);
      await settle(project).catch((error) => log.warn({ err: error }, "The inbox will be settled at the next start"));
    },
  };
}
