import type { JsonObject } from "./canonical.ts";

export interface Bounds {
  nesting: number;
  name_length: number;
  object_members: number;
}

/** The bound that a value breaks. `path` leads to the number, or to the object or list. */
export interface Flaw {
  kind: keyof Bounds | "number";
  path: string[];
}

function inside(key: string | number, flaw: Flaw): Flaw {
  flaw.path.unshift(String(key));
  return flaw;
}

/** Finds the first thing beyond `bounds`, or a number beyond ±`largest`, in one pass that allocates nothing else. */
export function findFlaw(value: unknown, bounds: Bounds, largest: number, levels = bounds.nesting): Flaw | undefined {
  if (typeof value === "number") return Math.abs(value) <= largest ? undefined : { kind: "number", path: [] };
  if (typeof value !== "object" || value === null) return undefined;
  if (levels === 0) return { kind: "nesting", path: [] };
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const flaw = findFlaw(value[index], bounds, largest, levels - 1);
      if (flaw) return inside(index, flaw);
    }
    return undefined;
  }
  let members = 0;
  for (const name in value) {
    if (name.length > bounds.name_length) return { kind: "name_length", path: [] };
    if (++members > bounds.object_members) return { kind: "object_members", path: [] };
    const flaw = findFlaw((value as JsonObject)[name], bounds, largest, levels - 1);
    if (flaw) return inside(name, flaw);
  }
  return undefined;
}

/** An upper bound on the bytes of a value's JSON, which is quicker to compute than the JSON itself. */
export function maxBytesOf(value: unknown): number {
  if (typeof value === "string") return 6 * value.length + 3;
  let bytes = 26;
  if (typeof value === "object")
    for (const key in value) bytes += 6 * key.length + 4 + maxBytesOf((value as JsonObject)[key]);
  return bytes;
}
