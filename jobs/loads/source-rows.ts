import { stat } from "node:fs/promises";
import { BadCell } from "../../lib/cells/bad-cell.ts";
import { admit, type DeliveryContext } from "../../lib/events/admit.ts";
import { describesPerson } from "../../lib/events/row.ts";
import { type SnapshotSource, timeColumnOf } from "../../lib/features/managed-sources.ts";
import { plural } from "../../lib/figures.ts";
import { sentence, show } from "../../lib/json/schema-errors.ts";
import { type Columns, openColumns } from "../../lib/mapping/columns.ts";
import { parseMapping } from "../../lib/mapping/mapping.ts";
import { addObservations, checkDecimalMarks, noObservations } from "../../lib/mapping/observations.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { workInOrder } from "../../lib/tabular/chunks.ts";
import { createTableReader } from "../../lib/tabular/open.ts";
import { parseChunk, sampleOf } from "../../lib/tabular/parse.ts";
import type { Chunk, Table } from "../../lib/tabular/table.ts";
import { UserError } from "../../lib/user-error.ts";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import { type Fetched, neededBy } from "./fetch.ts";

/** What is known of a source once all its rows have been read. */
export interface Reading {
  asOf?: number;
  /** How many rows have a value, for each column. */
  filled: number[];
}

/** Small, since requests wait while a chunk is parsed. */
const CHUNK_CHARACTERS = 4096;
const BATCH_ROWS = 100;
const LISTED_FAULTS = 3;
/** The `typeof` that a cell must have after it is read as each column type. */
const KINDS = { id: "string", text: "string", number: "number", time: "number", boolean: "boolean", list: "object" };

/** Errors go out in alerts, so those of a source about people quote no cell. */
const isPersonal = ({ entity }: SnapshotSource): boolean => describesPerson({ type: "attribute", entity });

function settingsOf(source: SnapshotSource): MappingFile {
  return parseMapping({ name: `The mapping of ${source.name}`, text: JSON.stringify(source.mapping ?? {}) });
}

/**
 * Returns a function that turns a row into a JSON line. It gives undefined without consent, and a `BadCell` for a bad
 * row.
 */
function compile(
  project: Project,
  source: SnapshotSource,
  columns: Columns,
  reading: Reading,
): (cells: unknown) => string | BadCell | undefined {
  const { entity, key, attributes, consent } = source;
  const as_of = timeColumnOf(source);
  const cellOf = (name: string, kind: keyof typeof KINDS, isRequired = false): ((cells: unknown) => unknown) => {
    const { cellAt, read } = columns.column(name);
    return (cells) => {
      const cell = cellAt({ cells });
      const value = cell === undefined || cell instanceof BadCell ? cell : read[kind](cell);
      if (value === undefined) return isRequired ? new BadCell(`${name} is empty`) : null;
      if (!(value instanceof BadCell) && typeof value === KINDS[kind]) return value;
      const rule = value instanceof BadCell ? value.rule : `must be ${kind === "id" ? "text or an integer" : kind}`;
      return new BadCell(`${name} ${rule}${name === key || isPersonal(source) ? "" : `, got ${show(cell)}`}`);
    };
  };
  const cellReaders = [
    cellOf(key, "id", true),
    typeof consent === "string"
      ? cellOf(consent, "boolean")
      : () => consent ?? (isPersonal(source) ? project.config.defaultConsent : true),
    as_of ? cellOf(as_of, "time", true) : () => undefined,
    ...Object.entries(source.columns).map(([column, type]) => cellOf(column, type)),
  ];
  const now = project.clock();
  const delivery: DeliveryContext = {
    now,
    producer: "import",
    allowedTypes: ["attribute"],
    correction: 0,
    bytes: Infinity,
    imported: true,
  };

  return (cells) => {
    const read = cellReaders.map((reader) => reader(cells));
    const bad = read.find((value) => value instanceof BadCell);
    if (bad) return bad;
    const [keyCell, consents, time, ...found] = read;
    reading.asOf ??= time as number | undefined;
    if (time !== reading.asOf) return new BadCell(`${as_of} must be the snapshot's time, the same in every row`);
    if (!consents) return undefined;
    const values = Object.fromEntries(attributes.map((column, index) => [column, found[index]]));
    const { row, rejection } = admit(
      { type: "attribute", id: "row", time: now, entity, key: keyCell, values, consent: true },
      delivery,
      project,
    );
    if (rejection)
      return new BadCell(
        sentence(rejection.path[0] === "key" || isPersonal(source) ? { ...rejection, got: undefined } : rejection),
      );
    for (const [index, value] of found.entries())
      reading.filled[index] = (reading.filled[index] ?? 0) + Number(value !== null);
    return JSON.stringify({ key: row.key, values: row.values });
  };
}

