import type { Manifest } from "../../schemas/types/api.ts";
import { sql } from "../clickhouse/sql.ts";
import { type Db, toJsonLines } from "../clickhouse/store.ts";
import { type DatasetId, datasetKey } from "../config/dataset.ts";
import { audit } from "../store/audit.ts";
import { idOfManifest } from "./revisions.ts";

export interface Pulled {
  revision: number;
  /** The pull included the long-term sample. */
  sample: boolean;
  /** The names of the API keys that pulled it. */
  pulled_by: string[];
  last_pulled_at: string | null;
}

export async function notePull(db: Db, manifest: Manifest, sample: boolean, actor: string, at: number): Promise<void> {
  const [dataset, { revision }] = [datasetKey(idOfManifest(manifest)), manifest];
  await db.insert("pulls", toJsonLines([{ dataset, revision, sample, at, actor }]));
  await audit(db, at, actor, `pull ${dataset} revision ${revision}${sample ? " with its sample" : ""}`);
}

export const readPulls = (db: Db, id: DatasetId): Promise<Pulled[]> =>
  db.rows(sql`
    SELECT revision, sample, arraySort(groupUniqArray(toString(actor))) AS pulled_by,
      fromUnixTimestamp64Milli(max(at), 'UTC') AS last_pulled_at
    FROM pulls WHERE dataset = ${datasetKey(id)} GROUP BY revision, sample ORDER BY revision, sample`);
