import { randomBytes } from "node:crypto";
import type { FastifyBaseLogger } from "fastify";
import { collectDefaultMetrics, Registry } from "prom-client";
import { v4 as uuid } from "uuid";
import type { JobStatus } from "../../jobs/alerts/job-rules.ts";
import { findConflicts } from "../../jobs/datasets/definition-guard.ts";
import { settle } from "../../jobs/settle/settle.ts";
import { sweepDeadImports } from "../../jobs/settle/sweep.ts";
import { checkVariables } from "../../lib/alerts/settings.ts";
import { putRequestsFirst } from "../../lib/clickhouse/priority.ts";
import { createKeyring } from "../../lib/project/keyring.ts";
import type { Keys } from "../../lib/project/keys.ts";
import type { Project } from "../../lib/project/project.ts";
import { announceServer } from "../../lib/project/running-server.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";
import { createFeatureService } from "../features/service.ts";
import { startSink } from "../sink/sink.ts";
import { createApp } from "./app.ts";
import { clockJob, keysJob, onlineJob, privacyJobs, readLogJob, scheduledJobs } from "./jobs.ts";
import { measureStore } from "./metrics.ts";
import { SERVER_ROLES, type ServerRole } from "./roles.ts";
import { startRunner } from "./runner.ts";
import { type Job, startScheduler } from "./scheduler.ts";

export interface ServerOptions {
  project: Project;
  keys: Keys;
  host: string;
  port: number;
  log: FastifyBaseLogger;
  /** All of them by default. */
  roles?: readonly ServerRole[];
}

export interface Server {
  url: string;
  /** Answers the requests in progress first. The project stays open. */
  stop(): Promise<void>;
}

const SHUTDOWN_WAIT_MS = 10_000;

export async function startServer({
  project,
  keys,
  host,
  port,
  log,
  roles = SERVER_ROLES,
}: ServerOptions): Promise<Server> {
  const has = (role: ServerRole): boolean => roles.includes(role);
  const conflicts = await findConflicts(project, project.config.datasets);
  if (conflicts.length) throw new UserError("conflict", conflicts.join("\n\n"));
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  if (has("api") || has("jobs")) {
    measureStore(project, registry);
    checkVariables(project.config.alerts, project.env);
    await sweepDeadImports(project);
  }
  if (project.store.engine.exclusive && project.config.features.length > 0) putRequestsFirst();
  const instance = uuid();
  // A key for commands that run on this data folder, which may not know the keys in the server's environment.
  const key = randomBytes(20).toString("hex");
  const site = (): string => url;
  const features = createFeatureService(project, log);
  const keyring = createKeyring(keys, key);
  const app = await createApp({
    project,
    features,
    keyring,
    log,
    registry,
    instance,
    site,
    parts: { collector: has("collector"), sink: has("sink"), api: has("api"), jobs: has("jobs") },
  });
  const url: string = await app
    .listen({ host, port, listenTextResolver: (address) => `Listening on ${address}` })
    .catch((error) => {
      throw new UserError(
        "unavailable",
        `Cannot listen on ${host}:${port} (${messageOf(error)}). Choose another --port or --host.`,
      );
    });
  const withdraw = has("api") ? announceServer(project.dataDir, { url, instance, key }) : undefined;
  const stopSink = has("sink") && project.kafka ? startSink(project, project.kafka, log) : undefined;
  // Redis is filled by the process that runs the jobs, and memory by each process that serves from it.
  const online = project.config.features.length > 0 ? [onlineJob(features)] : [];
  const [sharedOnline, ownOnline] = project.online.shared ? [online, []] : [[], online];
  const ownStatuses: JobStatus[] = [];
  const jobsOf = async (): Promise<Job[]> => [
    ...(await scheduledJobs(project, site, log, ownStatuses)),
    ...privacyJobs(project, features),
    ...sharedOnline,
  ];
  const stopRunner = has("jobs") ? startRunner(project, jobsOf, log, registry) : undefined;
  const ownJobs = has("api") ? [...ownOnline, readLogJob(features, ownStatuses)] : [];
  ownJobs.push(keysJob(project, keyring), clockJob(project, log));
  const stopOwnJobs = startScheduler(ownJobs, project.clock, log, new Registry(), project.monotonic);

  return {
    url,
    async stop() {
      withdraw?.();
      const deadline = setTimeout(() => app.server.closeAllConnections(), SHUTDOWN_WAIT_MS);
      await Promise.all([app.close(), stopRunner?.()]);
      clearTimeout(deadline);
      stopOwnJobs();
      await features.flush().catch((error) => log.warn({ err: error }, "The last reads are not logged"));
      await stopSink?.();
      if (!has("jobs")) return;
      await settle(project).catch((error) => log.warn({ err: error }, "The inbox will be settled at the next start"));
    },
  };
}
