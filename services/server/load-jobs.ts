import { loadSnapshot } from "../../jobs/loads/snapshots.ts";
import { latestLoad } from "../../jobs/loads/switch.ts";
import { computeVectors, watchForNew } from "../../jobs/loads/vectors.ts";
import { sql } from "../../lib/clickhouse/sql.ts";
import type { ManagedSource } from "../../lib/features/managed-sources.ts";
import type { Project } from "../../lib/project/project.ts";
import type { Load } from "../../lib/store/loads.ts";
import { currentView } from "../../lib/store/read-view.ts";
import { SECOND } from "../../lib/time/duration.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Job } from "./scheduler.ts";

/** A load that failed its checks would fail again, so it waits for its next scheduled run. Other failures are retried. */
function rethrowUnlessInvalid(error: unknown): void {
  if (!(error instanceof UserError && error.code === "invalid")) throw error;
}

/** A load that has never run, or fell due while the server was down, is run at once. */
export async function loadJobs(project: Project): Promise<Job[]> {
  const { store, config } = project;
  const latest = (source: ManagedSource, kinds: Load["kind"][]): Promise<Load | undefined> =>
    store.use("schedule", async (db) => latestLoad(db, await currentView(db), source, sql`has(${kinds}, kind)`));
  const jobs: Job[] = [];
  async function add(
    source: ManagedSource,
    kind: Load["kind"],
    schedule: string,
    run: () => Promise<unknown>,
  ): Promise<void> {
    const lastRunAt = (await latest(source, [kind]))?.known_at;
    jobs.push({
      name: `${kind} ${source.name}`,
      schedule,
      lastRunAt,
      watchesItself: true,
      retryWithin: kind === "new" ? 10 * SECOND : undefined,
      run: () => run().catch(rethrowUnlessInvalid),
    });
  }
  for (const source of config.sources)
    if (source.schedule) await add(source, "load", source.schedule, () => loadSnapshot(project, source));
  for (const vector of config.vectors) {
    const { rebuild, partial } = vector.settings;
    await add(vector, "rebuild", rebuild, () => computeVectors(project, vector, "rebuild"));
    await add(vector, "new", "2s", watchForNew(project, vector));
    const refresh = async (): Promise<unknown> =>
      (await latest(vector, ["rebuild"])) && computeVectors(project, vector, "partial");
    if (partial) await add(vector, "partial", vector.feature.entry.refresh, refresh);
  }
  return jobs;
}
