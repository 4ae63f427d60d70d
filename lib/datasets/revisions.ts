import type { Manifest } from "../../schemas/types/api.ts";
import { type Relation, relation, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { type DatasetId, datasetKey } from "../config/dataset.ts";
import type { ValueType } from "../events/where-sql.ts";
import { readEntries } from "../store/commit-log.ts";
import { defineRecords, type Records } from "../store/records.ts";

/** A revision's entry in the commit log. Writing it is what publishes the revision. */
export interface Revision {
  manifest: Manifest;
  table: string;
  /** The periods that imported logs covered. Missing before format 8. */
  logs?: { from: number; to: number }[];
  /** The project's `session_max` in milliseconds, by which moments were found. Missing before format 8. */
  sessionMax?: number;
  /** The type of each feature whose type was known at the build. */
  featureTypes: Record<string, ValueType>;
  /**
   * The store's format at the build. It is missing in revisions from before format 7, which a migrated store can still
   * hold. Pulls were not recorded then, so retention never removes such a revision as unused.
   */
  format?: number;
  /** The `EXAMPLE_RULES_VERSION` that it was built under. Missing means 1. */
  rules?: number;
  /** Its manifest warns of a label without positives, or a feature without values. Missing before format 8. */
  hasDeadColumns?: boolean;
  /**
   * It takes the place of every revision before it, whatever their `as_of`: it was built as of the present, or it
   * corrected the definition. So a revision that was built while the clock ran ahead does not stay the latest.
   */
  supersedes?: boolean;
}

/** Raise it when the same definition and events give other rows. No hour is then shared with an older revision. */
export const EXAMPLE_RULES_VERSION = 2;

/**
 * The commit log is never edited, so erasure and retention store their changes to a manifest here, to be applied on
 * reading.
 */
export const AMENDMENTS: Records<{ id: string; changes: Partial<Manifest> }> = defineRecords("amendment", () => null);

export const idOfManifest = ({ dataset, version }: Manifest): DatasetId => ({ name: dataset, version });
export const revisionKey = (manifest: Manifest): string => `${datasetKey(idOfManifest(manifest))}/${manifest.revision}`;

const KIND_PREFIX = "revision:";

/** A condition on the commit log, the table `ledger`. */
export const IS_REVISION = sql`startsWith(kind, ${KIND_PREFIX})`;

export const revisionKind = (id: DatasetId): string => `${KIND_PREFIX}${datasetKey(id)}`;

async function amended(db: Db, entries: { value: Revision }[]): Promise<Revision[]> {
  const keys = entries.map(({ value }) => revisionKey(value.manifest));
  const changes = new Map((keys.length ? await AMENDMENTS.find(db, keys) : []).map(({ id, changes }) => [id, changes]));
  return entries.map(({ value }) => ({
    ...value,
    manifest: {
      ...value.manifest,
      // Manifests of format 7 and before lack some of these.
      warnings: value.manifest.warnings ?? [],
      rebuilt_because: value.manifest.rebuilt_because ?? null,
      altered: [],
      expired_at: null,
      ...changes.get(revisionKey(value.manifest)),
    },
  }));
}

/** The revision with the highest number, which the next build starts from. After `--as-of` it may not be the latest. */
export async function readLastBuilt(db: Db, id: DatasetId): Promise<Revision | undefined> {
  return (await amended(db, await readEntries<Revision>(db, revisionKind(id))))[0];
}

/** Among the last revision that `supersedes` and those after it, the one with the greatest `as_of`, then the highest number. */
async function readLatest(db: Db, id: DatasetId): Promise<Revision | undefined> {
  const last = await readLastBuilt(db, id);
  if (!last || last.supersedes) return last;
  const isOfVersion = sql`kind = ${revisionKind(id)}`;
  const { number } = await db.one<{ number: number }>(sql`
    SELECT number FROM ledger
    WHERE ${isOfVersion}
      AND number >= (SELECT max(number) FROM ledger WHERE ${isOfVersion} AND JSONExtractBool(value, 'supersedes'))
    ORDER BY JSONExtractString(value, 'manifest', 'as_of') DESC, number DESC LIMIT 1`);
  return readRevision(db, id, number);
}

/** The latest, unless a number is given. */
export async function readRevision(db: Db, id: DatasetId, number?: number): Promise<Revision | undefined> {
  if (number === undefined) return readLatest(db, id);
  return (await amended(db, await readEntries<Revision>(db, revisionKind(id), { number })))[0];
}

/** When one of the revisions that were built `later` first took this one's place, if any has. */
export function supersededAt({ manifest }: Revision, later: Revision[]): number | undefined {
  const successor = later.find((other) => other.supersedes || other.manifest.as_of >= manifest.as_of);
  return successor && Date.parse(successor.manifest.built_at);
}

/** Newest first. */
export async function readManifests(db: Db, id: DatasetId, limit: number): Promise<Manifest[]> {
  return (await amended(db, await readEntries<Revision>(db, revisionKind(id), { limit }))).map(
    ({ manifest }) => manifest,
  );
}

/** The revisions that have not expired, oldest first. */
export async function liveRevisions(db: Db, id: DatasetId): Promise<Revision[]> {
  const values = await db.column<string>(sql`
    SELECT value FROM ledger WHERE kind = ${revisionKind(id)} AND concat(${`${datasetKey(id)}/`}, toString(number)) NOT IN (
      SELECT id FROM records WHERE kind = 'amendment' AND JSONExtractString(value, 'changes', 'expired_at') != '')
    ORDER BY number`);
  return amended(
    db,
    values.map((value) => ({ value: JSON.parse(value) })),
  );
}

export async function builtVersions(db: Db): Promise<DatasetId[]> {
  const kinds = await db.column<string>(sql`SELECT DISTINCT kind FROM ledger WHERE ${IS_REVISION}`);
  return kinds.map((kind) => {
    const [name = "", version] = kind.slice(KIND_PREFIX.length).split("@");
    return { name, version: Number(version) };
  });
}

/** The rows of `dataset_hours` that were published up to a revision. */
export function publishedHours({ manifest }: Revision): Relation {
  const id = idOfManifest(manifest);
  return relation`
    SELECT * FROM dataset_hours WHERE dataset = ${datasetKey(id)} AND (revision, build) IN (
    SELECT number, owner FROM ledger WHERE kind = ${revisionKind(id)} AND number <= ${manifest.revision})`;
}

/** For each hour, the `run` that holds a revision's examples, and its stats as they were built, in `tally`. */
export const hoursOfRevision = (revision: Revision): Relation => relation`
  SELECT hour, argMax(run, revision) AS run, argMax(tally, revision) AS tally
  FROM ${publishedHours(revision)} GROUP BY hour`;

/** Whether some revision was built with dead columns, and every other one was too or had no rows. */
export async function hasOnlyFlawedRevisions(db: Db, id: DatasetId): Promise<boolean> {
  const { warned, sound } = await db.one<{ warned: number; sound: number }>(sql`
    WITH JSONExtractBool(value, 'hasDeadColumns') AS is_flawed
    SELECT countIf(is_flawed) AS warned, countIf(NOT is_flawed AND JSONExtractUInt(value, 'manifest', 'rows') > 0) AS sound
    FROM ledger WHERE kind = ${revisionKind(id)}`);
  return warned > 0 && sound === 0;
}
