export type JsonObject = Record<string, unknown>;

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const ownValue = (object: unknown, key: string): unknown =>
  isObject(object) && Object.hasOwn(object, key) ? object[key] : undefined;

export const valueAt = (object: unknown, path: readonly string[]): unknown => path.reduce(ownValue, object);

/** Text without such characters needs no escaping, and testing for them is quicker than `JSON.stringify`. */
const MAY_NEED_ESCAPING = /[^ !#-[\]-\ud7ff]/;

/**
 * JSON with sorted keys, so that equal values have equal text. It also avoids two things that make ClickHouse
 * give up on a whole document: half of a surrogate pair, and a run of digits beyond 64 bits.
 */
export function canonicalJson(value: unknown): string {
  if (typeof value === "string")
    return MAY_NEED_ESCAPING.test(value) ? JSON.stringify(value.toWellFormed()) : `"${value}"`;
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

/**
 * A faster `canonicalJson` for many objects whose member names come from a small set: it sorts the names only once. It
 * leaves out the `omitted` members.
 */
export function createCanonicalWriter(omitted: readonly string[]): (object: JsonObject) => string {
  const indexes = new Map(omitted.map((name) => [name, -1]));
  let names: string[] = [];
  let labels: string[] = [];

  function write(object: JsonObject): string {
    const values = new Array(names.length);
    for (const name in object) {
      if (object[name] === undefined) continue;
      const index = indexes.get(name);
      if (index === undefined) return addName(name, object);
      if (index >= 0) values[index] = object[name];
    }
    let members = "";
    for (let index = 0; index < values.length; index++)
      if (values[index] !== undefined) members += `${members && ","}${labels[index]}${canonicalJson(values[index])}`;
    return `{${members}}`;
  }

  function addName(name: string, object: JsonObject): string {
    names = [...names, name].sort();
    labels = names.map((one) => `${canonicalJson(one)}:`);
    for (const [index, one] of names.entries()) indexes.set(one, index);
    return write(object);
  }
  return write;
}
