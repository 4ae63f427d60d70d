import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { v7 as uuid } from "uuid";
import { sql } from "../../lib/clickhouse/sql.ts";
import { describesPerson } from "../../lib/events/row.ts";
import { type ManagedSource, managedSourcesOf } from "../../lib/features/managed-sources.ts";
import { show } from "../../lib/json/schema-errors.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { type Load, loadsOf } from "../../lib/store/loads.ts";
import { currentView } from "../../lib/store/read-view.ts";
import { defineRecords, type Records } from "../../lib/store/records.ts";
import { DAY, MINUTE, SECOND } from "../../lib/time/duration.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { LoadReport, ManagedSourceListing, Run, Version } from "../../schemas/types/api.ts";
import { evaluateLoad } from "../alerts/evaluate.ts";

const RUNS: Records<Run> = defineRecords("run", ({ seen_at }) => Date.parse(seen_at));
const HEARTBEAT = 5 * SECOND;
const LISTED = 20;

/** Names a key in a message. Messages are stored and go out in alerts, so a person's key is left out. */
export const nameKey = ({ entity }: ManagedSource, key: string): string =>
  describesPerson({ type: "attribute", entity }) ? `One ${entity}` : `The key ${show(key)}`;

/** Records a run from its start to its end, and alerts if it fails. `work` gets an empty folder. */
export async function track(
  project: Project,
  { name: source }: ManagedSource,
  kind: Load["kind"],
  onProgress: OnProgress,
  work: (folder: string, onProgress: OnProgress) => Promise<LoadReport>,
): Promise<LoadReport> {
  const { store, clock } = project;
  const started_at = formatTime(clock());
  // New entities may come every second, so only the latest of those runs is kept.
  const run: Run = {
    id: kind === "new" ? `new ${source}` : uuid(),
    source,
    kind,
    state: "running",
    started_at,
    seen_at: started_at,
  };
  const note = (changes: Partial<Run> = {}): Promise<void> =>
    store.withMutex("runs", () =>
      store.use("loads", (db) => RUNS.write(db, [Object.assign(run, changes, { seen_at: formatTime(clock()) })])),
    );
  const end = async (changes: Partial<Run>): Promise<void> => {
    await note({ ...changes, progress: undefined });
    await evaluateLoad(project, run);
  };
  await note();
  const folder = await mkdtemp(join(project.scratchDir, "load-"));
  const heartbeat = setInterval(() => note().catch(() => {}), HEARTBEAT);
  try {
    const report = await work(folder, (progress) => {
      run.progress = progress;
      onProgress(progress);
    });
    const hasMostlyFailed = (report.failed ?? 0) > report.changed;
    await end(hasMostlyFailed ? { state: "failed", report, message: report.failure } : { state: "loaded", report });
    return report;
  } catch (error) {
    // The engine's messages can quote stored data, and this one goes out in alerts.
    const { message, code } =
      error instanceof UserError ? error : { message: "The server's log has the cause.", code: "" };
    await end({ state: code === "invalid" ? "refused" : "failed", message }).catch(() => {});
    throw error;
  } finally {
    clearInterval(heartbeat);
    await rm(folder, { recursive: true, force: true });
  }
}

export function listManagedSources({ store, config, clock }: Project): Promise<ManagedSourceListing[]> {
  return store.use("loads", async (db) => {
    const [view, listings] = [await currentView(db), [] as ManagedSourceListing[]];
    const runs = (await RUNS.read(db, clock() - 8 * DAY))
      .map(
        (run): Run =>
          run.state === "running" && Math.abs(clock() - Date.parse(run.seen_at)) > MINUTE
            ? { ...run, state: "interrupted" }
            : run,
      )
      .sort((a, b) => b.started_at.localeCompare(a.started_at) || b.id.localeCompare(a.id));
    for (const { name, owner, entity, attributes } of managedSourcesOf(config)) {
      const vector = config.vectors.find((one) => one.name === name);
      const versions = await db.rows<Version>(sql`
        SELECT batch AS version, kind, fromUnixTimestamp64Milli(as_of, 'UTC') AS as_of,
          fromUnixTimestamp64Milli(known_at, 'UTC') AS known_at, keys, written, model_version
        FROM ${loadsOf(view, { entity, attributes })} ORDER BY known_at DESC LIMIT ${LISTED}`);
      listings.push({
        ...{ name, owner, entity, attributes, versions, type: vector ? "vector" : "snapshot" },
        schedule: vector?.settings.rebuild ?? config.sources.find((one) => one.name === name)?.schedule ?? null,
        runs: runs
          .filter(({ source }) => source === name)
          .filter(({ state }, index) => index < LISTED || state === "running"),
      });
    }
    return listings;
  });
}

export function findManagedSource<Kind extends ManagedSource>(sources: Kind[], what: string, name: string): Kind {
  const found = sources.find((source) => source.name === name);
  if (found) return found;
  const known = sources.map((source) => source.name).join(", ") || "none is declared";
  throw new UserError(
    "not_found",
    `There is no ${what} ${JSON.stringify(name)} (known: ${known}). A server reads its configuration at its start.`,
  );
}
