import { type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { type DatasetId, datasetKey } from "../config/dataset.ts";
import type { ValueType } from "../events/where-sql.ts";
import { readEntries } from "../store/ledger.ts";
import { defineRecords, type Records } from "../store/records.ts";
import type { Manifest } from "./manifest.ts";

/** A revision's entry in the ledger. Writing it is what publishes the revision. */
export interface Revision {
  manifest: Manifest;
  table: string;
  /** The latest event time that the build saw. */
  horizon: number;
  /** Of the features whose type was known. */
  featureTypes: Record<string, ValueType>;
  /** The store's, from 7 on. An older revision has another checksum, and may have been pulled unrecorded. */
  format?: number;
}

/** An entry in the ledger never changes, so what erasure and retention do to its manifest is laid over it. */
export const AMENDMENTS: Records<{ id: string; changes: Partial<Manifest> }> = defineRecords("amendment", () => null);

export const idOfManifest = ({ dataset, version }: Manifest): DatasetId => ({ name: dataset, version });
export const revisionKey = (manifest: Manifest): string => `${datasetKey(idOfManifest(manifest))}/${manifest.revision}`;

const KIND_PREFIX = "revision:";

/** Over the columns of the ledger. */
export const IS_REVISION = sql`startsWith(kind, ${KIND_PREFIX})`;

export const revisionKind = (id: DatasetId): string => `${KIND_PREFIX}${datasetKey(id)}`;

async function amended(db: Db, entries: { value: Revision }[]): Promise<Revision[]> {
  const keys = entries.map(({ value }) => revisionKey(value.manifest));
  const changes = new Map((keys.length ? await AMENDMENTS.find(db, keys) : []).map(({ id, changes }) => [id, changes]));
  return entries.map(({ value }) => ({
    ...value,
    manifest: { ...value.manifest, altered: [], expired_at: null, ...changes.get(revisionKey(value.manifest)) },
  }));
}

/** The latest, unless a number is given. */
export async function readRevision(db: Db, id: DatasetId, number?: number): Promise<Revision | undefined> {
  return (await amended(db, await readEntries<Revision>(db, revisionKind(id), { number })))[0];
}

/** Newest first. */
export async function readManifests(db: Db, id: DatasetId, limit: number): Promise<Manifest[]> {
  return (await amended(db, await readEntries<Revision>(db, revisionKind(id), { limit }))).map(
    ({ manifest }) => manifest,
  );
}

/** Those that have not expired, oldest first. */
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
export function publishedHours({ manifest }: Revision): Sql {
  const id = idOfManifest(manifest);
  return sql`dataset_hours WHERE dataset = ${datasetKey(id)} AND (revision, build) IN (
    SELECT number, owner FROM ledger WHERE kind = ${revisionKind(id)} AND number <= ${manifest.revision})`;
}

/** For each hour, the `run` that holds a revision's examples, and its `tally` as it was built. */
export const hoursOfRevision = (revision: Revision): Sql => sql`(
  SELECT hour, argMax(run, revision) AS run, argMax(tally, revision) AS tally FROM ${publishedHours(revision)} GROUP BY hour)`;
