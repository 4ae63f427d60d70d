import { Ajv, type ErrorObject, type Options } from "ajv";

/** A broken rule, in words. `got` is kept separate because it may be personal data. */
export interface Violation {
  path: string[];
  rule: string;
  got?: string;
}

/** No coercion, defaults or removal: what is checked is what was sent. */
export const VALIDATOR_OPTIONS: Options = {
  verbose: true,
  allowUnionTypes: true,
  keywords: ["x-owner", "x-version", "tsType"],
};

/** A validator for Joinery's own schemas. It skips checking the schemas themselves, which would slow every start. */
export const createValidator = (options: Options = {}): Ajv =>
  new Ajv({ ...VALIDATOR_OPTIONS, validateSchema: false, ...options });

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  integer: "an integer",
  number: "a number",
  boolean: "true or false",
  object: "an object",
  array: "a list",
};

export const shorten = (text: string, length = 60): string =>
  (text.length > length ? `${text.slice(0, length)}…` : text).toWellFormed();

export function show(value: unknown): string {
  if (typeof value !== "object" || value === null) return shorten(JSON.stringify(value) ?? "nothing");
  return Array.isArray(value) ? "a list" : "an object";
}

export const fieldName = (path: readonly (string | number)[]): string =>
  path.map((part) => shorten(String(part))).join(".");

export const sentence = ({ path, rule, got }: Violation): string =>
  `${fieldName(path)} ${rule}${got === undefined ? "" : `, got ${got}`}`.trim();

function ruleOf({ keyword, params, parentSchema, message }: ErrorObject): string {
  if (parentSchema?.pattern && parentSchema.description) return `must be ${parentSchema.description}`;
  if (Math.abs(params.limit) === Number.MAX_SAFE_INTEGER)
    return "is too large for an exact JSON number: send it as text";
  switch (keyword) {
    case "type":
      return `must be ${[params.type]
        .flat()
        .flatMap((type: string) => TYPE_NAMES[type] ?? [])
        .join(" or ")}`;
    case "enum":
      return `must be one of ${params.allowedValues.join(", ")}`;
    case "minimum":
      return `must be ${params.limit} or more`;
    case "maximum":
      return `must be ${params.limit} or less`;
    case "exclusiveMinimum":
      return `must be more than ${params.limit}`;
    case "exclusiveMaximum":
      return `must be less than ${params.limit}`;
    case "maxLength":
      return `must be at most ${params.limit} characters`;
    case "minLength":
    case "minItems":
    case "minProperties":
      return params.limit === 1 ? "must not be empty" : String(message);
    default:
      return String(message);
  }
}

export function describeError(error: ErrorObject): Violation {
  const path = error.instancePath
    .split("/")
    .slice(1)
    .map((part) => part.replaceAll("~1", "/").replaceAll("~0", "~"));
  if (error.propertyName !== undefined) path.push(error.propertyName);
  if (error.keyword === "required") return { path: [...path, error.params.missingProperty], rule: "is required" };
  if (error.keyword === "additionalProperties") {
    const known = Object.keys(error.parentSchema?.properties ?? {}).join(", ");
    return { path: [...path, error.params.additionalProperty], rule: `is not a known field (known: ${known})` };
  }
  // A number that is too large has already lost its digits, so quoting it would mislead.
  const quotable = Math.abs(error.params.limit) !== Number.MAX_SAFE_INTEGER && !error.keyword.match(/^min[LIP]/);
  return { path, rule: ruleOf(error), got: quotable ? show(error.data) : undefined };
}
