import { v4 as uuid } from "uuid";
import { isIn, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { columnsOf } from "../../lib/config/columns.ts";
import { type Dataset, datasetKey } from "../../lib/config/dataset.ts";
import { createExamplesTable } from "../../lib/datasets/examples.ts";
import type { Manifest } from "../../lib/datasets/manifest.ts";
import { type Revision, RULES, readLastBuilt, readRevision, revisionKind } from "../../lib/datasets/revisions.ts";
import { invocation } from "../../lib/invocation.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { claim } from "../../lib/store/ledger.ts";
import { formatOf } from "../../lib/store/migrate.ts";
import { deleteRows } from "../../lib/store/remove.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import { eventsOf, type TimedSnapshot } from "../../lib/store/snapshot.ts";
import { howToAccept, type SureTime } from "../../lib/time/doubts.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { alertsOver } from "../alerts/impact.ts";
import { matchRates } from "../health/report.ts";
import { updateHealth } from "../health/update.ts";
import { settleToWatermark } from "../settle/watermark.ts";
import { affectedHours } from "./affected-hours.ts";
import { findClockWarnings } from "./clock-warnings.ts";
import { computeHours, type Plan } from "./compute.ts";
import type { Join } from "./context.ts";
import { findDeadColumns } from "./dead-columns.ts";
import { checkDefinition, withdrawBefore } from "./definition-guard.ts";
import { settleFeatureTypes } from "./feature-types.ts";
import { openJoin } from "./open-join.ts";
import { summarise } from "./summary.ts";
import { addTally, type BuiltHours, EMPTY_TALLY, insertHours, readHours } from "./tally.ts";
import { definitionHash, withHashedUsers } from "./version.ts";
import { longestWindow } from "./windows.ts";

export interface BuildOptions {
  asOf?: number;
  /** Sees only the batches up to this one. With an earlier build's `as_of`, that reproduces the build. */
  position?: number;
  /** Makes no new revision if nothing has happened that bears on the latest. */
  onlyIfAffected?: boolean;
  sliceRows?: number;
  onProgress?: OnProgress;
}

async function takeSnapshot(
  project: Project,
  sure: SureTime,
  wanted?: number,
  latest?: Revision,
): Promise<TimedSnapshot> {
  if (sure.heldBecause && wanted !== undefined && wanted > sure.time)
    throw new Refusal("conflict", `${sure.heldBecause} Give an earlier as_of, or none. ${howToAccept(invocation())}`);
  const limit = Math.min(wanted ?? Infinity, sure.time);
  const snapshot = await settleToWatermark(project, limit);
  // The store had every event up to the latest revision's as_of, so it still has. One in the future proves nothing.
  const wholeBefore = latest ? Date.parse(latest.manifest.as_of) : 0;
  const asOf = Math.max(snapshot.asOf, wholeBefore <= project.clock() ? Math.min(limit, wholeBefore) : 0);
  if (wanted === undefined || wanted === asOf) return { ...snapshot, asOf };
  throw new Refusal(
    "invalid",
    `as_of ${formatTime(wanted)} is after ${formatTime(asOf)}, up to which the store has every event. ` +
      "Outcomes that are still to come would count as negatives. Give an earlier time, or none.",
  );
}

/** The store as it stood at an earlier batch, less what erasure and retention have removed since. */
function rewind(present: TimedSnapshot, { asOf, position }: BuildOptions): TimedSnapshot {
  if (position === undefined) return present;
  if (asOf === undefined)
    throw new Refusal("invalid", "position needs as_of too. Take both from the manifest of the build to reproduce.");
  if (position > present.position)
    throw new Refusal("invalid", `position ${position} is beyond the store's last batch, ${present.position}.`);
  // Worked out from the present, since a restored store has no entries for its earlier batches.
  const undoneLater = present.withdrawn.filter(({ by }) => by > position).map(({ batch }) => batch);
  return {
    ...present,
    position,
    abandoned: present.abandoned.filter((batch) => !undoneLater.includes(batch)),
    withdrawn: present.withdrawn.filter(({ by }) => by <= position),
  };
}

/** Why a build can take no hour from the revision before it, or null if it can. */
function whyRebuilt(snapshot: TimedSnapshot, table: string, previous: Revision, isCorrection: boolean): string | null {
  if (isCorrection) return "The definition was corrected, and the revisions before this one were withdrawn.";
  if (previous.rules !== RULES)
    return "The revision before was built by an earlier release, with other rules for labels and features. See the changelog.";
  if (previous.table !== table) return "A feature has had its first value, which settled its type.";
  const { as_of, position } = previous.manifest;
  return Date.parse(as_of) > snapshot.asOf || position > snapshot.position
    ? "It sees the store at an earlier point than the revision before did."
    : null;
}

/** Those with impressions, and those that had some in the revision before. */
async function allHours({ db, snapshot }: Join, before: BuiltHours): Promise<number[]> {
  const present = await db.column<number>(sql`SELECT DISTINCT hour FROM ${eventsOf(snapshot, "impression")}`);
  return [...new Set([...present, ...before.keys()])];
}

/** Undefined if another process published the next revision first, or removed events meanwhile. */
async function buildNext(
  project: Project,
  db: Db,
  dataset: Dataset,
  options: BuildOptions,
): Promise<Manifest | undefined> {
  const { onProgress = () => {}, sliceRows = SLICE_ROWS } = options;
  const [previous, latest] = [await readLastBuilt(db, dataset), await readRevision(db, dataset)];
  const isCorrection = await checkDefinition(db, dataset, previous);
  const kept = isCorrection ? undefined : previous;
  const sure = await project.steady.sureTime();
  const snapshot = rewind(await takeSnapshot(project, sure, options.asOf, latest), options);
  const join = { ...(await openJoin(db, snapshot, dataset, kept, project.clock())), sliceRows };
  const { definition, cutoffs } = join;
  const featureTypes = await settleFeatureTypes(join, dataset.declaredTypes, kept?.featureTypes);
  const columns = columnsOf(definition, new Map(Object.entries(featureTypes)));
  const before: BuiltHours = previous ? await readHours(db, previous) : new Map();
  const plan: Plan = {
    table: await createExamplesTable(project.store, dataset, columns),
    columns,
    featureTypes,
    previous: kept && { ...kept, hours: before },
  };
  const tallies = new Map([...before].map(([hour, { tally }]) => [hour, tally]));
  const rebuiltBecause = previous ? whyRebuilt(snapshot, plan.table, previous, isCorrection) : null;
  const canShare = previous && !rebuiltBecause;
  const hours = canShare ? await affectedHours(join, previous, tallies) : await allHours(join, before);
  const isUpToDate = canShare && hours.length === 0 && previous.manifest.revision === latest?.manifest.revision;
  if (isUpToDate && options.onlyIfAffected) return previous.manifest;

  const computed = await computeHours(project.store, join, plan, hours, onProgress);
  for (const [hour, { tally }] of computed.hours) tallies.set(hour, tally);
  const total = [...tallies.values()].reduce(addTally, EMPTY_TALLY);
  const span = total.rows
    ? { from: total.firstShownAt, to: Number(total.lastShownAt) + longestWindow(definition) + 1 }
    : {};
  await updateHealth(project, onProgress);
  const deadColumns = total.rows
    ? await findDeadColumns(join, plan, new Map([...before, ...computed.hours]), total)
    : [];
  const clockWarnings = await findClockWarnings(join, sure, options.asOf !== undefined);
  const manifest: Manifest = {
    dataset: dataset.name,
    version: dataset.version,
    revision: (previous?.manifest.revision ?? 0) + 1,
    owner: dataset.owner,
    as_of: formatTime(snapshot.asOf),
    position: snapshot.position,
    built_at: formatTime(project.clock()),
    ...summarise(definition, total, computed.labelsChanged),
    warnings: [...clockWarnings, ...deadColumns],
    ...(await matchRates(db, span, project.clock())),
    alerts: total.rows ? await alertsOver(db, dataset, Number(total.firstShownAt), Number(total.lastShownAt)) : [],
    hours: { computed: hours.length, shared: tallies.size - hours.length },
    rebuilt_because: rebuiltBecause,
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
  await insertHours(db, "dataset_hours", [...computed.hours], ([hour, { run, tally }]) => ({
    ...entry,
    hour,
    run,
    tally: JSON.stringify(tally),
  }));
  const revision: Revision = {
    manifest,
    table: plan.table,
    logs: cutoffs.logs,
    sessionMax: cutoffs.sessionMax,
    featureTypes,
    format: formatOf(),
    rules: RULES,
    hasDeadColumns: deadColumns.length > 0,
    supersedes: isCorrection || options.asOf === undefined,
  };
  // A pull during the build has ended the chance to correct the version.
  if (isCorrection) await checkDefinition(db, dataset, previous);
  const { won } = await claim(db, revisionKind(dataset), manifest.revision, revision, entry.build);
  if (won && isCorrection) await withdrawBefore(db, manifest);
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
