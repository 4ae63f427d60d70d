import { anyOf, type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { LOADED, MODIFIED, type SnapshotSource } from "../../lib/features/managed-sources.ts";
import { count, plural } from "../../lib/figures.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { contentOf, type Load, loadsOf } from "../../lib/store/loads.ts";
import { FIRST_DAY } from "../../lib/store/read-view.ts";
import { SLICE_ROWS, shardsBy } from "../../lib/store/slices.ts";
import { MINUTE, parseDuration } from "../../lib/time/duration.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { gapOf } from "../../lib/time/schedule.ts";
import { UserError } from "../../lib/user-error.ts";
import type { LoadReport } from "../../schemas/types/api.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { budgetOf } from "./budget.ts";
import { type Comparison, writeDifference } from "./difference.ts";
import { type Fetched, fetchSource } from "./fetch.ts";
import { nameKey, track } from "./runs.ts";
import { type Reading, readSource } from "./source-rows.ts";
import { type Draft, isUnerased, latestLoad, stageOnDisk, stageRows, stageWrites, switchIn } from "./switch.ts";

export interface LoadRequest {
  /** A file to load in place of the source's `from`. */
  file?: Fetched;
  asOf?: number;
  /** For a load of history: from when training sees it. */
  knownAt?: number;
  /** Loads the snapshot even if it has shrunk, is older than the current one, or was rolled back. */
  force?: boolean;
}

/** A warehouse's clock may be this far ahead. */
const CLOCK_TOLERANCE = 5 * MINUTE;
const FORCE = "If that is right, load it with --force.";

function refuse(message: string): never {
  throw new UserError("invalid", message);
}

/** Counts the keys and computes a checksum. Identical rows count once, and a key with differing rows is refused. */
async function measureRows(db: Db, source: SnapshotSource, rows: Relation): Promise<Pick<Load, "keys" | "checksum">> {
  const { total } = await db.one<{ total: number }>(sql`SELECT count() AS total FROM ${rows}`);
  let [keys, checksum] = [0, 0n];
  for (const shard of shardsBy(sql`key`, Math.ceil(total / SLICE_ROWS))) {
    const found = await db.one<{ keys: number; sum: string; conflicting: number; example: string }>(sql`
      SELECT count() AS keys, toString(groupBitXor(least_hash)) AS sum, countIf(is_conflicting) AS conflicting, minIf(key, is_conflicting) AS example
      FROM (
        SELECT key, min(sipHash64(key, values)) AS least_hash, least_hash != max(sipHash64(key, values)) AS is_conflicting
        FROM ${rows} WHERE ${shard} GROUP BY key)
      SETTINGS max_threads = 1`);
    if (found.conflicting) refuse(`${nameKey(source, found.example)} has several rows that differ.`);
    [keys, checksum] = [keys + found.keys, checksum ^ BigInt(found.sum)];
  }
  return { keys, checksum: checksum.toString(16) };
}

async function refuseIfSuspect(
  db: Db,
  source: SnapshotSource,
  { view, draft, previous }: Comparison,
  isDatedByFile: boolean,
): Promise<void> {
  if (draft.keys === 0) refuse(`It has no rows. ${FORCE}`);
  const empty = source.attributes.find((_, index) => !draft.filled?.[index]);
  if (!previous) return void (empty && refuse(`No row has a value for ${empty}. ${FORCE}`));
  const hasShrunk = (now = 0, before = 0): boolean => now < before * (1 - source.max_shrink);
  if (hasShrunk(draft.keys, previous.keys))
    refuse(`It has ${plural(draft.keys, "key")}, and the version before has ${count(previous.keys)}. ${FORCE}`);
  for (const [index, column] of source.attributes.entries()) {
    const [now = 0, before = 0] = [draft.filled?.[index], previous.filled[previous.attributes.indexOf(column)]];
    if (hasShrunk(now, before))
      refuse(`It has ${plural(now, "value")} for ${column}, and the version before has ${count(before)}. ${FORCE}`);
  }
  // An older file with the same rows reverts no value. It only shows that the previous version was dated too late.
  const isRedated = isDatedByFile && draft.checksum === previous.checksum;
  if (draft.as_of < previous.as_of && !isRedated)
    refuse(`It is of ${formatTime(draft.as_of)}, and the version before is of ${formatTime(previous.as_of)}. ${FORCE}`);
  const takenBack = sql`checksum = ${draft.checksum ?? ""} AND batch IN (SELECT undoes FROM ${loadsOf(view, source)})`;
  const undone = draft.checksum !== previous.checksum && (await latestLoad(db, view, source, takenBack));
  if (undone) refuse(`It is the same as version ${undone.batch}, which was rolled back. ${FORCE}`);
}

/** The time of a snapshot that has none in a column or in the request. `known` is the moment of the load. */
function timeOfFile({ as_of }: SnapshotSource, { name, modified }: Fetched, known: number, isHistory: boolean): number {
  if (as_of === LOADED) return known;
  // Archives and image builders give every file a fixed time in the last century, which says nothing.
  const changed = modified !== undefined && modified >= Date.parse(FIRST_DAY) ? modified : undefined;
  if (as_of === MODIFIED && !isHistory)
    return changed ?? refuse(`${name} does not say when it was changed. Give --as-of.`);
  // A file time after `known` comes from a wrong clock, or from a copy that was made later.
  return Math.min(changed ?? known, known);
}

/**
 * `oldest` is one interval of the schedule short of the lease, so that a key is renewed by the last load before its
 * lease ends.
 */
function datesOf(
  { lease, schedule }: SnapshotSource,
  asOf: number,
  previous?: Load,
): Pick<Draft, "as_of" | "dated" | "oldest"> {
  const dated = Math.max(asOf, previous?.dated ?? 0);
  return {
    as_of: asOf,
    dated,
    oldest: dated - Math.max(1, parseDuration(lease) - (schedule ? gapOf(schedule, dated) : 0)),
  };
}

async function apply(project: Project, db: Db, comparison: Comparison, onProgress: OnProgress): Promise<LoadReport> {
  const { source, view, draft } = comparison;
  onProgress({ step: "Comparing with the version before", done: 0, total: 1 });
  const writes = await stageWrites(db);
  const counts = await writeDifference(db, comparison, writes);
  const { batch, as_of, known_at, keys } = await switchIn(project, db, source, view, writes, draft);
  return {
    source: source.name,
    version: batch,
    as_of: formatTime(as_of),
    known_at: formatTime(known_at),
    keys,
    unchanged: keys - counts.changed,
    ...counts,
  };
}

export function loadSnapshot(
  project: Project,
  source: SnapshotSource,
  request: LoadRequest = {},
  report: OnProgress = () => {},
): Promise<LoadReport> {
  const { store, clock } = project;
  const { knownAt } = request;
  const kind = knownAt === undefined ? "load" : "history";

  async function load(folder: string, onProgress: OnProgress): Promise<LoadReport> {
    const latest = knownAt ?? clock();
    if (latest > clock()) return refuse("known-at is in the future.");
    const fetched = request.file ?? (await fetchSource(project, source, folder));
    return store.use("loads", async (db) => {
      const reading: Reading = { filled: [] };
      const read = await stageRows(project, db, readSource(project, source, fetched, folder, reading, onProgress));
      const rows = relation`SELECT * FROM ${read} WHERE ${isUnerased(source)}`;
      const given = request.asOf ?? reading.asOf;
      const stated = given ?? timeOfFile(source, fetched, latest, knownAt !== undefined);
      if (stated > (knownAt ?? clock() + CLOCK_TOLERANCE))
        refuse(`Its time, ${formatTime(stated)}, is after it was known.`);
      const measured = await measureRows(db, source, rows);

      const { asOf: _, ...view } = await settleUpToNow(project);
      const previous = await latestLoad(db, view, source, knownAt ? sql`known_at <= ${knownAt}` : undefined);
      const next = knownAt ? await latestLoad(db, view, source, sql`known_at > ${knownAt}`, sql`known_at`) : undefined;
      const dates = datesOf(source, Math.min(stated, clock()), previous);
      if (previous && previous.known_at === knownAt) refuse(`Version ${previous.batch} is known from the same moment.`);
      if (next && dates.dated > next.dated) refuse(`It is newer than version ${next.batch}, which was known after it.`);
      const draft: Draft = { kind, ...dates, ...measured, filled: reading.filled, known_at: knownAt };
      const comparison = { view, source, rows, draft, previous, next };
      if (!request.force) await refuseIfSuspect(db, source, comparison, given === undefined);
      return apply(project, db, comparison, onProgress);
    });
  }

  return inOrder(project, source, () => track(project, source, kind, report, load));
}

const inOrder = (project: Project, { name }: SnapshotSource, work: () => Promise<LoadReport>): Promise<LoadReport> =>
  project.store.withMutex(`load ${name}`, () => budgetOf(project).inSlot(work));

/** Loads an earlier version's content again, so that training keeps seeing what was served at each moment. */
export function rollBack(
  project: Project,
  source: SnapshotSource,
  version?: number,
  report: OnProgress = () => {},
): Promise<LoadReport> {
  async function load(_folder: string, onProgress: OnProgress): Promise<LoadReport> {
    const { asOf: _, ...view } = await settleUpToNow(project);
    return project.store.use("loads", async (db) => {
      const previous = (await latestLoad(db, view, source)) ?? refuse(`${source.name} has never been loaded.`);
      const loads = loadsOf(view, source);
      // By default, skip versions with the current content, and those whose content was rolled back and not loaded
      // since.
      const undone = await db.rows<Load>(sql`SELECT * FROM ${loads} WHERE batch IN (SELECT undoes FROM ${loads})`);
      const isSkipped = anyOf(
        [previous, ...undone].map(
          ({ checksum, batch }) => sql`checksum = ${checksum} AND (batch <= ${batch} OR ${batch === previous.batch})`,
        ),
      );
      const wanted = version ? sql`batch = ${version}` : sql`NOT ${isSkipped}`;
      const target =
        (await latestLoad(db, view, source, wanted)) ??
        refuse(`${source.name} has no ${version ? `version ${version}` : "earlier version with other content"}.`);
      if (target.known_at < (view.expiry?.lastKnown ?? 0)) refuse(`Version ${target.batch} has expired.`);
      if (String(target.attributes.toSorted()) !== String(source.attributes.toSorted()))
        refuse(`Version ${target.batch} has other columns: ${target.attributes.join(", ")}.`);
      const rows = await stageOnDisk(
        db,
        "rows",
        sql`SELECT key, kept AS values FROM ${contentOf(view, target, sql`values`, sql`true`)}`,
      );
      const { keys, checksum } = target;
      const filled = source.attributes.map((column) => target.filled[target.attributes.indexOf(column)] ?? 0);
      const draft: Draft = {
        kind: "rollback",
        ...datesOf(source, target.as_of, previous),
        keys,
        checksum,
        filled,
        undoes: previous.batch,
      };
      return apply(project, db, { view, source, rows, draft, previous }, onProgress);
    });
  }
  return inOrder(project, source, () => track(project, source, "rollback", report, load));
}
