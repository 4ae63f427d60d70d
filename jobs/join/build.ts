import { v4 as uuid } from "uuid";
import { sql } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import { columnsOf } from "../../lib/config/columns.ts";
import { type Dataset, datasetKey } from "../../lib/config/dataset.ts";
import { createExamplesTable } from "../../lib/datasets/examples.ts";
import type { Manifest } from "../../lib/datasets/manifest.ts";
import { hoursOfRevision, type Revision, readRevision, revisionKind } from "../../lib/datasets/revisions.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { claim } from "../../lib/store/ledger.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import { eventsOf, type Snapshot } from "../../lib/store/snapshot.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { alertsOver } from "../alerts/impact.ts";
import { matchRates } from "../health/report.ts";
import { updateHealth } from "../health/update.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { affectedHours } from "./affected-hours.ts";
import { computeHours } from "./compute.ts";
import type { Join } from "./context.ts";
import { settleFeatureTypes } from "./feature-types.ts";
import { openFeatures } from "./features.ts";
import { openJoin } from "./open-join.ts";
import type { Target } from "./slice.ts";
import { summarise } from "./summary.ts";
import { addTally, EMPTY_TALLY, type Tally } from "./tally.ts";
import { definitionHash, refuseIfChanged, withHashedUsers } from "./version.ts";
import { longestWindow } from "./windows.ts";

export interface BuildOptions {
  asOf?: number;
  /** Makes no new revision if nothing has happened that bears on the latest. */
  onlyIfAffected?: boolean;
  sliceRows?: number;
  onProgress?: OnProgress;
}

async function takeSnapshot(project: Project, wanted?: number): Promise<Required<Snapshot>> {
  const snapshot = await settleUpToNow(project);
  if (wanted === undefined || wanted <= snapshot.asOf) return { ...snapshot, asOf: wanted ?? snapshot.asOf };
  throw new Refusal(
    "invalid",
    `as_of ${formatTime(wanted)} is after ${formatTime(snapshot.asOf)}, up to which the store has every event. ` +
      "Outcomes that are still to come would count as negatives. Give an earlier time, or none.",
  );
}

async function readTallies(db: Db, revision?: Revision): Promise<Map<number, Tally>> {
  if (!revision) return new Map();
  const rows = await db.rows<{ hour: number; tally: string }>(sql`
    SELECT hour, tally FROM ${hoursOfRevision(revision)} ORDER BY hour`);
  return new Map(rows.map(({ hour, tally }) => [hour, JSON.parse(tally)]));
}

async function prepareTarget(join: Join, dataset: Dataset, types: Revision["featureTypes"]): Promise<Target> {
  const columns = columnsOf(join.definition, new Map(Object.entries(types)));
  return {
    table: await createExamplesTable(join.db, dataset, columns),
    columns,
    features: await openFeatures(join, types),
  };
}

async function hoursToCompute(join: Join, { previous, table }: Target, tallies: Map<number, Tally>): Promise<number[]> {
  const canShare = previous?.table === table && Date.parse(previous.manifest.as_of) <= join.cutoffs.asOf;
  if (canShare) return affectedHours(join, previous, tallies);
  const present = await join.db.column<number>(sql`SELECT DISTINCT hour FROM ${eventsOf(join.snapshot, "impression")}`);
  return [...new Set([...present, ...tallies.keys()])];
}

/** Undefined if another process published the next revision first. */
async function buildNext(
  project: Project,
  db: Db,
  dataset: Dataset,
  options: BuildOptions,
): Promise<Manifest | undefined> {
  const { onProgress = () => {}, sliceRows = SLICE_ROWS } = options;
  const previous = await readRevision(db, dataset);
  if (previous) refuseIfChanged(dataset, previous.manifest.definition);
  const snapshot = await takeSnapshot(project, options.asOf);
  const join = { ...(await openJoin(db, snapshot, dataset, previous, project.clock())), sliceRows };
  const { definition, cutoffs } = join;
  const featureTypes = await settleFeatureTypes(join, dataset.declaredTypes, previous?.featureTypes);
  const target = { ...(await prepareTarget(join, dataset, featureTypes)), previous };
  const tallies = await readTallies(db, previous);
  const hours = await hoursToCompute(join, target, tallies);
  if (previous && options.onlyIfAffected && hours.length === 0) return previous.manifest;

  const computed = await computeHours(join, target, hours, onProgress);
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
    definition_hash: definitionHash(definition),
    definition,
    exclude: dataset.exclude,
    columns: target.columns,
  };

  const entry = { dataset: datasetKey(dataset), revision: manifest.revision, build: uuid() };
  const rows = [...computed.hours].map(([hour, { run, tally }]) => ({
    ...entry,
    hour,
    run,
    tally: JSON.stringify(tally),
  }));
  await db.insert("dataset_hours", toJsonLines(rows));
  const revision: Revision = { manifest, table: target.table, horizon: cutoffs.horizon, featureTypes };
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
