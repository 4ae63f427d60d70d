import { rm, writeFile } from "node:fs/promises";
import { groupBy } from "../groups.ts";
import type { Relation } from "./sql.ts";
import type { Db } from "./store.ts";

// For bulk inserts. Lines without names are half the size of JSON, and cost less both to write and to parse.

const SPECIAL = /[\t\n\r\0\\]/;
const ESCAPES: Record<string, string> = { "\t": "\\t", "\n": "\\n", "\r": "\\r", "\0": "\\0", "\\": "\\\\" };

const escaped = (text: string): string =>
  SPECIAL.test(text) ? text.replaceAll(new RegExp(SPECIAL, "g"), (found) => ESCAPES[found] ?? "") : text;

const element = (value: unknown): string =>
  typeof value === "string" ? `'${escaped(value).replaceAll("'", "\\'")}'` : String(value ?? "NULL");

function field(value: unknown): string {
  if (typeof value === "string") return escaped(value);
  if (typeof value === "boolean") return value ? "1" : "0";
  return Array.isArray(value) ? `[${value.map(element).join()}]` : String(value);
}

/** Rows as UTF-8, which moves between threads without a copy. */
export interface TabSeparated {
  columns: string[];
  bytes: Uint8Array;
}

export interface TabSeparatedWriter {
  /** A column that the row leaves undefined or null is empty, 0 or null. */
  add(row: Record<string, unknown>): void;
  /** The rows since the last call. */
  take(): TabSeparated[];
}

/**
 * Writes only the columns that some row has used so far, since the engine fills in the others faster than it reads them.
 * A new column starts a new piece.
 */
export function createTabSeparatedWriter(): TabSeparatedWriter {
  const pieces: TabSeparated[] = [];
  let columns: string[] = [];
  let blank: string[] = [];
  let [places, text] = [new Map<string, number>(), ""];

  function endPiece(): void {
    if (text) pieces.push({ columns, bytes: new TextEncoder().encode(text) });
    text = "";
  }

  function addColumn(name: string): void {
    endPiece();
    // Sorted, so that the pieces of different writers can be joined.
    columns = [...columns, name].sort();
    places = new Map(columns.map((column, place) => [column, place]));
    blank = columns.map(() => "");
  }

  function add(row: Record<string, unknown>): void {
    const fields = blank.slice();
    for (const name in row) {
      const value = row[name];
      if (value === undefined || value === null) continue;
      const place = places.get(name);
      if (place === undefined) {
        addColumn(name);
        add(row);
        return;
      }
      fields[place] = field(value);
    }
    text += `${fields.join("\t")}\n`;
  }

  return {
    add,
    take() {
      endPiece();
      return pieces.splice(0);
    },
  };
}

/** Pieces that have the same columns go in one insert. They pass through `scratchFile`, which is then removed. */
export async function insertTabSeparated(
  db: Db,
  table: Relation,
  pieces: TabSeparated[],
  scratchFile: string,
): Promise<void> {
  for (const [header, alike] of groupBy(pieces, ({ columns }) => `${columns.join("\t")}\n`)) {
    try {
      await writeFile(scratchFile, [header, ...alike.map(({ bytes }) => bytes)]);
      await db.importFrom(scratchFile, table, "TabSeparatedWithNames");
    } finally {
      await rm(scratchFile, { force: true });
    }
  }
}
