import type { FastifyBaseLogger } from "fastify";
import { Counter, Gauge, type Registry } from "prom-client";
import { MINUTE, SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";
import { nextRun } from "../../lib/time/schedule.ts";

export interface Job {
  name: string;
  /** An interval or a cron line. */
  schedule: string;
  /** Without it the job is due at once. */
  lastRunAt?: number;
  run(): Promise<unknown>;
}

const LONGEST_RETRY_WAIT = 10 * MINUTE;

/** Returns a function that starts the jobs that are due and resolves when those end. A job never overlaps itself. */
export function createScheduler(
  jobs: Job[],
  clock: Clock,
  log: FastifyBaseLogger,
  registry: Registry,
): () => Promise<void> {
  const metric = { labelNames: ["job"], registers: [registry] };
  const failed = new Counter({ name: "joinery_job_failures_total", help: "Runs of a job that failed.", ...metric });
  const succeeded = new Gauge({
    name: "joinery_job_last_success_seconds",
    help: "When a job last succeeded.",
    ...metric,
  });
  const states = jobs.map((job) => ({
    job,
    dueAt: job.lastRunAt === undefined ? 0 : nextRun(job.schedule, job.lastRunAt),
    failures: 0,
  }));

  async function run(state: (typeof states)[number]): Promise<void> {
    const { job } = state;
    state.dueAt = Infinity;
    try {
      await job.run();
      succeeded.set({ job: job.name }, clock() / SECOND);
      state.failures = 0;
      state.dueAt = nextRun(job.schedule, clock());
    } catch (error) {
      failed.inc({ job: job.name });
      log.error({ err: error, job: job.name }, "A job failed and will be tried again");
      state.dueAt = clock() + Math.min(SECOND * 2 ** state.failures++, LONGEST_RETRY_WAIT);
    }
  }

  return async () => {
    await Promise.all(states.filter(({ dueAt }) => dueAt <= clock()).map(run));
  };
}
