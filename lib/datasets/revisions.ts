import { type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { type DatasetId, datasetKey } from "../config/dataset.ts";
import type { ValueType } from "../events/where-sql.ts";
import { readEntries, readEntry } from "../store/ledger.ts";
import type { Manifest } from "./manifest.ts";

/** A revision's entry in the ledger. Writing it is what publishes the revision. */
export interface Revision {
  manifest: Manifest;
  table: string;
  /** The latest event time that the build saw. */
  horizon: number;
  /** Of the features whose type was known. */
  featureTypes: Record<string, ValueType>;
}

const KIND_PREFIX = "revision:";

/** Over the columns of the ledger. */
export const IS_REVISION = sql`startsWith(kind, ${KIND_PREFIX})`;

export const revisionKind = (id: DatasetId): string => `${KIND_PREFIX}${datasetKey(id)}`;

/** The latest, unless a number is given. */
export async function readRevision(db: Db, id: DatasetId, number?: number): Promise<Revision | undefined> {
  return (await readEntry<Revision>(db, revisionKind(id), number))?.value;
}

/** Newest first. */
export async function readManifests(db: Db, id: DatasetId, limit: number): Promise<Manifest[]> {
  return (await readEntries<Revision>(db, revisionKind(id), { limit })).map(({ value }) => value.manifest);
}

export async function builtVersions(db: Db): Promise<DatasetId[]> {
  const kinds = await db.column<string>(sql`SELECT DISTINCT kind FROM ledger WHERE ${IS_REVISION}`);
  return kinds.map((kind) => {
    const [name = "", version] = kind.slice(KIND_PREFIX.length).split("@");
    return { name, version: Number(version) };
  });
}

/** For each hour, the `run` that holds a revision's examples, and its `tally`. */
export function hoursOfRevision({ manifest }: Revision): Sql {
  const id = { name: manifest.dataset, version: manifest.version };
  return sql`(
    SELECT hour, argMax(run, revision) AS run, argMax(tally, revision) AS tally FROM dataset_hours
    WHERE dataset = ${datasetKey(id)} AND (revision, build) IN (
      SELECT number, owner FROM ledger WHERE kind = ${revisionKind(id)} AND number <= ${manifest.revision})
    GROUP BY hour)`;
}
