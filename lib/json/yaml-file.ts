import { readFileSync } from "node:fs";
import type { ValidateFunction } from "ajv";
import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from "yaml";
import { messageOf, UserError } from "../user-error.ts";
import { isObject } from "./canonical.ts";
import { describeError, sentence, type Violation } from "./schema-errors.ts";

export interface TextFile {
  name: string;
  text: string;
}

export function readTextFile(name: string): TextFile {
  try {
    return { name, text: new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(name)) };
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === "ENOENT";
    throw new UserError("invalid", missing ? `${name} does not exist` : `Cannot read ${name}: ${messageOf(error)}`);
  }
}

/** Where the deepest part of `path` that exists begins. */
function offsetOf(node: unknown, [step, ...rest]: readonly string[]): number | undefined {
  if (step === undefined) return undefined;
  if (isMap(node)) {
    const pair = node.items.find(({ key }) => isScalar(key) && String(key.value) === step);
    return offsetOf(pair?.value, rest) ?? (isNode(pair?.key) ? pair.key.range?.[0] : undefined);
  }
  const item = isSeq(node) ? node.items[Number(step)] : undefined;
  return isNode(item) ? (offsetOf(item, rest) ?? item.range?.[0]) : undefined;
}

/** Parses YAML, checks it against a schema and then by `check`, and reports every problem with its line. */
export function parseYaml<Value>(
  file: TextFile,
  validate: ValidateFunction<Value>,
  check: (value: Value) => Violation[],
): Value {
  const lineCounter = new LineCounter();
  const document = parseDocument(file.text, { lineCounter, prettyErrors: false, merge: true });
  const at = (offset = 0): string => `${file.name}:${lineCounter.linePos(offset).line}`;
  const [syntaxError] = document.errors;
  if (syntaxError) throw new UserError("invalid", `${at(syntaxError.pos[0])}: ${syntaxError.message}`);

  let value: unknown;
  try {
    value = document.toJS() ?? {};
  } catch (error) {
    throw new UserError("invalid", `${file.name}: ${messageOf(error)}`);
  }
  // A section with nothing under it is a section left out.
  if (isObject(value)) value = Object.fromEntries(Object.entries(value).filter(([, section]) => section !== null));
  const violations = validate(value)
    ? check(value)
    : (validate.errors ?? []).filter((error) => error.keyword !== "propertyNames").map(describeError);
  if (violations.length === 0) return value as Value;
  const problems = violations.map((found) => `${at(offsetOf(document.contents, found.path))}: ${sentence(found)}`);
  throw new UserError("invalid", [...new Set(problems)].join("\n"));
}
