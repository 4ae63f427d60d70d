import { isFiring } from "../../lib/alerts/alert.ts";
import { parseDuration, roughDuration } from "../../lib/time/duration.ts";
import type { Verdicts, Watch } from "./verdicts.ts";

/** What a scheduler knows of a job since its process started. */
export interface JobStatus {
  name: string;
  /** Since when it has been due or running. */
  dueAt: number;
  succeeded: boolean;
  failure?: { since: number; count: number; message: string };
}

type Trouble = { from: number; summary: string } | undefined;

const lasted = (since: number, { now, tuning }: Watch): boolean => now - since >= parseDuration(tuning.after);

export const JOB_RULES = {
  job_failed: ({ name, failure }: JobStatus, watch: Watch): Trouble =>
    failure && failure.count >= watch.tuning.min_sample && lasted(failure.since, watch)
      ? {
          from: failure.since,
          summary: `The job ${name} has failed ${failure.count} times in a row. ${failure.message}`,
        }
      : undefined,
  job_overdue: ({ name, dueAt }: JobStatus, watch: Watch): Trouble =>
    lasted(dueAt, watch)
      ? { from: dueAt, summary: `The job ${name} was due ${roughDuration(watch.now - dueAt)} ago and has not ended.` }
      : undefined,
};

/** A restart forgets a job's failures, so an alert is resolved only once the job has succeeded. */
export function watchJobs(
  troubleOf: (job: JobStatus, watch: Watch) => Trouble,
  jobs: JobStatus[],
  watch: Watch,
): Verdicts {
  const watched = jobs.filter(({ name }) => !watch.tuning.ignore.some(({ job }) => job === name));
  const firing = watch.alerts.filter(isFiring);
  return {
    found: watched.flatMap((job) => {
      const trouble = firing.some(({ slice }) => slice.job === job.name) ? undefined : troubleOf(job, watch);
      return trouble ? { rule: watch.rule, slice: { job: job.name }, new_release: false, ...trouble } : [];
    }),
    ended: firing.flatMap((alert): Verdicts["ended"] => {
      const job = watched.find(({ name }) => name === alert.slice.job);
      if (!job) return [[alert, "dropped"]];
      return job.succeeded && !job.failure && !troubleOf(job, watch) ? [[alert, "recovered"]] : [];
    }),
  };
}
