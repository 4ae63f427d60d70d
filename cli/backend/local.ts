import { copyFile, rm } from "node:fs/promises";
import { healthReport } from "../../jobs/health/report.ts";
import { importFiles } from "../../jobs/import/import.ts";
import { buildDataset } from "../../jobs/join/build.ts";
import { choose, findRevision, listRevisions, listVersions, parseDatasetName } from "../../jobs/pull/catalog.ts";
import { exportRevision } from "../../jobs/pull/export.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import type { Project } from "../../lib/project/project.ts";
import { parseTimeOption, parseTimeRange } from "../../lib/time/instant.ts";
import type { Backend } from "./backend.ts";

export function localBackend(project: Project): Backend {
  const { store } = project;
  const { datasets } = project.config;
  const revisionOf = (dataset: string, number?: number): Promise<Revision> =>
    store.use("cli", (db) => findRevision(db, datasets, parseDatasetName(dataset), number));
  return {
    datasets: () => store.use("cli", (db) => listVersions(db, datasets)),
    revisions: (dataset, limit) =>
      store.use("cli", (db) => listRevisions(db, datasets, parseDatasetName(dataset), limit)),
    manifest: async (dataset, number) => (await revisionOf(dataset, number)).manifest,
    build: (dataset, asOf, onProgress) =>
      buildDataset(project, choose(datasets, parseDatasetName(dataset)), {
        asOf: asOf === undefined ? undefined : parseTimeOption("as_of", asOf),
        onProgress,
      }),
    async download(dataset, number, { format, ...range }, target, onProgress) {
      onProgress({ step: "Writing the file", done: 0, total: 1 });
      const { file, rows } = await exportRevision(
        project,
        await revisionOf(dataset, number),
        format,
        parseTimeRange(range),
      );
      await copyFile(file, target).finally(() => rm(file));
      return rows;
    },
    health: (query, onProgress) => healthReport(project, { ...parseTimeRange(query), by: query.by }, onProgress),
    importFiles: (request, onProgress) => importFiles(project, request, onProgress),
    close: () => project.close(),
  };
}
