export type JsonObject = Record<string, unknown>;

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const ownValue = (object: unknown, key: string): unknown =>
  isObject(object) && Object.hasOwn(object, key) ? object[key] : undefined;

export const valueAt = (object: unknown, path: readonly string[]): unknown => path.reduce(ownValue, object);

/**
 * JSON with sorted keys, so that equal values have equal text. It also avoids two things that make ClickHouse
 * give up on a whole document: half of a surrogate pair, and a run of digits beyond 64 bits.
 */
export function canonicalJson(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.toWellFormed());
  if (typeof value === "number" && Number.isFinite(value)) {
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
  }
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(",")}]`;
  if (!isObject(value)) return JSON.stringify(value) ?? "null";
  let members = "";
  for (const key of Object.keys(value).sort()) {
    if (value[key] !== undefined) members += `${members && ","}${canonicalJson(key)}:${canonicalJson(value[key])}`;
  }
  return `{${members}}`;
}

export interface Flaw {
  kind: "too_deep" | "not_finite";
  path: string[];
}

/** Finds nesting beyond `levels`, or a number such as 1e999, which JSON cannot write back. */
export function findFlaw(value: unknown, levels: number): Flaw | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : { kind: "not_finite", path: [] };
  if (typeof value !== "object" || value === null) return undefined;
  if (levels === 0) return { kind: "too_deep", path: [] };
  for (const key in value) {
    const flaw = findFlaw((value as JsonObject)[key], levels - 1);
    if (flaw) return { kind: flaw.kind, path: [key, ...flaw.path] };
  }
  return undefined;
}

/** Its JSON is no longer than this, which is quicker to know than its length. */
export function mostBytesOf(value: unknown): number {
  if (typeof value === "string") return 6 * value.length + 3;
  let bytes = 26;
  if (typeof value === "object")
    for (const key in value) bytes += 6 * key.length + 4 + mostBytesOf((value as JsonObject)[key]);
  return bytes;
}
