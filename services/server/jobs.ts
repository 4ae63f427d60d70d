import type { FastifyBaseLogger } from "fastify";
import { evaluateJobs } from "../../jobs/alerts/evaluate.ts";
import type { JobStatus } from "../../jobs/alerts/job-rules.ts";
import { notify, pingHeartbeat } from "../../jobs/alerts/notify.ts";
import { buildDataset } from "../../jobs/datasets/build.ts";
import { checkFeatureHealth } from "../../jobs/monitor/features.ts";
import { checkCounts, checkFields } from "../../jobs/monitor/health.ts";
import { applyErasures } from "../../jobs/privacy/erase.ts";
import { applyRetention, ClockInDoubt } from "../../jobs/retention/retention.ts";
import { settle } from "../../jobs/settle/settle.ts";
import { sweepInbox } from "../../jobs/settle/sweep.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import { readRevision } from "../../lib/datasets/revisions.ts";
import { invocation } from "../../lib/invocation.ts";
import type { Keyring } from "../../lib/project/keyring.ts";
import type { Project } from "../../lib/project/project.ts";
import { HOUR, MINUTE, SECOND } from "../../lib/time/duration.ts";
import type { FeatureService } from "../features/service.ts";
import { loadJobs } from "./load-jobs.ts";
import type { Job } from "./scheduler.ts";

const PROMPT_RETRY = 2 * SECOND;

/** Raises alerts about the other jobs and notifies the receivers. Its own health shows in the external heartbeat. */
function alertsJob(project: Project, site: () => string, log: FastifyBaseLogger, ownJobs: JobStatus[]): Job {
  let pingedAt = -Infinity;
  return {
    name: "alerts",
    schedule: "10s",
    async run(statuses) {
      await evaluateJobs(project, [...statuses, ...ownJobs]);
      await notify(project, site());
      if (project.monotonic() - pingedAt < MINUTE) return;
      pingedAt = project.monotonic();
      const failure = await pingHeartbeat(project);
      if (failure) log.warn(`The heartbeat failed. ${failure}`);
    },
  };
}

/**
 * The jobs that only the elected process runs. A build that fell due while the server was down is run at once. `ownJobs`
 * are the statuses of this process's other jobs, for the alerts job to watch.
 */
export async function scheduledJobs(
  project: Project,
  site: () => string,
  log: FastifyBaseLogger,
  ownJobs: JobStatus[] = [],
): Promise<Job[]> {
  const jobs: Job[] = [
    {
      name: "settle",
      schedule: "1s",
      retryWithin: 10 * SECOND,
      run: () => settle(project).then(() => sweepInbox(project)),
    },
    // The first run waits, so that apps can reconnect after a restart before they count as silent.
    { name: "health", schedule: "1m", lastRunAt: project.clock() + MINUTE, run: () => checkCounts(project) },
    { name: "fields", schedule: "5m", lastRunAt: project.clock(), run: () => checkFields(project) },
    { name: "features", schedule: "5m", lastRunAt: project.clock() + MINUTE, run: () => checkFeatureHealth(project) },
    alertsJob(project, site, log, ownJobs),
    ...(await loadJobs(project)),
  ];
  for (const dataset of project.config.datasets) {
    if (!dataset.schedule) continue;
    const latest = await project.store.use("schedule", (db) => readRevision(db, dataset));
    jobs.push({
      name: `build ${datasetKey(dataset)}`,
      schedule: dataset.schedule,
      lastRunAt: latest && Date.parse(latest.manifest.built_at),
      run: () => buildDataset(project, dataset, { onlyIfAffected: true }),
    });
  }
  return jobs;
}

/** Updates the online store: often while events are arriving, and less often when idle. */
export function onlineJob({ updater }: FeatureService): Job {
  let [position, hasMoved] = [0, false];
  return {
    name: "online",
    schedule: () => (hasMoved ? 30 : 250),
    retryWithin: PROMPT_RETRY,
    async run() {
      const reached = await updater.update();
      [position, hasMoved] = [reached, reached > position];
    },
  };
}

/** Flushes the log of reads. It also copies its scheduler's job statuses into `statuses`, for the alerts job. */
export const readLogJob = ({ flush }: FeatureService, statuses: JobStatus[]): Job => ({
  name: "log of reads",
  schedule: "1s",
  retryWithin: PROMPT_RETRY,
  run(current) {
    statuses.splice(0, Infinity, ...current);
    return flush();
  },
});

/** Retention first runs soon after a start, since a laptop's server may never be up for hours. */
export function privacyJobs(project: Project, { updater }: FeatureService): Job[] {
  let hasRun = false;
  return [
    { name: "erasure", schedule: "1m", run: () => applyErasures(project, updater) },
    {
      name: "retention",
      schedule: () => (hasRun ? 6 * HOUR : 5 * MINUTE),
      lastRunAt: project.clock(),
      async run() {
        try {
          await applyRetention(project, updater);
          hasRun = true;
        } catch (error) {
          // A doubtful clock has its own alert, so it does not count as a failure of this job.
          if (!(error instanceof ClockInDoubt)) throw error;
          hasRun = false;
        }
      },
    },
  ];
}

/** Shares what this process sees of the clock. While the store is unreachable, the process keeps time by itself. */
export function clockJob({ steady }: Project, log: FastifyBaseLogger): Job {
  let wasInDoubt = false;
  return {
    name: "clock",
    schedule: () => SECOND,
    async run() {
      const isInDoubt = steady.isInDoubt();
      if (isInDoubt && !wasInDoubt)
        log.warn(`This machine's clock has jumped. \`${invocation()} clock\` shows what that means`);
      wasInDoubt = isInDoubt;
      await steady.syncIfDue().catch(() => {});
    },
  };
}

/** Another process or a restore may add and revoke keys. While the store is unreachable, the last known keys stay valid. */
export const keysJob = ({ store }: Project, { refresh }: Keyring): Job => ({
  name: "keys",
  schedule: "5s",
  run: () => store.use("keys", refresh).catch(() => {}),
});
