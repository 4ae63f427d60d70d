import { isObject } from "../json/canonical.ts";
import { parseLenient } from "../json/parse.ts";
import { UserError } from "../user-error.ts";
import { cutAtLines } from "./chunks.ts";
import type { Chunk, JsonLayout, Layout, Row, Table } from "./table.ts";
import { peek } from "./text.ts";

/** An array, or objects that are spread over several lines, as `jq` prints them. */
const NOT_ONE_A_LINE = /^\s*(\[|\{[ \t]*[\r\n])/;

/**
 * Rewrites the objects of such a file as one a line. It only follows brackets and quotes, so that the parsing itself can
 * be shared out among threads.
 */
async function* oneObjectALine(text: AsyncIterable<string>, name: string): AsyncGenerator<string> {
  let [depth, objects, inArray, inString, isEscaped] = [0, 0, false, false, false];
  for await (const piece of text) {
    let [lines, start] = ["", 0];
    const objectUpTo = (end: number): string => piece.slice(start, end).replaceAll("\n", " ");
    for (let at = 0; at < piece.length; at++) {
      const character = piece[at] ?? "";
      if (inString) {
        inString = isEscaped || character !== '"';
        isEscaped = !isEscaped && character === "\\";
      } else if (character === "{") {
        if (depth++ === 0) start = at;
      } else if (depth > 0) {
        inString = character === '"';
        if (character !== "}" || --depth > 0) continue;
        lines += `${objectUpTo(at + 1)}\n`;
        objects++;
      } else if (character === (inArray ? "]" : "[")) {
        inArray = !inArray;
      } else if (character !== "," && character > " ") {
        throw new UserError(
          "invalid",
          `Row ${objects + 1} of ${name} is not a JSON object. The file must be a list of objects.`,
        );
      }
    }
    yield depth > 0 ? lines + objectUpTo(piece.length) : lines;
  }
  if (depth > 0 || inArray)
    throw new UserError("invalid", `${name} is cut off: its JSON does not end after row ${objects}.`);
}

export async function openJson(
  text: AsyncGenerator<string>,
  layout: Layout & JsonLayout,
  chunkSize: number,
): Promise<Table> {
  const { head, from } = await peek(text, 1024);
  const lines = NOT_ONE_A_LINE.test(head) ? oneObjectALine(from(0), layout.name) : from(0);
  return { layout, chunks: cutAtLines(lines, { firstLine: 1, size: chunkSize, lineLimit: layout.rowLimit }) };
}

/** A row for each line that is not blank. `parse` gives its cells, or undefined if it cannot be read. */
export function parseLines(
  { text, line: firstLine }: Chunk,
  rowLimit: number,
  parse: (text: string) => unknown,
): Row[] {
  const rows: Row[] = [];
  for (const [index, content] of text.split("\n").entries()) {
    const line = firstLine + index;
    if (content.length > rowLimit) {
      rows.push({ line, cells: undefined, problem: `the line is over the limit of ${rowLimit} bytes` });
    } else if (content.trim()) {
      const cells = parse(content);
      const problem = cells ? undefined : "the line is not a JSON object: NDJSON has one whole object on each line";
      rows.push({ line, cells, problem });
    }
  }
  return rows;
}

export function parseObject(text: string, exact: boolean): unknown {
  try {
    const value = parseLenient(text, exact);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