/**
 * An error about the header quotes the line most like one, which may be a person's row, and ends with advice for
 * imports. This cuts off the advice, and for a source about people the quote too.
 */
function forSnapshots(error: unknown, source: SnapshotSource): never {
  const rest = isPersonal(source) ? / Line \d+ has: .*/s : / A (table that is not made of events|--mapping).*/s;
  throw error instanceof UserError ? new UserError(error.code, error.message.replace(rest, "")) : error;
}

interface Faults {
  count: number;
  first: string[];
}

async function* readLines(
  project: Project,
  source: SnapshotSource,
  { layout, chunks }: Table,
  reading: Reading,
  faults: Faults,
): AsyncGenerator<string[]> {
  let compiled: { columns: Columns; lineOf: ReturnType<typeof compile> } | undefined;
  const observations = noObservations();
  async function* tasks(): AsyncGenerator<{ chunk: Chunk }> {
    for await (const chunk of chunks) yield { chunk };
  }
  for await (const [, { rows }] of workInOrder(tasks(), async ({ chunk }) => parseChunk(chunk, layout), 0)) {
    if (!compiled) {
      const columns = openColumns({ ...layout, sample: () => sampleOf(rows) }, settingsOf(source));
      compiled = { columns, lineOf: compile(project, source, columns, reading) };
    }
    for (let first = 0; first < rows.length; first += BATCH_ROWS) {
      const lines: string[] = [];
      for (const { line, cells, problem } of rows.slice(first, first + BATCH_ROWS)) {
        const made = problem ? new BadCell(problem) : compiled.lineOf(cells);
        if (typeof made === "string") lines.push(made);
        else if (made && ++faults.count <= LISTED_FAULTS) faults.first.push(`${layout.name}:${line}: ${made.rule}`);
      }
      addObservations(observations, compiled.columns.takeObservations());
      checkDecimalMarks(observations);
      yield faults.count ? [] : lines;
    }
  }
}

/** Yields a source's rows as JSON lines, checked like live events. If any is bad, it throws after reading them all. */
export async function* readSource(
  project: Project,
  source: SnapshotSource,
  { name, path, format }: Fetched,
  folder: string,
  reading: Reading,
  onProgress: OnProgress,
): AsyncGenerator<string[]> {
  const onRead = (done: number): void => onProgress({ step: `Reading ${name}`, done, total: 1 });
  const before = await stat(path);
  const faults: Faults = { count: 0, first: [] };
  const reader = createTableReader({
    settings: settingsOf(source),
    wanted: [],
    exact: true,
    rowLimit: project.config.limits.body_bytes,
    chunkSize: CHUNK_CHARACTERS,
    engine: project.localEngine,
    scratchDir: folder,
  });
  try {
    const table = await reader
      .open({ name, path, format, onRead }, neededBy(source))
      .catch((error) => forSnapshots(error, source));
    if (!table) throw new UserError("invalid", `${name} is empty`);
    yield* readLines(project, source, table, reading, faults);
  } finally {
    await reader.close();
  }
  const after = await stat(path);
  if (after.mtimeMs !== before.mtimeMs || after.size !== before.size)
    throw new UserError(
      "unavailable",
      `${name} changed while it was read. Write it under another name, and rename it when it is whole.`,
    );
  if (faults.count)
    throw new UserError("invalid", [`${name} has ${plural(faults.count, "bad row")}.`, ...faults.first].join("\n"));
}
