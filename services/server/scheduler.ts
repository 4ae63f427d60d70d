import type { FastifyBaseLogger } from "fastify";
import { Counter, Gauge, type Registry } from "prom-client";
import type { JobStatus } from "../../jobs/alerts/job-rules.ts";
import { isDuration, MINUTE, SECOND } from "../../lib/time/duration.ts";
import type { Clock } from "../../lib/time/instant.ts";
import { MIN_JUMP } from "../../lib/time/leaps.ts";
import { nextRun } from "../../lib/time/schedule.ts";
import { UserError } from "../../lib/user-error.ts";

export interface Job {
  name: string;
  /** An interval, a cron line, or a function that gives the milliseconds from the end of one run to the next. */
  schedule: string | (() => number);
  /** Without it the job is due at once. */
  lastRunAt?: number;
  /** The longest wait after a failure. */
  retryWithin?: number;
  /** The job may run for hours and raises its own alerts, so it is never reported as overdue or failed. */
  watchesItself?: boolean;
  run(statuses: JobStatus[]): Promise<unknown>;
}

const LONGEST_RETRY_WAIT = 10 * MINUTE;
const TICK_MS = 50;

const dueAfter = ({ schedule }: Job, moment: number): number =>
  typeof schedule === "string" ? nextRun(schedule, moment) : moment + schedule();

const isCron = ({ schedule }: Job): boolean => typeof schedule === "string" && !isDuration(schedule);

/** A run that is recorded in the future was made while the clock was ahead, and does not count. */
function firstDue(job: Job, now: number): number {
  const { lastRunAt } = job;
  return lastRunAt === undefined || lastRunAt > now + 2 * MIN_JUMP ? now : Math.max(now, dueAfter(job, lastRunAt));
}

/**
 * Returns a function that starts the jobs that are due and resolves when those end. A job never overlaps itself.
 * Intervals are measured by `monotonic`, and cron lines follow `timeOfDay`.
 */
export function createScheduler(
  jobs: Job[],
  timeOfDay: Clock,
  log: FastifyBaseLogger,
  registry: Registry,
  monotonic: Clock = timeOfDay,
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
    dueAt: firstDue(job, timeOfDay()),
    running: false,
    succeeded: false,
  }));
  let offset = timeOfDay() - monotonic();

  /** The time of day. If it has stepped relative to the monotonic clock, the jobs' due times are shifted to match. */
  function clock(): number {
    const now = timeOfDay();
    const step = now - monotonic() - offset;
    if (Math.abs(step) < SECOND) return now;
    offset += step;
    for (const state of states) {
      const { job, dueAt, running, failure } = state;
      if (failure) failure.since += step;
      const moved = dueAt + step;
      // After a jump back, run every job now: what they produced while the clock was ahead is out of date.
      if (step < -MIN_JUMP) state.dueAt = Math.min(moved, now);
      else state.dueAt = isCron(job) && !running && !failure ? Math.max(dueAt, Math.min(moved, now)) : moved;
    }
    return now;
  }

  const watched = states.filter(({ job }) => !job.watchesItself);
  const overdue = new Gauge({
    name: "joinery_job_overdue_seconds",
    help: "How long a job has been due without ending.",
    ...metric,
    collect(): void {
      const now = clock();
      for (const { name, dueAt } of watched) overdue.set({ job_name: name }, Math.max(0, now - dueAt) / SECOND);
    },
  });
  // Start each counter at 0, so that Prometheus sees the first failure as an increase.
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
      const now = clock();
      const { since = now, count = 0 } = state.failure ?? {};
      // The engine's messages can quote stored data, and this one goes out in alerts.
      const message = error instanceof UserError ? error.message : "The server's log has the cause.";
      state.failure = { since, count: count + 1, message };
      state.dueAt = now + Math.min(SECOND * 2 ** count, job.retryWithin ?? LONGEST_RETRY_WAIT);
    } finally {
      state.running = false;
    }
  }

  return async () => {
    const now = clock();
    await Promise.all(states.filter(({ dueAt, running }) => !running && dueAt <= now).map(run));
  };
}

/** Runs the jobs until the function that it returns is called. */
export function startScheduler(...parameters: Parameters<typeof createScheduler>): () => void {
  const ticker = setInterval(createScheduler(...parameters), TICK_MS);
  return () => clearInterval(ticker);
}
