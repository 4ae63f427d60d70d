import { BadCell } from "../cells/bad-cell.ts";
import { looksNested, readNested } from "../cells/lists.ts";
import { isMissing } from "../cells/missing.ts";
import { isObject, type JsonObject } from "../json/canonical.ts";
import { looseName } from "../tabular/names.ts";

// A dotted name leads into records, into a cell that holds JSON, and into a list of key and value records such as GA4's
// `event_params`: [{ key: "page", value: { string_value: "home", int_value: null } }].

/** The record or cell that would hold the name is itself missing, so this row cannot show whether the name is misspelt. */
export const NO_HOLDER = Symbol("no holder");

const ONE_OF_TYPES = /^(string|int|float|double|bool|boolean)_value$/;
const DEEPEST_SUGGESTION = 3;

/** Several fields often lead into the same cell, which is then parsed once. */
const lastParsed = {
  typed: { text: "", value: undefined as unknown },
  spelt: { text: "", value: undefined as unknown },
};

/** A cell's list or record, parsed if it is still text. With `asSpelt`, unquoted numbers keep their spelling, as text. */
function parsedCell(value: unknown, asSpelt = false): unknown {
  if (typeof value !== "string") return value;
  const last = asSpelt ? lastParsed.spelt : lastParsed.typed;
  if (last.text !== value) [last.text, last.value] = [value, readNested(value, asSpelt)];
  return last.value;
}

const keyOf = (entry: unknown): unknown =>
  Array.isArray(entry) ? entry[0] : isObject(entry) && (entry.key ?? entry.name);

/** A list as a record: by its entries' keys, or else by index. */
function asRecord(list: unknown[]): JsonObject {
  if (!list.every((entry) => typeof keyOf(entry) === "string" && (!isObject(entry) || Object.keys(entry).length <= 2)))
    return { ...list };
  const entries = list.map((entry) => [
    keyOf(entry),
    Array.isArray(entry) ? entry[1] : ((entry as JsonObject).value ?? null),
  ]);
  return Object.fromEntries(entries.reverse());
}

/** Unwraps a record such as `{ string_value, int_value }` to the member that is set. BigQuery writes its integers as text. */
function withoutTypes(value: unknown): unknown {
  const typed = isObject(value) ? Object.entries(value).filter(([name]) => ONE_OF_TYPES.test(name)) : [];
  if (typed.length === 0) return value;
  const [name, member = null] = typed.find(([, one]) => one !== null) ?? [];
  return name === "int_value" && Number.isSafeInteger(Number(member)) ? Number(member) : member;
}

/** An exact name first, then one that differs in case or spacing. */
function ownMember(record: JsonObject, name: string): unknown {
  if (Object.hasOwn(record, name)) return record[name];
  const loose = looseName(name);
  for (const key in record) if (looseName(key) === loose) return record[key];
  return undefined;
}

/** The value at `path`: undefined if there is no such name, `NO_HOLDER`, or a `BadCell` if a cell on the way is not JSON. */
export function follow(holder: unknown, path: string, asSpelt = false): unknown {
  if (isMissing(holder)) return NO_HOLDER;
  const value = parsedCell(holder, asSpelt);
  if (value instanceof BadCell) return value;
  // JSON that was encoded twice.
  if (typeof value === "string") return follow(value, path, asSpelt);
  if (typeof value !== "object" || value === null) return undefined;
  const isList = Array.isArray(value);
  if (isList && value.length === 0) return NO_HOLDER;
  const record = isList ? asRecord(value) : (value as JsonObject);
  const whole = ownMember(record, path);
  if (whole !== undefined) return isList ? withoutTypes(whole) : whole;
  for (let dot = path.lastIndexOf("."); dot > 0; dot = path.lastIndexOf(".", dot - 1)) {
    const [member, rest] = [ownMember(record, path.slice(0, dot)), path.slice(dot + 1)];
    if (member === undefined) continue;
    if (isList && rest === "value" && !(isObject(member) && "value" in member)) return withoutTypes(member);
    const found = follow(member, rest, asSpelt);
    return found === undefined && isList ? follow(member, rest.replace(/^value\./, ""), asSpelt) : found;
  }
  return undefined;
}

/** The dotted names in a value, each after `prefix`. */
export function pathsIn(holder: unknown, prefix: string, depth = DEEPEST_SUGGESTION): string[] {
  const value = looksNested(holder) ? parsedCell(holder) : holder;
  if (depth === 0 || typeof value !== "object" || value === null || value instanceof BadCell) return [];
  return Object.entries(Array.isArray(value) ? asRecord(value) : value)
    .slice(0, 500)
    .flatMap(([name, member]) => [prefix + name, ...pathsIn(member, `${prefix}${name}.`, depth - 1)]);
}
