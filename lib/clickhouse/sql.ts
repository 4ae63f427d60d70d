// The one place where values and names enter SQL.
//
// Values are written as literals, not sent as query parameters: chdb runs all parameterised queries of a
// process one after another, so a build would hold up settling and every API read.

abstract class SqlText {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** An expression, a condition, a query or some other part of a statement. */
export class Sql extends SqlText {
  declare readonly kind: "sql";
}

/**
 * A table's name or a query in parentheses, which can follow FROM, JOIN or IN as it is. Its `kind` exists only for the
 * compiler, which therefore takes no `Relation` for an `Sql`, and no `Sql` for a `Relation`.
 */
class Relation extends SqlText {
  declare readonly kind: "relation";
}

// Only the type is exported, so that every relation is made by `tableNamed`, `subquery` or `relation`.
export type { Relation };

export type SqlValue = Sql | Relation | string | number | boolean | null | readonly SqlValue[];

function quote(text: string, mark: string): string {
  const escaped = text.toWellFormed().replaceAll("\\", "\\\\").replaceAll(mark, `\\${mark}`).replaceAll("\0", "\\0");
  return `${mark}${escaped}${mark}`;
}

function render(value: SqlValue): string {
  if (value instanceof SqlText) return value.text;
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

export const tableNamed = (name: string): Relation => new Relation(quote(name, "`"));

export const subquery = (query: Sql): Relation => new Relation(`(${query.text})`);

/** A tag like `sql`, for a query that is read as a subquery. It adds the parentheses. */
export const relation = (strings: TemplateStringsArray, ...values: SqlValue[]): Relation =>
  subquery(sql(strings, ...values));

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
