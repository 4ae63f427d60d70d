import { setTimeout as sleep } from "node:timers/promises";
import type { FastifyBaseLogger } from "fastify";
import { Gauge, Registry } from "prom-client";
import type { Project } from "../../lib/project/project.ts";
import { SECOND } from "../../lib/time/duration.ts";
import { joinElection } from "./election.ts";
import { type Job, startScheduler } from "./scheduler.ts";

const ELECTION_MS = SECOND;

/** Runs the scheduled jobs while this process leads, until the function that it returns is called. */
export function startRunner(
  project: Project,
  jobsOf: () => Promise<Job[]>,
  log: FastifyBaseLogger,
  registry: Registry,
): () => Promise<void> {
  const election = joinElection(project.store);
  const stopping = new AbortController();
  const leading = new Gauge({
    name: "joinery_runs_jobs",
    help: "1 in the process that runs the jobs.",
    registers: [registry],
  });
  let stepDown: (() => void) | undefined;

  async function takeOver(): Promise<() => void> {
    // The jobs' metrics are registered only while this process leads. On a standby they would look like stalled jobs.
    const own = new Registry();
    const stop = startScheduler(await jobsOf(), project.clock, log, own, project.monotonic);
    const names = own.getMetricsAsArray().map(({ name }) => name);
    for (const name of names) registry.registerMetric(own.getSingleMetric(name) as Gauge);
    leading.set(1);
    log.info("This process now runs the scheduled jobs");
    return () => {
      stop();
      for (const name of names) registry.removeSingleMetric(name);
      leading.set(0);
      stepDown = undefined;
    };
  }

  async function follow(): Promise<void> {
    while (!stopping.signal.aborted) {
      try {
        if (await election.leads()) stepDown ??= await takeOver();
        else stepDown?.();
      } catch (error) {
        // A leader that cannot reach the store keeps running its jobs, so that their failures raise alerts.
        log.warn({ err: error }, "Cannot tell which process is to run the jobs");
      }
      await sleep(ELECTION_MS, undefined, { signal: stopping.signal }).catch(() => {});
    }
    stepDown?.();
    await election.resign().catch(() => {});
  }

  const following = follow();
  return () => {
    stopping.abort();
    return following;
  };
}
