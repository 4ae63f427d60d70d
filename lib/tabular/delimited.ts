import { shorten } from "../json/schema-errors.ts";
import { UserError } from "../user-error.ts";
import { cutAtLines, LINE_BREAK } from "./chunks.ts";
import { afterLines, findEscape, splitRecords } from "./delimited-rows.ts";
import { holdersOf, looseName, suggestName } from "./names.ts";
import type { Table } from "./table.ts";
import { peek } from "./text.ts";

export interface DelimitedOptions {
  name: string;
  /** Columns that the header must have. */
  needed: string[];
  hasHeader: boolean;
  /** The possible separators, the likeliest first. */
  delimiters: string[];
  quotes: boolean;
  escape?: string;
  rowLimit: number;
  chunkSize: number;
}

interface Start {
  delimiter: string;
  columns: string[];
  /** How many lines come before the first row. */
  skipped: number;
}

const HEADER_SEARCH_CHARACTERS = 64 * 1024;
const HEADER_SEARCH_LINES = 50;

/** The cells of a line. A title with a stray quote has none. */
const cellsOf = (line: string, delimiter: string): string[] =>
  (splitRecords(line, { delimiter, quotes: true }).records[0] ?? []).map((cell) => cell.trim());

const best = <Item>(items: Item[], score: (item: Item) => number): Item | undefined =>
  items.toSorted((a, b) => score(b) - score(a))[0];

/** The header is the first line that names the needed columns, which passes over titles and Excel's `sep=;`. */
function findHeader(lines: string[], { name, needed, delimiters }: DelimitedOptions): Start {
  const readings: (Start & { missing: string[] })[] = [];
  for (const [index, line] of lines.entries()) {
    const ofLine = delimiters.map((delimiter) => {
      const columns = cellsOf(line, delimiter);
      const names = new Set(columns.map(looseName));
      const missing = needed.filter((column) => !holdersOf(column).some((holder) => names.has(holder)));
      return { delimiter, columns, skipped: index + 1, missing };
    });
    const complete = ofLine.filter(({ columns, missing }) => missing.length === 0 && columns.some(Boolean));
    const header = best(complete, ({ columns }) => columns.length);
    if (header) return header;
    readings.push(...ofLine);
  }
  const nearest = best(readings, ({ columns, missing }) => Math.min(columns.length, 1000) - 1000 * missing.length);
  if (!nearest?.columns.some(Boolean)) throw new UserError("invalid", `${name} is empty`);
  const { missing, skipped, columns } = nearest;
  throw new UserError(
    "invalid",
    `${name} has no column ${missing.join(", ")}. Line ${skipped} has: ${shorten(columns.join(", "), 400)}.` +
      `${missing.length === 1 ? suggestName(missing.join(), columns) : ""} ` +
      "A table that is not made of events needs a --mapping that names its columns; " +
      "set delimiter there if they are not split right, or header: false if it has no header.",
  );
}

/** The separator that splits the most lines into the same number of cells. */
function findShape(lines: string[], { name, delimiters, quotes }: DelimitedOptions): Start {
  const shapes = delimiters.flatMap((delimiter) => {
    const widths = lines
      .filter((line) => line.trim())
      .map((line) => splitRecords(line, { delimiter, quotes }).records[0]?.length ?? 0);
    return widths.map((width) => ({ delimiter, width, lines: widths.filter((other) => other === width).length }));
  });
  const shape = best(shapes, ({ width, lines }) => (width > 1 ? lines : 0));
  if (!shape) throw new UserError("invalid", `${name} is empty`);
  const rival = shapes.find(
    (other) => other.delimiter !== shape.delimiter && other.width > 1 && other.lines === shape.lines,
  );
  if (rival && shape.delimiter !== "\t") {
    const both = [shape, rival].map(({ delimiter }) => JSON.stringify(delimiter)).join(" or by ");
    throw new UserError("invalid", `The columns of ${name} could be split by ${both}. Set delimiter in the mapping.`);
  }
  return {
    delimiter: shape.delimiter,
    columns: Array.from({ length: shape.width }, (_, index) => `c${index + 1}`),
    skipped: 0,
  };
}

/** Undefined if the file holds nothing but white space. */
export async function openDelimited(
  text: AsyncGenerator<string>,
  options: DelimitedOptions,
): Promise<Table | undefined> {
  const { name, quotes, rowLimit, chunkSize } = options;
  const { head, from } = await peek(text, HEADER_SEARCH_CHARACTERS);
  if (head.length < HEADER_SEARCH_CHARACTERS && head.trim() === "") return undefined;
  const lines = head.split(LINE_BREAK, HEADER_SEARCH_LINES);
  const { delimiter, columns, skipped } = options.hasHeader ? findHeader(lines, options) : findShape(lines, options);
  const rows = afterLines(head, skipped);
  return {
    layout: {
      kind: "delimited",
      name,
      rowLimit,
      columns,
      delimiter,
      quotes,
      escape: options.escape ?? findEscape(rows, delimiter),
    },
    chunks: cutAtLines(from(head.length - rows.length), {
      firstLine: skipped + 1,
      size: chunkSize,
      lineLimit: rowLimit,
      bareReturns: true,
    }),
  };
}
