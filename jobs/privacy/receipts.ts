import { v7 as uuid } from "uuid";
import { isIn, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { datasetKey } from "../../lib/config/dataset.ts";
import { builtVersions, liveRevisions } from "../../lib/datasets/revisions.ts";
import type { Persons } from "../../lib/store/marks.ts";
import { defineRecords, type Records } from "../../lib/store/records.ts";
import { FAR_FUTURE, formatTime } from "../../lib/time/instant.ts";
import { type Pulled, readPulls } from "../pull/pulls.ts";

export interface Download extends Pulled {
  dataset: string;
  /** Otherwise it may have: rows have expired from it since, or its pulls were not recorded. */
  held_them: boolean;
}

/** It holds nothing of the people. Requests that were applied in one pass have the same findings. */
export interface Receipt {
  id: string;
  /** 0 for one that follows from others: after a restore, or an impression that came late. */
  people: number;
  requested_at: string;
  requested_by: string;
  /** Null until it has been applied, and none of their rows or old files was found. */
  verified_at: string | null;
  /** Rows, by table. */
  removed: Record<string, number>;
  /** Copies that are out of reach, whose holders should be told. */
  downloads: Download[];
  backups: { at: string; actor: string }[];
  warnings: string[];
}

export const ERASURES: Records<Receipt> = defineRecords("erasure", ({ verified_at }) =>
  verified_at === null ? null : Date.parse(verified_at),
);

/** Oldest first. */
export const readPending = (db: Db): Promise<Receipt[]> => ERASURES.read(db, FAR_FUTURE - 1);

export const tombstonesOf = (requests: Receipt[]): Sql =>
  sql`tombstones WHERE ${isIn(
    sql`erasure`,
    requests.map(({ id }) => id),
  )}`;

export const personsOf = (requests: Receipt[]): Persons => ({
  marks: sql`SELECT mark FROM ${tombstonesOf(requests)}`,
  until: Math.max(...requests.map(({ requested_at }) => Date.parse(requested_at))),
});

export const newRequest = (people: number, actor: string, at: number): Receipt => ({
  id: uuid(),
  people,
  requested_at: formatTime(at),
  requested_by: actor,
  verified_at: null,
  removed: {},
  downloads: [],
  backups: [],
  warnings: [],
});

/** The revisions that were pulled and had, or may have had, rows of the people whom the erasure `id` removed. */
export async function readDownloads(db: Db, id: string): Promise<Download[]> {
  const downloads: Download[] = [];
  for (const version of await builtVersions(db)) {
    const [dataset, pulls] = [datasetKey(version), await readPulls(db, version)];
    const revisions = await liveRevisions(db, version);
    for (const { manifest, format } of revisions) {
      const { revision, altered } = manifest;
      const lostThem = altered.some(({ erasure }) => erasure === id);
      const own = pulls.filter((pull) => pull.revision === revision);
      if (lostThem && !format && own.length === 0)
        downloads.push({ dataset, revision, sample: false, pulled_by: [], last_pulled_at: null, held_them: false });
      for (const pull of own) {
        if (lostThem || pull.sample || altered.some(({ by }) => by === "retention"))
          downloads.push({ dataset, ...pull, held_them: lostThem && !pull.sample });
      }
    }
  }
  return downloads;
}
