// A file is read in two steps. Opening it gives a `Layout` and its text in chunks of whole lines. Parsing a chunk needs only
// the layout, which is plain data, so any thread can do it.

export interface SourceFile {
  /** As the user knows it. */
  name: string;
  path: string;
  /** Overrides the name's extension. */
  format?: string;
  /** Told how much of the file has been read, from 0 to 1. */
  onRead(share: number): void;
}

export interface DelimitedLayout {
  kind: "delimited";
  columns: string[];
  delimiter: string;
  quotes: boolean;
  /** What stands before a quote inside quotes. Undefined until the file shows it. */
  escape?: string;
}

export interface JsonLayout {
  kind: "json";
  columns?: undefined;
  /** An integer that is too large for a number is kept, as its digits. */
  exact: boolean;
}

export interface ParquetLayout {
  kind: "parquet";
  columns: string[];
  /** For each column that holds only floats, how many bits they have, or else 0. Its floats come as text. */
  floatBits: number[];
}

export type Layout = (DelimitedLayout | JsonLayout | ParquetLayout) & { name: string; rowLimit: number };

export interface Chunk {
  text: string;
  /** The number of its first line. */
  line: number;
  isLast: boolean;
}

export interface Table {
  layout: Layout;
  /** At least one. The first holds `SAMPLE_ROWS` lines, unless they are very long. */
  chunks: AsyncIterable<Chunk>;
}

export interface Row {
  /** In Parquet and in a JSON array, the row's number. */
  line: number;
  /** By position if the layout has columns, else by name. */
  cells: unknown;
  /** Why the row cannot be read. */
  problem?: string;
}

export interface Parsed {
  rows: Row[];
  /** A last row that goes on in the next chunk, since it has a line break inside quotes. */
  rest?: Omit<Chunk, "isLast">;
}

/** How many of a file's first rows show what kind of values each column holds. */
export const SAMPLE_ROWS = 2000;
