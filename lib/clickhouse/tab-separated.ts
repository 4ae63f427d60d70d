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

/**
 * Writes a row as a line for `insertTabSeparated`. A column that it leaves undefined or null is empty, 0 or null. The first and
 * the last of `columns` must be numbers that every row has, since white space around a statement's data is dropped.
 */
export function createLineFormat(columns: readonly string[]): (row: Record<string, unknown>) => string {
  const places = new Map(columns.map((name, place) => [name, place]));
  const blank = columns.map(() => "");
  return (row) => {
    const fields = blank.slice();
    for (const name in row) {
      const value = row[name];
      if (value === undefined || value === null) continue;
      const place = places.get(name);
      if (place === undefined) throw new RangeError(`There is no column ${name}`);
      fields[place] = field(value);
    }
    return fields.join("\t");
  };
}
