import type { Options } from "csv-parse";
import { parse } from "csv-parse/sync";
import { shorten } from "../../../lib/json/schema-errors.ts";
import { Refusal } from "../../../lib/refusal.ts";
import { parseRecords } from "./csv-records.ts";
import { looseName, type Row, type Table } from "./table.ts";

export interface Layout {
  name: string;
  /** Columns that the header must have. */
  needed: string[];
  hasHeader: boolean;
  /** The possible separators, the likeliest first. */
  delimiters: string[];
  quotes: boolean;
  rowLimit: number;
}

interface Start {
  delimiter: string;
  columns: string[];
  /** How many lines come before the first row. */
  skipped: number;
}

const HEADER_SEARCH_CHARACTERS = 64 * 1024;
const HEADER_SEARCH_LINES = 50;
const BATCH_ROWS = 2000;
const NO_QUOTES = "if quotes are plain text in this file, set quotes: false in the mapping";
const LINE_BREAK = /\r\n|\n|\r/g;
const HAS_BREAK = /[\r\n]/;
const TOLERANT: Options = { relax_quotes: true, relax_column_count: true, record_delimiter: ["\r\n", "\n", "\r"] };

function cellsOf(line: string, delimiter: string): string[] {
  try {
    return (parse(line, { ...TOLERANT, delimiter })[0] ?? []).map((cell) => cell.trim());
  } catch {
    // A title with a stray quote is not the header.
    return [];
  }
}

const best = <Item>(items: Item[], score: (item: Item) => number): Item | undefined =>
  items.toSorted((a, b) => score(b) - score(a))[0];

/** The header is the first line that names the needed columns, which passes over titles and Excel's `sep=;`. */
function findHeader(lines: string[], { name, needed, delimiters }: Layout): Start {
  const readings = lines.flatMap((line, index) =>
    delimiters.map((delimiter) => {
      const columns = cellsOf(line, delimiter);
      const names = new Set(columns.map(looseName));
      return {
        delimiter,
        columns,
        skipped: index + 1,
        missing: needed.filter((column) => !names.has(looseName(column))),
      };
    }),
  );
  const complete = readings.filter(({ missing }) => missing.length === 0);
  const header = best(
    complete.filter(({ skipped }) => skipped === complete[0]?.skipped),
    ({ columns }) => columns.length,
  );
  if (header) return header;
  const nearest = best(readings, ({ columns, missing }) => Math.min(columns.length, 1000) - 1000 * missing.length);
  if (!nearest?.columns.some(Boolean)) throw new Refusal("invalid", `${name} is empty`);
  throw new Refusal(
    "invalid",
    `${name} has no column ${nearest.missing.join(", ")}. Line ${nearest.skipped} has: ${shorten(nearest.columns.join(", "), 400)}. ` +
      "A table that is not made of events needs a --mapping that names its columns; " +
      "set delimiter there if they are not split right, or header: false if it has no header.",
  );
}

/** The separator that splits the most lines into the same number of cells. */
function findShape(lines: string[], { name, delimiters }: Layout): Start {
  const shapes = delimiters.flatMap((delimiter) => {
    const widths = lines.filter((line) => line.trim()).map((line) => cellsOf(line, delimiter).length);
    return widths.map((width) => ({ delimiter, width, lines: widths.filter((other) => other === width).length }));
  });
  const shape = best(shapes, ({ width, lines }) => (width > 1 ? lines : 0));
  if (!shape) throw new Refusal("invalid", `${name} is empty`);
  const rival = shapes.find(
    (other) => other.delimiter !== shape.delimiter && other.width > 1 && other.lines === shape.lines,
  );
  if (rival && shape.delimiter !== "\t") {
    const both = [shape, rival].map(({ delimiter }) => JSON.stringify(delimiter)).join(" or by ");
    throw new Refusal("invalid", `The columns of ${name} could be split by ${both}. Set delimiter in the mapping.`);
  }
  return {
    delimiter: shape.delimiter,
    columns: Array.from({ length: shape.width }, (_, index) => `c${index + 1}`),
    skipped: 0,
  };
}

/** A cell that begins with a stray quote runs on to the next one, and takes in the rows between. */
function holdsRows(cell: string, { columns, delimiter }: Start): boolean {
  const breaks = cell.match(LINE_BREAK)?.length;
  return (
    breaks !== undefined && columns.length > 1 && cell.split(delimiter).length - 1 === breaks * (columns.length - 1)
  );
}

/** A short row is refused: in a file that was cut off, its missing cells would read as negatives. */
function toRow(cells: string[], line: number, start: Start, spansLines: boolean): Row | undefined {
  const { columns } = start;
  if (spansLines && cells.some((cell) => holdsRows(cell, start))) {
    return { line, cells, problem: `a quote takes in the rows after it: ${NO_QUOTES}` };
  }
  if (cells.every((cell) => cell === "") || columns.every((column, index) => column === cells[index])) return undefined;
  if (cells.length === columns.length) return { line, cells };
  const isShort = columns.some((column, index) => column !== "" && index >= cells.length);
  if (!isShort && !cells.slice(columns.length).some(Boolean)) return { line, cells };
  const hint = isShort ? "" : ": a value that holds the separator needs quotes";
  return {
    line,
    cells,
    problem: `the row has ${cells.length} cells and the table has ${columns.length} columns${hint}`,
  };
}

async function* readRows(
  text: AsyncIterable<string>,
  start: Start,
  { name, quotes, rowLimit }: Layout,
): AsyncGenerator<Row[]> {
  let line = start.skipped + 1;
  const rows: Row[] = [];
  const options = { ...TOLERANT, delimiter: start.delimiter, quote: quotes, max_record_size: rowLimit };
  try {
    for await (const records of parseRecords(text, options)) {
      for (const record of records) {
        let breaks = 0;
        for (const cell of record) if (HAS_BREAK.test(cell)) breaks += cell.match(LINE_BREAK)?.length ?? 0;
        const cells = record.map((cell) => cell.trim());
        const row = toRow(cells, line, start, breaks > 0);
        if (row) rows.push(row);
        line += 1 + breaks;
      }
      if (rows.length >= BATCH_ROWS) yield rows.splice(0);
    }
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code !== "CSV_MAX_RECORD_SIZE" && code !== "CSV_QUOTE_NOT_CLOSED") throw error;
    const cause = code === "CSV_MAX_RECORD_SIZE" ? `is over the limit of ${rowLimit} bytes, or ` : "";
    throw new Refusal("invalid", `${name}:${line}: the row ${cause}opens a quote that is never closed: ${NO_QUOTES}`);
  }
  yield rows;
}

export async function openDelimited(text: AsyncGenerator<string>, layout: Layout): Promise<Table> {
  let head = "";
  while (head.length < HEADER_SEARCH_CHARACTERS) {
    const { done, value } = await text.next();
    if (done) break;
    head += value;
  }
  const lines = head.split(LINE_BREAK, HEADER_SEARCH_LINES);
  const start = layout.hasHeader ? findHeader(lines, layout) : findShape(lines, layout);
  async function* rest(): AsyncGenerator<string> {
    yield head.replace(new RegExp(`^(?:.*(?:\\r\\n|\\n|\\r|$)){${start.skipped}}`), "");
    yield* text;
  }
  return { columns: start.columns, delimiter: start.delimiter, batches: readRows(rest(), start, layout) };
}
