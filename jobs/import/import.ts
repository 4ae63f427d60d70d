import { basename, join } from "node:path";
import type { Db } from "../../lib/clickhouse/store.ts";
import { plural } from "../../lib/figures.ts";
import { sumOf } from "../../lib/groups.ts";
import type { TextFile } from "../../lib/json/yaml-file.ts";
import { givenFields, parseMapping } from "../../lib/mapping/mapping.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { IMPORT_PRODUCER, type ImportedLog } from "../../lib/store/imports.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import type { ImportReport } from "../../schemas/types/api.ts";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import { settleImport, withImportSource } from "../settle/imports.ts";
import { measureConflicts } from "./conflicts.ts";
import type { ImportCounts } from "./counts.ts";
import { parseEnd, spanOf } from "./log-span.ts";
import { refuseLookalikes } from "./lookalikes.ts";
import type { Setup } from "./map-chunk.ts";
import { type Files, readFiles, tableOf } from "./read-files.ts";
import { openStaging } from "./staging.ts";
import { listWarnings } from "./warnings.ts";

export interface ImportRequest extends Files {
  mapping?: TextFile;
  /** The files hold every outcome of their impressions. */
  complete?: boolean;
  /** The time up to which the files hold every outcome. By default, that of their latest impression or outcome. */
  ends_at?: string;
  /** Events that look like those of an earlier import, under other ids, are different events. */
  allow_lookalikes?: boolean;
  dry_run?: boolean;
}

interface Import {
  project: Project;
  request: ImportRequest;
  mapping: MappingFile;
  onProgress: OnProgress;
}

/** Events that wait in the inbox, checked and ready to be settled. */
interface Staged {
  counts: ImportCounts;
  log: ImportedLog | null;
  warnings: string[];
}

const eventsIn = ({ events }: ImportCounts): number => sumOf(Object.values(events), Number);

function logOf(counts: ImportCounts, { mapping, complete }: Setup, statedEnd?: number): ImportedLog | null {
  const span = spanOf(counts.days, statedEnd);
  const declared =
    mapping.events?.flatMap(({ constants }) => (constants?.action ? String(constants.action) : [])) ?? [];
  const flaggedActions = counts.hasClosed && !complete ? [...new Set([...declared, ...counts.actions])] : undefined;
  return span ? { ...span, openEnded: counts.hasOpenEnded, complete, flaggedActions } : null;
}

async function stage({ project, request, mapping, onProgress }: Import, db: Db, source: string): Promise<Staged> {
  const now = project.clock();
  const statedEnd = request.ends_at === undefined ? undefined : parseEnd(request.ends_at, now);
  const staging = await openStaging(db, join(project.scratchDir, `${source}.tsv`));
  const setup: Setup = {
    mapping,
    source,
    complete: request.complete ?? false,
    delivery: {
      now,
      producer: IMPORT_PRODUCER,
      allowedTypes: EVENT_TYPES,
      consent: mapping.consent,
      correction: 0,
      bytes: Infinity,
      imported: true,
    },
  };
  const reading = await readFiles(project, request, setup, staging, onProgress);
  await staging.finish();

  const [{ counts }, log] = [reading, logOf(reading.counts, setup, statedEnd)];
  const hasIds = mapping.events?.map((template) => givenFields(template).includes("id")) ?? [true];
  if (log && !request.allow_lookalikes) await refuseLookalikes(db, source, log, counts.events, hasIds.includes(false));
  const conflicts =
    hasIds.includes(true) && eventsIn(counts) > 0 ? await measureConflicts(db, source, eventsIn(counts)) : [];
  return { counts, log, warnings: listWarnings(mapping, reading, conflicts, log) };
}

const dryReport = ({
  counts: { rows, events, rejected, rejections, samples },
  log,
  warnings,
}: Staged): ImportReport => ({
  id: null,
  dry_run: true,
  rows,
  events,
  stored: 0,
  already_imported: 0,
  duplicates: 0,
  rejected,
  ends_at: log ? formatTime(log.to) : null,
  rejections,
  warnings,
  samples,
});

/**
 * Imports files through the same checks as live events. Their good rows appear at once or not at all. A dry run does all but
 * the last step, so it finds all that the import would.
 */
export async function importFiles(
  project: Project,
  request: ImportRequest,
  onProgress: OnProgress = () => {},
): Promise<ImportReport> {
  const mapping = request.mapping ? parseMapping(request.mapping) : {};
  const files = [...new Set(request.files.map(tableOf))].map((name) => basename(name));

  async function importFrom(source: string): Promise<ImportReport> {
    const staged = await project.store.use("import", (db) =>
      stage({ project, request, mapping, onProgress }, db, source),
    );
    if (request.dry_run) return dryReport(staged);
    const { batch, duplicates, repeated, erased } = await settleImport(
      project,
      source,
      { files, log: staged.log },
      onProgress,
    );
    return {
      ...dryReport(staged),
      id: batch,
      dry_run: false,
      stored: eventsIn(staged.counts) - duplicates - repeated - erased,
      already_imported: repeated,
      duplicates,
      warnings: [
        ...staged.warnings,
        ...(erased ? [`Left out ${plural(erased, "event")} of people who have been erased.`] : []),
      ],
      samples: [],
    };
  }
  return project.store.withMutex("import", () => withImportSource(project, importFrom));
}
