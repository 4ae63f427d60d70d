import type { CsvError, Options } from "csv-parse";
import { parse } from "csv-parse/sync";
import { BadCell } from "../cells/bad-cell.ts";
import { looksNested, readNested } from "../cells/lists.ts";
import { UserError } from "../user-error.ts";
import { countBreaks, LINE_BREAK } from "./chunks.ts";
import type { Chunk, DelimitedLayout, Layout, Parsed, Row } from "./table.ts";

type Dialect = Pick<DelimitedLayout, "delimiter" | "quotes" | "escape">;

const NO_QUOTES = "if quotes are plain text in this file, set quotes: false in the mapping";
const ANY_ROWS: Options = { relax_column_count: true, record_delimiter: ["\r\n", "\n", "\r"] };

const isUnclosed = (error: unknown): error is CsvError => (error as CsvError).code === "CSV_QUOTE_NOT_CLOSED";

/**
 * Spark writes a quote inside quotes as `\"`, and the standard as `""`. A standard file may hold `\"` too, as in
 * `"C:\dir\"`, so the backslash is taken only if the quotes pair up better with it.
 */
export function findEscape(text: string, delimiter: string): "\\" | undefined {
  if (!text.includes('\\"')) return undefined;
  const fit = (mark: string): number => {
    try {
      parse(text, { ...ANY_ROWS, delimiter, escape: mark });
      return 2;
    } catch (error) {
      // The text may just have been cut inside a cell.
      return isUnclosed(error) ? 1 : 0;
    }
  };
  return fit("\\") > fit('"') ? "\\" : undefined;
}

/**
 * The records of text in which no cell holds a quote, a separator or a line break. Most exports are like that, even those that
 * put quotes around every text, and splitting them is several times as fast as parsing. Undefined for other text.
 */
function splitPlain(text: string, { delimiter, quotes }: Dialect): string[][] | undefined {
  const hasQuotes = quotes && text.includes('"');
  if (hasQuotes && text.includes("\\")) return undefined;
  const records: string[][] = [];
  for (const line of text.split(text.includes("\r") ? LINE_BREAK : "\n")) {
    const cells = line.split(delimiter);
    for (let index = 0; hasQuotes && index < cells.length; index++) {
      const cell = cells[index] ?? "";
      if (cell[0] !== '"') continue;
      if (cell.indexOf('"', 1) !== cell.length - 1) return undefined;
      cells[index] = cell.slice(1, -1);
    }
    records.push(cells);
  }
  if (hasQuotes && /[\r\n]$/.test(text)) records.pop();
  return records;
}

/** The records of `text`, up to one that opens a quote and does not close it. */
export function splitRecords(text: string, dialect: Dialect): { records: string[][]; isWhole: boolean } {
  const { delimiter } = dialect;
  const plain = splitPlain(text, dialect);
  if (plain) return { records: plain, isWhole: true };
  const options = { ...ANY_ROWS, relax_quotes: true, delimiter, escape: dialect.escape ?? findEscape(text, delimiter) };
  try {
    return { records: parse(text, options), isWhole: true };
  } catch (error) {
    if (!isUnclosed(error)) throw error;
    return { records: error.records ? parse(text, { ...options, to: Number(error.records) }) : [], isWhole: false };
  }
}

/**
 * A cell that begins with a stray quote runs on to the next one, and takes in the rows between. A valid list or record
 * is exempt, since its commas may match the number of columns by chance.
 */
function holdsRows(cell: string, { columns, delimiter }: DelimitedLayout): boolean {
  const breaks = countBreaks(cell);
  const fits = breaks > 0 && columns.length > 1 && cell.split(delimiter).length - 1 === breaks * (columns.length - 1);
  return fits && (!looksNested(cell) || readNested(cell) instanceof BadCell);
}

const isBlank = (cell: string): boolean => cell.trim() === "";

/** A short row is refused: in a file that was cut off, its missing cells would read as negatives. */
function toRow(cells: string[], line: number, layout: DelimitedLayout, spansLines: boolean): Row | undefined {
  const { columns } = layout;
  if (spansLines && cells.some((cell) => holdsRows(cell, layout))) {
    return { line, cells, problem: `a quote takes in the rows after it: ${NO_QUOTES}` };
  }
  if (cells.every(isBlank) || columns.every((column, index) => column === cells[index]?.trim())) return undefined;
  if (cells.length === columns.length) return { line, cells };
  const isShort = columns.some((column, index) => column !== "" && index >= cells.length);
  if (!isShort && cells.slice(columns.length).every(isBlank)) return { line, cells };
  const hint = isShort
    ? ""
    : ": a value that holds the separator needs quotes, and row numbers need a name in the header";
  return {
    line,
    cells,
    problem: `the row has ${cells.length} cells and the table has ${columns.length} columns${hint}`,
  };
}

/** The text after its first `count` lines. */
export const afterLines = (text: string, count: number): string => {
  const breaks = new RegExp(LINE_BREAK);
  for (let line = 0; line < count; line++) if (!breaks.test(text)) return "";
  return text.slice(breaks.lastIndex);
};

export function parseDelimited({ text, line: firstLine, isLast }: Chunk, layout: Layout & DelimitedLayout): Parsed {
  const { records, isWhole } = splitRecords(text, layout);
  const mayHaveBreaks =
    text.includes('"') && (!isWhole || records.length !== countBreaks(text) || !text.endsWith("\n"));
  const rows: Row[] = [];
  let line = firstLine;
  const errorAtLine = (cause: string): UserError =>
    new UserError("invalid", `${layout.name}:${line}: the row ${cause}`);
  const tooLong = `is over the limit of ${layout.rowLimit} bytes`;
  for (const cells of records) {
    if (text.length > layout.rowLimit && cells.join().length > layout.rowLimit) throw errorAtLine(tooLong);
    const breaks = mayHaveBreaks ? countBreaks(cells.join()) : 0;
    const row = toRow(cells, line, layout, breaks > 0);
    if (row) rows.push(row);
    line += 1 + breaks;
  }
  if (isWhole) return { rows };
  const rest = { text: afterLines(text, line - firstLine), line };
  const neverClosed = `opens a quote that is never closed: ${NO_QUOTES}`;
  if (rest.text.length > layout.rowLimit) throw errorAtLine(`${tooLong}, or ${neverClosed}`);
  if (isLast) throw errorAtLine(neverClosed);
  return { rows, rest };
}
