import type { FastifyBaseLogger } from "fastify";
import { Counter, Gauge, type Registry } from "prom-client";
import type { JobStatus } from "../../jobs/alerts/job-rules.ts";
import { Refusal } from "../../lib/refusal.ts";
import { MINUTE, SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";
import { nextRun } from "../../lib/time/schedule.ts";

export interface Job {
  name: string;
  /** An interval, a cron line, or what gives the milliseconds from the end of one run to the next. */
  schedule: string | (() => number);
  /** Without it the job is due at once. */
  lastRunAt?: number;
  /** The longest wait after a failure. */
  retryWithin?: number;
  /** It may run for hours, and raises an alert of its own. */
  watchesItself?: boolean;
  run(statuses: JobStatus[]): Promise<unknown>;
}

const LONGEST_RETRY_WAIT = 10 * MINUTE;
const TICK_MS = 50;

const dueAfter = ({ schedule }: Job, moment: number): number =>
  typeof schedule === "string" ? nextRun(schedule, moment) : moment + schedule();

/** Returns a function that starts the jobs that are due and resolves when those end. A job never overlaps itself. */
export function createScheduler(
  jobs: Job[],
  clock: Clock,
  log: FastifyBaseLogger,
  registry: Registry,
): () => Promise<void> {
  // Not `job`, which Prometheus puts on every series itself.
  const metric = { labelNames: ["job_name"], registers: [registry] };
  const failed = new Counter({ name: "joinery_job_failures_total", help: "Runs of a job that failed.", ...metric });
  const succeeded = new Gauge({
    name: "joinery_job_last_success_seconds",
    help: "When a job last succeeded.",
    ...metric,
  });
  const states = jobs.map((job): JobStatus & { job: Job; running: boolean } => ({
    job,
    name: job.name,
    dueAt: Math.max(clock(), job.lastRunAt === undefined ? 0 : dueAfter(job, job.lastRunAt)),
    running: false,
    succeeded: false,
  }));
  const watched = states.filter(({ job }) => !job.watchesItself);
  const overdue = new Gauge({
    name: "joinery_job_overdue_seconds",
    help: "How long a job has been due without ending.",
    ...metric,
    collect(): void {
      for (const { name, dueAt } of watched) overdue.set({ job_name: name }, Math.max(0, clock() - dueAt) / SECOND);
    },
  });
  // So that the first failure shows as an increase.
  for (const { name } of jobs) failed.inc({ job_name: name }, 0);

  async function run(state: (typeof states)[number]): Promise<void> {
    const { job } = state;
    state.running = true;
    try {
      await job.run(watched);
      succeeded.set({ job_name: job.name }, clock() / SECOND);
      Object.assign(state, { succeeded: true, failure: undefined, dueAt: dueAfter(job, clock()) });
    } catch (error) {
      failed.inc({ job_name: job.name });
      log.error({ err: error, job: job.name }, "A job failed and will be tried again");
      const { since = clock(), count = 0 } = state.failure ?? {};
      // The engine's messages can quote stored data, and this one goes out in alerts.
      const message = error instanceof Refusal ? error.message : "The server's log has the cause.";
      state.failure = { since, count: count + 1, message };
      state.dueAt = clock() + Math.min(SECOND * 2 ** count, job.retryWithin ?? LONGEST_RETRY_WAIT);
    } finally {
      state.running = false;
    }
  }

  return async () => {
    await Promise.all(states.filter(({ dueAt, running }) => !running && dueAt <= clock()).map(run));
  };
}

/** Runs the jobs until the function that it returns is called. */
export function startScheduler(...parameters: Parameters<typeof createScheduler>): () => void {
  const ticker = setInterval(createScheduler(...parameters), TICK_MS);
  return () => clearInterval(ticker);
}
