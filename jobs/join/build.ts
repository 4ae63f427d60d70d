import { v4 as uuid } from "uuid";
import { isIn, sql } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import { columnsOf } from "../../lib/config/columns.ts";
import { type Dataset, datasetKey } from "../../lib/config/dataset.ts";
import { createExamplesTable } from "../../lib/datasets/examples.ts";
import type { Manifest } from "../../lib/datasets/manifest.ts";
import { type Revision, readRevision, revisionKind } from "../../lib/datasets/revisions.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { claim } from "../../lib/store/ledger.ts";
import { formatOf } from "../../lib/store/migrate.ts";
import { deleteRows } from "../../lib/store/remove.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import { eventsOf, type TimedSnapshot } from "../../lib/store/snapshot.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { alertsOver } from "../alerts/impact.ts";
import { matchRates } from "../health/report.ts";
import { updateHealth } from "../health/update.ts";
import { settleToWatermark } from "../settle/watermark.ts";
import { affectedHours } from "./affected-hours.ts";
import { computeHours, type Plan } from "./compute.ts";
import type { Join } from "./context.ts";
import { settleFeatureTypes } from "./feature-types.ts";
import { openJoin } from "./open-join.ts";
import { summarise } from "./summary.ts";
import { addTally, EMPTY_TALLY, readHours, type Tally } from "./tally.ts";
import { definitionHash, refuseIfChanged, withHashedUsers } from "./version.ts";
import { longestWindow } from "./windows.ts";

export interface BuildOptions {
  asOf?: number;
  /** Makes no new revision if nothing has happened that bears on the latest. */
  onlyIfAffected?: boolean;
  sliceRows?: number;
  onProgress?: OnProgress;
}

async function takeSnapshot(project: Project, wanted?: number, previous?: Revision): Promise<TimedSnapshot> {
  const limit = Math.min(wanted ?? Infinity, project.clock());
  const snapshot = await settleToWatermark(project, limit);
  // What was whole for the revision before is whole still.
  const asOf = Math.max(snapshot.asOf, Math.min(limit, previous ? Date.parse(previous.manifest.as_of) : 0));
  if (wanted === undefined || wanted === asOf) return { ...snapshot, asOf };
  throw new Refusal(
    "invalid",
    `as_of ${formatTime(wanted)} is after ${formatTime(asOf)}, up to which the store has every event. ` +
      "Outcomes that are still to come would count as negatives. Give an earlier time, or none.",
  );
}

async function hoursToCompute(join: Join, { previous, table }: Plan, tallies: Map<number, Tally>): Promise<number[]> {
  const canShare =
    previous?.format && previous.table === table && Date.parse(previous.manifest.as_of) <= join.cutoffs.asOf;
  if (canShare) return affectedHours(join, previous, tallies);
  const present = await join.db.column<number>(sql`SELECT DISTINCT hour FROM ${eventsOf(join.snapshot, "impression")}`);
  return [...new Set([...present, ...tallies.keys()])];
}

/** Undefined if another process published the next revision first, or removed events meanwhile. */
async function buildNext(
  project: Project,
  db: Db,
  dataset: Dataset,
  options: BuildOptions,
): Promise<Manifest | undefined> {
  const { onProgress = () => {}, sliceRows = SLICE_ROWS } = options;
  const previous = await readRevision(db, dataset);
  if (previous) refuseIfChanged(dataset, previous.manifest.definition);
  const snapshot = await takeSnapshot(project, options.asOf, previous);
  const join = { ...(await openJoin(db, snapshot, dataset, previous, project.clock())), sliceRows };
  const { definition, cutoffs } = join;
  const featureTypes = await settleFeatureTypes(join, dataset.declaredTypes, previous?.featureTypes);
  const columns = columnsOf(definition, new Map(Object.entries(featureTypes)));
  const plan: Plan = {
    table: await createExamplesTable(project.store, dataset, columns),
    columns,
    featureTypes,
    previous: previous && { ...previous, hours: await readHours(db, previous) },
  };
  const tallies = new Map([...(plan.previous?.hours ?? [])].map(([hour, { tally }]) => [hour, tally]));
  const hours = await hoursToCompute(join, plan, tallies);
  if (previous && options.onlyIfAffected && hours.length === 0) return previous.manifest;

  const computed = await computeHours(project.store, join, plan, hours, onProgress);
  for (const [hour, { tally }] of computed.hours) tallies.set(hour, tally);
  const total = [...tallies.values()].reduce(addTally, EMPTY_TALLY);
  const span = total.rows
    ? { from: total.firstShownAt, to: Number(total.lastShownAt) + longestWindow(definition) + 1 }
    : {};
  await updateHealth(project, onProgress);
  const manifest: Manifest = {
    dataset: dataset.name,
    version: dataset.version,
    revision: (previous?.manifest.revision ?? 0) + 1,
    owner: dataset.owner,
    as_of: formatTime(snapshot.asOf),
    position: snapshot.position,
    built_at: formatTime(project.clock()),
    ...summarise(definition, total, computed.labelsChanged),
    ...(await matchRates(db, span, project.clock())),
    alerts: total.rows ? await alertsOver(db, dataset, Number(total.firstShownAt), Number(total.lastShownAt)) : [],
    hours: { computed: hours.length, shared: tallies.size - hours.length },
    altered: [],
    expired_at: null,
    definition_hash: definitionHash(definition),
    definition,
    exclude: dataset.exclude,
    columns,
  };

  if (await join.isPurged()) {
    await deleteRows(
      project.store,
      plan.table,
      isIn(sql`_run`, [...new Set([...computed.hours.values()].map(({ run }) => run))]),
    );
    return undefined;
  }
  const entry = { dataset: datasetKey(dataset), revision: manifest.revision, build: uuid() };
  const rows = [...computed.hours].map(([hour, { run, tally }]) => ({
    ...entry,
    hour,
    run,
    tally: JSON.stringify(tally),
  }));
  await db.insert("dataset_hours", toJsonLines(rows));
  const revision: Revision = {
    manifest,
    table: plan.table,
    horizon: cutoffs.horizon,
    featureTypes,
    format: formatOf(),
  };
  const { won } = await claim(db, revisionKind(dataset), manifest.revision, revision, entry.build);
  return won ? manifest : undefined;
}

/** Builds and publishes the next revision of a dataset. Builds run one at a time, which bounds their memory. */
export function buildDataset(project: Project, dataset: Dataset, options: BuildOptions = {}): Promise<Manifest> {
  const { store, hashUser } = project;
  return store.inTurn("build", async () => {
    for (;;) {
      const manifest = await store.use("build", (db) =>
        buildNext(project, db, withHashedUsers(dataset, hashUser), options),
      );
      if (manifest) return manifest;
    }
  });
}
