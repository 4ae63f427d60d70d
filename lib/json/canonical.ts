export type JsonObject = Record<string, unknown>;

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const ownValue = (object: unknown, key: string): unknown =>
  isObject(object) && Object.hasOwn(object, key) ? object[key] : undefined;

export const valueAt = (object: unknown, path: readonly string[]): unknown => path.reduce(ownValue, object);

/** Text without these is its own JSON, which is quicker to find out than to write. */
const NEEDS_CARE = /[^ !#-[\]-\ud7ff]/;

/**
 * JSON with sorted keys, so that equal values have equal text. It also avoids two things that make ClickHouse
 * give up on a whole document: half of a surrogate pair, and a run of digits beyond 64 bits.
 */
export function canonicalJson(value: unknown): string {
  if (typeof value === "string") return NEEDS_CARE.test(value) ? JSON.stringify(value.toWellFormed()) : `"${value}"`;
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

/** `canonicalJson` without the `omitted` members, for many objects whose names are from a small set: it sorts those only once. */
export function createCanonicalWriter(omitted: readonly string[]): (object: JsonObject) => string {
  const places = new Map(omitted.map((name) => [name, -1]));
  let names: string[] = [];
  let labels: string[] = [];

  function write(object: JsonObject): string {
    const values = new Array(names.length);
    for (const name in object) {
      if (object[name] === undefined) continue;
      const place = places.get(name);
      if (place === undefined) return learn(name, object);
      if (place >= 0) values[place] = object[name];
    }
    let members = "";
    for (let place = 0; place < values.length; place++)
      if (values[place] !== undefined) members += `${members && ","}${labels[place]}${canonicalJson(values[place])}`;
    return `{${members}}`;
  }

  function learn(name: string, object: JsonObject): string {
    names = [...names, name].sort();
    labels = names.map((one) => `${canonicalJson(one)}:`);
    for (const [place, one] of names.entries()) places.set(one, place);
    return write(object);
  }
  return write;
}
