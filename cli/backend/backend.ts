import type { HealthReport } from "../../jobs/health/report.ts";
import type { ImportReport, ImportRequest } from "../../jobs/import/import.ts";
import type { VersionListing } from "../../jobs/pull/catalog.ts";
import type { FileFormat } from "../../jobs/pull/export.ts";
import type { Manifest } from "../../lib/datasets/manifest.ts";
import type { OnProgress } from "../../lib/progress.ts";

export interface Range {
  from?: string;
  to?: string;
}

/** What commands do, whether in this process or through a server. A dataset is named as in `feed@1`. */
export interface Backend {
  datasets(): Promise<VersionListing[]>;
  revisions(dataset: string, limit: number): Promise<Manifest[]>;
  manifest(dataset: string, revision?: number): Promise<Manifest>;
  build(dataset: string, asOf: string | undefined, onProgress: OnProgress): Promise<Manifest>;
  /** Returns the number of rows. */
  download(
    dataset: string,
    revision: number,
    query: Range & { format: FileFormat },
    file: string,
    onProgress: OnProgress,
  ): Promise<number>;
  health(query: Range & { by?: string }, onProgress: OnProgress): Promise<HealthReport>;
  importFiles(request: ImportRequest, onProgress: OnProgress): Promise<ImportReport>;
  close(): Promise<void>;
}
