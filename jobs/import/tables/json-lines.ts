import { isInteger, parse as parseLossless } from "lossless-json";
import { isObject } from "../../../lib/json/canonical.ts";
import type { Row } from "./table.ts";

const keepDigits = (digits: string): number | string =>
  isInteger(digits) && !Number.isSafeInteger(Number(digits)) ? digits : Number(digits);

/** JSON in which an integer that is too large for a number is kept, as its digits. */
export const parseExact = (text: string): unknown =>
  /[:,[]\s*-?\d{16}/.test(text) ? parseLossless(text, null, keepDigits) : JSON.parse(text);

function toRow(text: string, line: number, parse: (text: string) => unknown): Row {
  try {
    const cells = parse(text);
    if (isObject(cells)) return { line, cells };
  } catch {}
  return { line, cells: undefined, problem: "the line is not a JSON object: NDJSON has one whole object on each line" };
}

export async function* readJsonLines(
  text: AsyncIterable<string>,
  parse: (text: string) => unknown,
  lineLimit: number,
): AsyncGenerator<Row[]> {
  let line = 0;
  let unfinished = "";
  const rowsOf = (lines: string[]): Row[] =>
    lines.flatMap((content) => {
      line++;
      if (content.length > lineLimit)
        return { line, cells: undefined, problem: `the line is over the limit of ${lineLimit} bytes` };
      return content.trim() ? toRow(content, line, parse) : [];
    });
  for await (const chunk of text) {
    const lines = chunk.split("\n");
    // Once a line is over the limit, no more of it is kept.
    lines[0] = unfinished.length > lineLimit ? unfinished : unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    yield rowsOf(lines);
  }
  yield rowsOf([unfinished]);
}
