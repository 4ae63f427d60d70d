import { parseDelimited } from "./delimited-rows.ts";
import { parseLines, parseObject } from "./json.ts";
import { parseParquetRow } from "./parquet.ts";
import { type Chunk, type Layout, type Parsed, type Row, SAMPLE_ROWS } from "./table.ts";

export function parseChunk(chunk: Chunk, layout: Layout): Parsed {
  if (layout.kind === "delimited") return parseDelimited(chunk, layout);
  const parse =
    layout.kind === "json"
      ? (text: string) => parseObject(text, layout.exact)
      : (text: string) => parseParquetRow(text, layout);
  return { rows: parseLines(chunk, layout.rowLimit, parse) };
}

/** The cells of the rows that show what kind of values each column holds, given the rows of a file's first chunk. */
export const sampleOf = (rows: readonly Row[]): unknown[] =>
  rows.slice(0, SAMPLE_ROWS).flatMap(({ cells, problem }) => (problem ? [] : [cells]));
