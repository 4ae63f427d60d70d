import type { EventType } from "../../schemas/index.ts";
import type { Condition, Where } from "../../schemas/types/config.ts";
import { show, type Violation } from "../json/schema-errors.ts";
import { parseRfc3339 } from "../time/instant.ts";
import { type Field, fieldNames, findField } from "./fields.ts";

export type Scalar = string | number | boolean;
export type Comparison = "gt" | "gte" | "lt" | "lte";

export type Test =
  | { operator: "in" | "not"; values: Scalar[] }
  | { operator: Comparison; values: [Scalar] }
  | { operator: "exists" | "missing"; values: [] };

export function testsOf(condition: Condition): Test[] {
  if (typeof condition !== "object") return [{ operator: "in", values: [condition] }];
  return Object.entries(condition).map(([operator, operand]) =>
    operator === "exists"
      ? { operator: operand ? "exists" : "missing", values: [] }
      : ({ operator, values: [operand].flat() } as Test),
  );
}

/** An operand in the form in which the field is stored, or undefined if it cannot be one of its values. */
export function operandFor({ kind }: Pick<Field, "kind">, value: unknown): Scalar | undefined {
  if (kind === "time") return typeof value === "string" ? parseRfc3339(value) : undefined;
  if (kind === "text") return typeof value === "string" || Number.isSafeInteger(value) ? String(value) : undefined;
  if (typeof value === "number" && !Number.isFinite(value)) return undefined;
  return kind === "json" || typeof value === kind ? (value as Scalar) : undefined;
}

/** A missing value passes only `not` and `missing`. Values of different types are never equal or ordered. */
export function passes(actual: unknown, { operator, values }: Test): boolean {
  const present = actual !== undefined && actual !== null;
  if (operator === "exists" || operator === "missing") return present === (operator === "exists");
  if (operator === "in" || operator === "not") return (values as unknown[]).includes(actual) === (operator === "in");
  const [bound] = values;
  if (typeof actual !== typeof bound) return false;
  const order =
    typeof actual === "string"
      ? Buffer.compare(Buffer.from(actual), Buffer.from(String(bound)))
      : Number(actual) - Number(bound);
  return { gt: order > 0, gte: order >= 0, lt: order < 0, lte: order <= 0 }[operator];
}

const EXPECTED = {
  text: "text: put it in quotes",
  number: "a number",
  boolean: "true or false",
  time: "a time with an offset",
  json: "a finite number",
};

export function checkWhere(type: EventType, where: Where | undefined, at: string[]): Violation[] {
  return Object.entries(where ?? {}).flatMap(([name, condition]): Violation[] => {
    const path = [...at, name];
    const field = findField(type, name);
    if (!field) return [{ path, rule: `is not a field of ${type}s (known: ${fieldNames(type).join(", ")})` }];
    return testsOf(condition).flatMap(({ operator, values }): Violation[] => {
      if (field.column === "app_version" && /^[gl]t/.test(operator)) {
        return [
          { path, rule: `cannot take ${operator}: as text, 2.10 is below 2.9. List the versions with in or not` },
        ];
      }
      return values
        .filter((value) => operandFor(field, value) === undefined)
        .map((value) => ({ path, rule: `must be ${EXPECTED[field.kind]}`, got: show(value) }));
    });
  });
}
