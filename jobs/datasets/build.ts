import { v4 as uuid } from "uuid";
import { isIn, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { type Column, columnsOf } from "../../lib/config/columns.ts";
import { type Dataset, datasetKey } from "../../lib/config/dataset.ts";
import { createExamplesTable } from "../../lib/datasets/examples.ts";
import {
  EXAMPLE_RULES_VERSION,
  type Revision,
  readLastBuilt,
  readRevision,
  revisionKind,
} from "../../lib/datasets/revisions.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { insertIfAbsent } from "../../lib/store/commit-log.ts";
import { newestFormat } from "../../lib/store/migrate.ts";
import { eventsOf, type TimedReadView } from "../../lib/store/read-view.ts";
import { deleteRows } from "../../lib/store/remove.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import type { SureTime } from "../../lib/time/doubts.ts";
import { formatTime } from "../../lib/time/instant.ts";
import type { Manifest } from "../../schemas/types/api.ts";
import { alertsOver } from "../alerts/impact.ts";
import { matchRates } from "../health/report.ts";
import { updateHealth } from "../health/update.ts";
import { affectedHours } from "../join/affected-hours.ts";
import { type Computed, computeHours, type Plan } from "../join/compute.ts";
import type { JoinContext } from "../join/context.ts";
import { resolveFeatureTypes } from "../join/feature-types.ts";
import { addStats, type BuiltHours, EMPTY_STATS, insertHours, readHours } from "../join/hour-stats.ts";
import { openJoin } from "../join/open-join.ts";
import { definitionHash, withHashedUsers } from "../join/version.ts";
import { longestWindow } from "../join/windows.ts";
import { atPosition, takeView } from "./build-view.ts";
import { findClockWarnings } from "./clock-warnings.ts";
import { findDeadColumns } from "./dead-columns.ts";
import { checkDefinition, withdrawBefore } from "./definition-guard.ts";
import { summarise } from "./summary.ts";

export interface BuildOptions {
  asOf?: number;
  /** Sees only the batches up to this one. With an earlier build's `as_of`, that reproduces the build. */
  position?: number;
  /** Makes no new revision if nothing has happened that affects the latest. */
  onlyIfAffected?: boolean;
  sliceRows?: number;
  onProgress?: OnProgress;
}

/** Why a build can take no hour from the revision before it, or null if it can. */
function whyRebuilt(
  view: TimedReadView,
  { table, columns }: Plan,
  previous: Revision,
  isCorrection: boolean,
): string | null {
  if (isCorrection) return "The definition was corrected, and the revisions before this one were withdrawn.";
  // The definition is the same, so only a release that copies other fields to examples can have changed the names.
  const namesOf = (all: Column[]): string =>
    all
      .map(({ name }) => name)
      .toSorted()
      .join();
  if (previous.rules !== EXAMPLE_RULES_VERSION)
    return "The revision before was built by an earlier release, with other rules for labels and features. See the changelog.";
  if (namesOf(previous.manifest.columns) !== namesOf(columns))
    return "The revision before was built by an earlier release, with other columns. See the changelog.";
  if (previous.table !== table) return "A feature has had its first value, which settled its type.";
  const { as_of, position } = previous.manifest;
  return Date.parse(as_of) > view.asOf || position > view.position
    ? "It sees the store at an earlier point than the revision before did."
    : null;
}

/** The hours that have impressions, or had some in the revision before. */
async function allHours({ db, view }: JoinContext, before: BuiltHours): Promise<number[]> {
  const present = await db.column<number>(sql`SELECT DISTINCT hour FROM ${eventsOf(view, "impression")}`);
  return [...new Set([...present, ...before.keys()])];
}

/** What the version's earlier revisions mean for this build. */
interface History {
  /** The revision that was built last. */
  previous?: Revision;
  /** The revision that a pull gets. It differs from `previous` after a build as of a past time. */
  latest?: Revision;
  previousHours: BuiltHours;
  /** The definition was corrected in place, so nothing of `previous` is kept. */
  isCorrection: boolean;
}

/** A build between choosing its view of the store and publishing. */
interface Build extends History {
  dataset: Dataset;
  options: BuildOptions;
  sure: SureTime;
  join: JoinContext & { view: TimedReadView };
  plan: Plan;
  rebuiltBecause: string | null;
}

async function readHistory(db: Db, dataset: Dataset): Promise<History> {
  const [previous, latest] = [await readLastBuilt(db, dataset), await readRevision(db, dataset)];
  const isCorrection = await checkDefinition(db, dataset, previous);
  return { previous, latest, isCorrection, previousHours: previous ? await readHours(db, previous) : new Map() };
}

/** Fixes what the build sees of the store, the types of its columns and the table that it writes. */
async function planBuild(
  project: Project,
  db: Db,
  dataset: Dataset,
  options: BuildOptions,
  history: History,
): Promise<Build> {
  const { previous, latest, previousHours, isCorrection } = history;
  const kept = isCorrection ? undefined : previous;
  const sure = await project.steady.sureTime();
  const view = atPosition(await takeView(project, sure, options.asOf, latest), options);
  const opened = await openJoin(db, view, dataset, kept, project.clock());
  const join = { ...opened, view, sliceRows: options.sliceRows ?? SLICE_ROWS };
  const featureTypes = await resolveFeatureTypes(join, dataset.declaredTypes, kept?.featureTypes);
  const columns = columnsOf(join.definition, new Map(Object.entries(featureTypes)));
  const table = await createExamplesTable(project.store, dataset, columns);
  const plan = { table, columns, featureTypes, previous: kept && { ...kept, hours: previousHours } };
  return {
    ...history,
    dataset,
    options,
    sure,
    join,
    plan,
    rebuiltBecause: previous ? whyRebuilt(view, plan, previous, isCorrection) : null,
  };
}

/** The hours to compute. All others are shared with the revision before. */
function chooseHours({ join, previous, previousHours, rebuiltBecause }: Build): Promise<number[]> {
  if (!previous || rebuiltBecause) return allHours(join, previousHours);
  return affectedHours(join, previous, new Map([...previousHours].map(([hour, { stats }]) => [hour, stats])));
}

const isUpToDate = ({ previous, latest, rebuiltBecause }: Build, hours: number[]): boolean =>
  hours.length === 0 && !rebuiltBecause && previous?.manifest.revision === latest?.manifest.revision;

/** The revision's record, with its manifest. `hours` are those that were chosen. */
async function describeRevision(
  project: Project,
  build: Build,
  hours: number[],
  computed: Computed,
): Promise<Revision> {
  const { dataset, options, join, plan } = build;
  const { db, view, definition, cutoffs } = join;
  const built: BuiltHours = new Map([...build.previousHours, ...computed.hours]);
  const total = [...built.values()].map(({ stats }) => stats).reduce(addStats, EMPTY_STATS);
  const span = total.rows
    ? { from: total.firstShownAt, to: Number(total.lastShownAt) + longestWindow(definition) + 1 }
    : {};
  const deadColumns = total.rows ? await findDeadColumns(join, plan, built, total) : [];
  const clockWarnings = await findClockWarnings(join, build.sure, options.asOf !== undefined);
  const manifest: Manifest = {
    dataset: dataset.name,
    version: dataset.version,
    revision: (build.previous?.manifest.revision ?? 0) + 1,
    owner: dataset.owner,
    as_of: formatTime(view.asOf),
    position: view.position,
    built_at: formatTime(project.clock()),
    ...summarise(definition, total, computed.labelsChanged),
    warnings: [...clockWarnings, ...deadColumns],
    ...(await matchRates(db, span, project.clock())),
    alerts: total.rows ? await alertsOver(db, dataset, Number(total.firstShownAt), Number(total.lastShownAt)) : [],
    hours: { computed: hours.length, shared: built.size - hours.length },
    rebuilt_because: build.rebuiltBecause,
    altered: [],
    expired_at: null,
    definition_hash: definitionHash(definition),
    definition,
    exclude: dataset.exclude,
    columns: plan.columns,
  };
  return {
    manifest,
    table: plan.table,
    logs: cutoffs.logs,
    sessionMax: cutoffs.sessionMax,
    featureTypes: plan.featureTypes,
    format: newestFormat(),
    rules: EXAMPLE_RULES_VERSION,
    hasDeadColumns: deadColumns.length > 0,
    supersedes: build.isCorrection || options.asOf === undefined,
  };
}

async function discardRows({ store }: Project, { plan }: Build, { hours }: Computed): Promise<undefined> {
  await deleteRows(store, plan.table, isIn(sql`_run`, [...new Set([...hours.values()].map(({ run }) => run))]));
}

/** One row of the commit log makes the revision appear, whole. Undefined if another process wrote that row first. */
async function publish(
  { join: { db }, dataset, previous, isCorrection }: Build,
  computed: Computed,
  revision: Revision,
): Promise<Manifest | undefined> {
  const { manifest } = revision;
  const entry = { dataset: datasetKey(dataset), revision: manifest.revision, build: uuid() };
  await insertHours(db, "dataset_hours", [...computed.hours], ([hour, { run, stats }]) => ({
    ...entry,
    hour,
    run,
    tally: JSON.stringify(stats),
  }));
  // A pull during the build has ended the chance to correct the version.
  if (isCorrection) await checkDefinition(db, dataset, previous);
  const { won } = await insertIfAbsent(db, revisionKind(dataset), manifest.revision, revision, entry.build);
  if (won && isCorrection) await withdrawBefore(db, manifest);
  return won ? manifest : undefined;
}

/**
 * The phases of one build. Returns undefined if another process published first or removed events, so that the caller
 * retries.
 */
async function buildNext(
  project: Project,
  db: Db,
  dataset: Dataset,
  options: BuildOptions,
): Promise<Manifest | undefined> {
  const { onProgress = () => {}, onlyIfAffected } = options;
  const history = await readHistory(db, dataset);
  const build = await planBuild(project, db, dataset, options, history);
  const hours = await chooseHours(build);
  if (onlyIfAffected && history.previous && isUpToDate(build, hours)) return history.previous.manifest;
  const computed = await computeHours(project.store, build.join, build.plan, hours, onProgress);
  await updateHealth(project, onProgress);
  const revision = await describeRevision(project, build, hours, computed);
  if (await build.join.isPurged()) return discardRows(project, build, computed);
  return publish(build, computed, revision);
}

/** Builds and publishes the next revision of a dataset. Builds run one at a time, which bounds their memory. */
export function buildDataset(project: Project, dataset: Dataset, options: BuildOptions = {}): Promise<Manifest> {
  const { store, hashUser } = project;
  return store.withMutex("build", async () => {
    for (;;) {
      const manifest = await store.use("build", (db) =>
        buildNext(project, db, withHashedUsers(dataset, hashUser), options),
      );
      if (manifest) return manifest;
    }
  });
}
