/**
 * The one place where values and names enter SQL.
 *
 * Values are written as literals, not sent as query parameters: chdb runs all parameterised queries of a
 * process one after another, so a build would hold up settling and every API read.
 */
export class Sql {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export type SqlValue = Sql | string | number | boolean | null | readonly SqlValue[];

function quote(text: string, mark: string): string {
  const escaped = text.toWellFormed().replaceAll("\\", "\\\\").replaceAll(mark, `\\${mark}`).replaceAll("\0", "\\0");
  return `${mark}${escaped}${mark}`;
}

function render(value: SqlValue): string {
  if (value instanceof Sql) return value.text;
  if (typeof value === "string") return quote(value, "'");
  if (typeof value === "boolean") return String(value);
  if (value === null) return "NULL";
  if (typeof value !== "number") return `[${value.map(render).join(", ")}]`;
  if (!Number.isFinite(value)) throw new RangeError(`${value} has no place in SQL`);
  const digits = Number.isSafeInteger(value) ? String(value) : value.toExponential();
  // A bare negative number after a minus sign would start a comment.
  return value < 0 ? `(${digits})` : digits;
}

export function sql(strings: TemplateStringsArray, ...values: SqlValue[]): Sql {
  return new Sql(String.raw(strings, ...values.map(render)));
}

export const identifier = (name: string): Sql => new Sql(quote(name, "`"));

const joined = (parts: readonly SqlValue[], separator: string): Sql => new Sql(parts.map(render).join(separator));

export const list = (parts: readonly SqlValue[]): Sql => joined(parts, ", ");
export const lines = (parts: readonly Sql[]): Sql => joined(parts, "\n");
export const unionAll = (queries: readonly Sql[]): Sql => joined(queries, "\nUNION ALL\n");
export const allOf = (conditions: readonly Sql[]): Sql =>
  conditions.length ? sql`((${joined(conditions, ") AND (")}))` : sql`true`;
export const anyOf = (conditions: readonly Sql[]): Sql =>
  conditions.length ? sql`((${new Sql([...new Set(conditions.map(render))].join(") OR ("))}))` : sql`false`;
export const isIn = (expression: Sql, values: readonly SqlValue[]): Sql =>
  values.length ? sql`(${expression} IN (${list(values)}))` : sql`false`;
