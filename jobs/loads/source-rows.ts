import { stat } from "node:fs/promises";
import { admit, type Delivery } from "../../lib/events/admit.ts";
import { describesPerson } from "../../lib/events/row.ts";
import { type SnapshotSource, timeColumnOf } from "../../lib/features/feeds.ts";
import { plural } from "../../lib/figures.ts";
import { sentence, show } from "../../lib/json/schema-errors.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import { BadCell } from "../import/bad-cell.ts";
import { readNested } from "../import/cells.ts";
import { openColumns } from "../import/columns.ts";
import { createFieldReaders, type ReadField } from "../import/field-readers.ts";
import { parseMapping } from "../import/mapping.ts";
import { formatOf, openTable } from "../import/tables/open.ts";
import type { Row, Table } from "../import/tables/table.ts";
import { type Fetched, neededBy } from "./fetch.ts";

/** What is known of a source once all its rows have been read. */
export interface Reading {
  asOf?: number;
  /** How many rows have a value, for each column. */
  filled: number[];
}

const CHUNK_BYTES = 4096;
const BATCH_ROWS = 100;
const LISTED_FAULTS = 3;

/** Refusals go out in alerts, so those of such a source quote no cell. */
const isPersonal = ({ entity }: SnapshotSource): boolean => describesPerson({ type: "attribute", entity });

/** Only so that the readers of an import know which columns to look for. */
function mappingOf(source: SnapshotSource): MappingFile {
  const settings = parseMapping({ name: `The mapping of ${source.name}`, text: JSON.stringify(source.mapping ?? {}) });
  return { ...settings, events: [{ type: "attribute", columns: Object.fromEntries(neededBy(source).entries()) }] };
}

/** Gives a function that makes a row's line, nothing for one without consent, or says what is wrong with it. */
function compile(
  project: Project,
  source: SnapshotSource,
  name: string,
  table: Table,
  sample: Row[],
  reading: Reading,
): (cells: unknown) => string | BadCell | undefined {
  const mapping = mappingOf(source);
  const [columns, readers] = [openColumns(name, table, mapping), createFieldReaders(mapping, table, sample)];
  const { entity, key, attributes, consent } = source;
  const as_of = timeColumnOf(source);
  const cellOf = (column: string, read: ReadField, isRequired = false): ((cells: unknown) => unknown) => {
    const cellAt = columns.reader(column);
    return (cells) => {
      const cell = cellAt({ cells });
      const value = cell === undefined ? (isRequired ? new BadCell("is empty") : null) : read(cell);
      return value instanceof BadCell
        ? new BadCell(
            `${column} ${value.rule}${column === key || isPersonal(source) || cell === undefined ? "" : `, got ${show(cell)}`}`,
          )
        : value;
    };
  };
  const valueReaders = Object.entries(source.columns).map(([column, type]) => {
    const read = type === "list" ? readNested : readers.forType(type, column);
    const kind = { number: "number", text: "string", boolean: "boolean", list: "object" }[type];
    return cellOf(column, (cell) => {
      const value = read(cell);
      return value instanceof BadCell || typeof value === kind ? value : new BadCell(`must be a ${type}`);
    });
  });
  const cellReaders = [
    cellOf(key, readers.forField("key", key), true),
    typeof consent === "string"
      ? cellOf(consent, readers.forType("boolean", consent))
      : () => consent ?? (isPersonal(source) ? project.config.defaultConsent : true),
    as_of ? cellOf(as_of, readers.forField("time", as_of), true) : () => undefined,
    ...valueReaders,
  ];
  const now = project.clock();
  const delivery: Delivery = {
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

/** The rows go through the same checks as live events. If one fails, it throws at the end. */
export async function* readSource(
  project: Project,
  source: SnapshotSource,
  fetched: Fetched,
  folder: string,
  reading: Reading,
  onProgress: OnProgress,
): AsyncGenerator<string[]> {
  const { name, path } = fetched;
  const { format, gzipped } = formatOf(name, fetched.format);
  const onRead = (done: number): void => onProgress({ step: `Reading ${name}`, done, total: 1 });
  const before = await stat(path);
  const table = await openTable(
    project,
    { name, path, gzipped, onRead, chunkBytes: CHUNK_BYTES },
    format,
    mappingOf(source),
    folder,
  ).catch((error) => {
    // The rest shows the nearest thing to a header, which may be a row, and gives advice for imports.
    const rest = isPersonal(source) ? / Line \d+ has: .*/s : / A table that is not made of events.*/s;
    throw error instanceof Refusal ? new Refusal(error.code, error.message.replace(rest, "")) : error;
  });
  const faults = { count: 0, first: [] as string[] };
  let lineOf: ReturnType<typeof compile> | undefined;
  for await (const rows of table.batches) {
    for (let first = 0; first < rows.length; first += BATCH_ROWS) {
      lineOf ??= compile(project, source, name, table, rows, reading);
      const lines: string[] = [];
      for (const { line, cells, problem } of rows.slice(first, first + BATCH_ROWS)) {
        const made = problem ? new BadCell(problem) : lineOf(cells);
        if (typeof made === "string") lines.push(made);
        else if (made && ++faults.count <= LISTED_FAULTS) faults.first.push(`${name}:${line}: ${made.rule}`);
      }
      yield faults.count ? [] : lines;
    }
  }
  const after = await stat(path);
  if (after.mtimeMs !== before.mtimeMs || after.size !== before.size)
    throw new Refusal(
      "unavailable",
      `${name} changed while it was read. Write it under another name, and rename it when it is whole.`,
    );
  if (faults.count)
    throw new Refusal("invalid", [`${name} has ${plural(faults.count, "bad row")}.`, ...faults.first].join("\n"));
}
