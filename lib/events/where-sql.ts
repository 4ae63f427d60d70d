import type { EventType } from "../../schemas/index.ts";
import type { Where } from "../../schemas/types/config.ts";
import { allOf, anyOf, identifier, isIn, list, type Sql, sql } from "../clickhouse/sql.ts";
import { type Field, findField } from "./fields.ts";
import { operandFor, type Scalar, type Test, testsOf } from "./where.ts";

export type ValueType = "number" | "text" | "boolean" | "list" | "text_list";

const COMPARISONS = { gt: sql`>`, gte: sql`>=`, lt: sql`<`, lte: sql`<=` };

/** The JSON text of a member, or empty text. */
export const jsonMember = (object: Sql, path: readonly string[]): Sql => sql`JSONExtractRaw(${object}, ${list(path)})`;

const jsonString = (json: Sql): Sql => sql`if(startsWith(${json}, '"'), JSONExtractString(${json}), NULL)`;

/** A JSON value as a typed one: null if it is of another type, except that any scalar can be text. */
export function typedValue(json: Sql, type: ValueType): Sql {
  switch (type) {
    case "number":
      return sql`toFloat64OrNull(${json})`;
    case "boolean":
      return sql`CAST(multiIf(${json} = 'true', 1, ${json} = 'false', 0, NULL), 'Nullable(Bool)')`;
    case "text":
      return sql`multiIf(
        startsWith(${json}, '"'), JSONExtractString(${json}),
        ${json} IN ('', 'null') OR left(${json}, 1) IN ('[', '{'), NULL,
        ${json})`;
    case "list":
      // Not JSONExtract, which gives up on a list that holds a number beyond 64 bits.
      return sql`if(startsWith(${json}, '['),
        arrayMap(part -> toFloat64OrZero(part), extractAll(${json}, '[^\\[\\],]+')), [])`;
    case "text_list":
      return sql`JSONExtract(${json}, 'Array(String)')`;
  }
}

export const hasType = (json: Sql, type: ValueType): Sql =>
  type.endsWith("list") ? sql`startsWith(${json}, '[')` : sql`(${typedValue(json, type)} IS NOT NULL)`;

/** A field, with the expression that gives its column. */
type FieldSource = Omit<Field, "column"> & { column: Sql };

/** The field's value, null when missing. Inside JSON, only a value of the same type as `like` is seen. */
function valueLike(field: FieldSource, like: Scalar): Sql {
  const { column } = field;
  if (field.kind === "text") return sql`nullIf(${column}, '')`;
  if (field.kind !== "json") return column;
  const json = jsonMember(column, field.path);
  return typeof like === "string" ? jsonString(json) : typedValue(json, typeof like as ValueType);
}

function isPresent(field: FieldSource): Sql {
  if (field.kind !== "json") return sql`${valueLike(field, "")} IS NOT NULL`;
  return sql`${jsonMember(field.column, field.path)} NOT IN ('', 'null')`;
}

function testSql(field: FieldSource, { operator, values }: Test): Sql {
  if (operator === "exists") return isPresent(field);
  if (operator === "missing") return sql`NOT (${isPresent(field)})`;
  const operands = values.map((value) => operandFor(field, value) as Scalar);
  if (operator !== "in" && operator !== "not") {
    const [bound = 0] = operands;
    return sql`ifNull(${valueLike(field, bound)} ${COMPARISONS[operator]} ${bound}, false)`;
  }
  const byType = ["string", "number", "boolean"].map((type) => operands.filter((value) => typeof value === type));
  const listed = anyOf(
    byType.flatMap((group) =>
      group[0] === undefined ? [] : sql`ifNull(${isIn(valueLike(field, group[0]), group)}, 0)`,
    ),
  );
  return operator === "in" ? listed : sql`NOT ${listed}`;
}

function knownField(type: EventType, name: string, replaced: Record<string, Sql> = {}): FieldSource {
  const field = findField(type, name);
  if (!field) throw new Error(`${name} is not a field of ${type}s`);
  return { ...field, column: replaced[field.column] ?? identifier(field.column) };
}

/**
 * A checked `where` as a condition on `events`, which is never null. `replaced` gives expressions to read in place of
 * columns.
 */
export function whereSql(type: EventType, where: Where = {}, replaced: Record<string, Sql> = {}): Sql {
  return allOf(
    Object.entries(where).flatMap(([name, condition]) =>
      testsOf(condition).map((test) => testSql(knownField(type, name, replaced), test)),
    ),
  );
}

/** A field as a number, null when it is missing or is not a number. */
export const numberOf = (type: EventType, name: string): Sql => sql`toFloat64(${valueLike(knownField(type, name), 0)})`;

/** A field as text, empty when missing. */
export function fieldText(type: EventType, name: string): Sql {
  const { kind, column, path } = knownField(type, name);
  const value = kind === "json" ? typedValue(jsonMember(column, path), "text") : column;
  return sql`ifNull(toString(${value}), '')`;
}
