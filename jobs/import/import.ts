import { mkdtemp, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { TextFile } from "../../lib/config/yaml-file.ts";
import type { Delivery, Rejection } from "../../lib/events/admit.ts";
import { quarantineRow } from "../../lib/events/quarantine.ts";
import { plural } from "../../lib/figures.ts";
import type { JsonObject } from "../../lib/json/canonical.ts";
import { fieldName, sentence } from "../../lib/json/schema-errors.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { IMPORT_PRODUCER, type ImportedLog } from "../../lib/store/imports.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { EVENT_TYPES, type EventType } from "../../schemas/index.ts";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import { storeAsImport } from "../settle/imports.ts";
import { openColumns } from "./columns.ts";
import { createFieldReaders } from "./field-readers.ts";
import { addRowToDays, type Days, describeHole, parseEnd, spanOf } from "./log-meter.ts";
import { refuseLookalikes } from "./lookalikes.ts";
import { givenFields, parseMapping } from "./mapping.ts";
import { type Admitted, admitRow, digest, type RowVerdict } from "./row-events.ts";
import { openStaging, type Staging } from "./staging.ts";
import { formatOf, openTable } from "./tables/open.ts";
import type { Table } from "./tables/table.ts";
import { compileRows, type DraftRow } from "./templates.ts";

export interface ImportRequest {
  files: { name: string; path: string }[];
  mapping?: TextFile;
  /** Overrides the files' extensions. */
  format?: string;
  /** The files hold every outcome of their impressions. */
  complete?: boolean;
  /** The time up to which the files hold every outcome. By default, that of their latest impression or outcome. */
  ends_at?: string;
  /** Events that look like those of an earlier import, under other ids, are different events. */
  allow_lookalikes?: boolean;
  dry_run?: boolean;
}

export interface ImportReport {
  /** What `--undo` takes. Null in a dry run. */
  id: number | null;
  dry_run: boolean;
  rows: number;
  events: Record<EventType, number>;
  /** Events that the store did not have. Like the next two, 0 in a dry run. */
  stored: number;
  already_imported: number;
  duplicates: number;
  rejected: number;
  /** Where the log ends. Null without impressions and outcomes. */
  ends_at: string | null;
  /** The first of the rejected rows. */
  rejections: { file: string; line: number; field: string | null; message: string }[];
  warnings: string[];
  /** In a dry run, the first events of each type. */
  samples: JsonObject[];
}

interface Import {
  project: Project;
  request: ImportRequest;
  mapping: MappingFile;
  report: ImportReport;
  statedEnd?: number;
  seen: { days: Days; actions: Set<string>; openEnded: boolean; flagged: boolean };
  /** None in a dry run. */
  staging?: Staging;
}

const LISTED_REJECTIONS = 1000;
const SAMPLES_PER_TYPE = 3;

function accept({ report, staging, request, seen }: Import, file: number, admitted: Admitted[]): void {
  for (const { row, draft } of admitted) {
    if (row.type === "impression") {
      row.open_ended = !request.complete && !draft.hasOnlyFlags;
      seen[row.open_ended ? "openEnded" : "flagged"] = true;
    }
    if (row.type === "outcome") seen.actions.add(String(row.action));
    addRowToDays(seen.days, row);
    const count = ++report.events[row.type as EventType];
    if (!staging && count <= SAMPLES_PER_TYPE) report.samples.push(draft.event);
  }
  staging?.add(file, admitted);
}

async function readTable(job: Import, name: string, file: number, table: Table): Promise<void> {
  const { project, mapping, report, staging } = job;
  const columns = openColumns(name, table, mapping);
  const delivery: Delivery = {
    now: project.clock(),
    producer: IMPORT_PRODUCER,
    allowedTypes: EVENT_TYPES,
    consent: mapping.consent,
    correction: 0,
    bytes: Infinity,
    imported: true,
  };

  function reject(line: number, event: unknown, rejection: Rejection): void {
    if (++report.rejected <= LISTED_REJECTIONS) {
      report.rejections.push({
        file: name,
        line,
        field: fieldName(rejection.path) || null,
        message: sentence(rejection),
      });
    }
    const row = quarantineRow("", event, { ...rejection, rule: `${rejection.rule} (line ${line})` }, delivery, project);
    // The same row of the same file is quarantined once, however often it is imported.
    staging?.addRejected(file, { ...row, id: digest(String(row.rejection)), producer: `import ${basename(name)}` });
  }

  let draftsOf: DraftRow | undefined;
  for await (const rows of table.batches) {
    if (rows.length === 0) continue;
    draftsOf ??= compileRows(mapping, table, { columns, readers: createFieldReaders(mapping, table, rows) });
    for (const { line, cells, problem } of rows) {
      const verdict: RowVerdict = problem
        ? { event: undefined, rejection: { code: "unreadable", path: [], rule: problem } }
        : admitRow(draftsOf(cells), delivery, project);
      if ("admitted" in verdict) accept(job, file, verdict.admitted);
      else reject(line, verdict.event, verdict.rejection);
    }
    report.rows += rows.length;
    await staging?.flushIfFull();
  }
  if (!draftsOf) report.warnings.push(`${name} has no rows.`);
  else if (mapping.events)
    report.warnings.push(...columns.neverSeen().map((column) => `No row of ${name} gave ${column}.`));
}

async function readFiles(job: Import, onProgress: OnProgress): Promise<void> {
  const { project, request, mapping } = job;
  const files = request.files.map((file) => ({ ...file, ...formatOf(file.name, request.format) }));
  for (const [index, file] of files.entries()) {
    const onRead = (share: number): void =>
      onProgress({ step: `Reading ${basename(file.name)}`, done: share, total: 1 });
    const folder = await mkdtemp(join(project.scratchDir, "import-"));
    try {
      await readTable(
        job,
        file.name,
        index + 1,
        await openTable(project, { ...file, onRead }, file.format, mapping, folder),
      );
    } finally {
      await rm(folder, { recursive: true });
    }
  }
}

function logOf({ mapping, request: { complete }, seen, statedEnd }: Import): ImportedLog | null {
  const span = spanOf(seen.days, statedEnd);
  const declared =
    mapping.events?.flatMap(({ constants }) => (constants?.action ? String(constants.action) : [])) ?? [];
  const flaggedActions = seen.flagged && !complete ? [...new Set([...declared, ...seen.actions])] : undefined;
  return span ? { ...span, openEnded: seen.openEnded, complete, flaggedActions } : null;
}

async function store(job: Import, onProgress: OnProgress): Promise<void> {
  const { project, request, report, mapping } = job;
  const names = request.files.map(({ name }) => basename(name));
  const fill = async (db: Db, source: string): Promise<void> => {
    const staging = await openStaging(db, source);
    await readFiles({ ...job, staging }, onProgress).finally(staging.idle);
    await staging.finish();
    const [log, generatesIds] = [logOf(job), mapping.events?.some((one) => !givenFields(one).includes("id")) ?? false];
    if (log && !request.allow_lookalikes) await refuseLookalikes(db, source, log, report.events, generatesIds);
  };
  const { batch, duplicates, repeated, erased } = await storeAsImport(project, names, fill, onProgress, () =>
    logOf(job),
  );
  const events = Object.values(report.events).reduce((sum, count) => sum + count);
  Object.assign(report, {
    id: batch,
    stored: events - duplicates - repeated - erased,
    duplicates,
    already_imported: repeated,
  });
  if (erased) report.warnings.push(`Left out ${plural(erased, "event")} of people who have been erased.`);
}

/** Imports files through the same checks as live events. Their good rows appear at once or not at all. */
export async function importFiles(
  project: Project,
  request: ImportRequest,
  onProgress: OnProgress = () => {},
): Promise<ImportReport> {
  const report: ImportReport = {
    id: null,
    dry_run: request.dry_run ?? false,
    rows: 0,
    events: { impression: 0, prediction: 0, outcome: 0, attribute: 0 },
    stored: 0,
    already_imported: 0,
    duplicates: 0,
    rejected: 0,
    ends_at: null,
    rejections: [],
    warnings: [],
    samples: [],
  };
  const statedEnd = request.ends_at === undefined ? undefined : parseEnd(request.ends_at, project.clock());
  const seen = { days: new Map(), actions: new Set<string>(), openEnded: false, flagged: false };
  const job = {
    project,
    request,
    report,
    statedEnd,
    seen,
    mapping: request.mapping ? parseMapping(request.mapping) : {},
  };
  await project.store.inTurn("import", () => (request.dry_run ? readFiles(job, onProgress) : store(job, onProgress)));
  const log = logOf(job);
  if (log) report.ends_at = formatTime(log.to);
  if (log && log.latestEvent > log.to) {
    report.warnings.push(
      `The log is said to end at ${report.ends_at}, but has events up to ${formatTime(log.latestEvent)}.`,
    );
  }
  const hole = log && !request.complete && describeHole(log);
  if (hole) report.warnings.push(hole);
  return report;
}
