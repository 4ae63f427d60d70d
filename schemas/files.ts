import { readFileSync } from "node:fs";
import { posix } from "node:path";

export type JsonSchema = { [keyword: string]: unknown };

/** What a `$ref` points to. */
export interface Target {
  /** Relative to this folder. */
  file: string;
  /** The last part of the pointer, or "" for a whole file. */
  name: string;
  schema: JsonSchema;
}

export const readText = (file: string): string => readFileSync(new URL(file, import.meta.url), "utf8");

const parsed = new Map<string, JsonSchema>();

export function readJson(file: string): JsonSchema {
  const json = parsed.get(file) ?? JSON.parse(readText(file));
  parsed.set(file, json);
  return json;
}

function findTarget(ref: string, from: string): Target {
  const [path, pointer = ""] = ref.split("#");
  const file = path ? posix.join(posix.dirname(from), path) : from;
  const steps = pointer.split("/").slice(1);
  const schema = steps.reduce((parent, step) => parent?.[step] as JsonSchema, readJson(file));
  if (!schema) throw new Error(`${from} refers to ${ref}, which does not exist`);
  return { file, name: steps.at(-1) ?? "", schema };
}

/**
 * Copies a schema of `file` with each `$ref` written out in place, so that it stands alone. Where `replace` gives
 * something for a target, that is written instead. Keywords beside a `$ref` override those of its target.
 */
export function resolveRefs(
  schema: JsonSchema,
  file: string,
  replace?: (target: Target) => JsonSchema | undefined,
): JsonSchema {
  return JSON.parse(JSON.stringify(schema), (key, value) => {
    if (key === "$id" || key === "$schema") return undefined;
    if (!value?.$ref) return value;
    const { $ref, ...own } = value;
    const target = findTarget($ref, file);
    return { ...(replace?.(target) ?? resolveRefs(target.schema, target.file, replace)), ...own };
  });
}
