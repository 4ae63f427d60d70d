import { updateHealth } from "../../jobs/health/update.ts";
import { buildDataset } from "../../jobs/join/build.ts";
import { settle } from "../../jobs/settle/settle.ts";
import { sweepInbox } from "../../jobs/settle/sweep.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import { readRevision } from "../../lib/datasets/revisions.ts";
import type { Project } from "../../lib/project/project.ts";
import type { Job } from "./scheduler.ts";

/** What a server does by itself. A build that fell due while it was down is run at once. */
export async function scheduledJobs(project: Project): Promise<Job[]> {
  const jobs: Job[] = [
    { name: "settle", schedule: "1s", run: () => settle(project).then(() => sweepInbox(project)) },
    { name: "health", schedule: "1m", run: () => updateHealth(project) },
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
