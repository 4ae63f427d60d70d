import { closest } from "fastest-levenshtein";
import { shorten } from "../json/schema-errors.ts";

const REMEMBERED_NAMES = 10_000;
const LONGEST_NAME = 256;
const looseNames = new Map<string, string>();

/** Column names are compared in this form, since spreadsheets and people change their case and spacing. */
export function looseName(name: string): string {
  let loose = looseNames.get(name);
  if (loose === undefined) {
    loose = name
      .trim()
      .toLowerCase()
      .replaceAll(/[\s_-]+/g, "_");
    // NDJSON repeats its names in every row.
    if (looseNames.size < REMEMBERED_NAMES && name.length <= LONGEST_NAME) looseNames.set(name, loose);
  }
  return loose;
}

/** The ways to split a dotted name into a column and a path inside it, the longest column first. The first has no path. */
export function splitsOf(name: string): [column: string, path: string][] {
  const parts = name.split(".");
  return parts.map((_, cut) => [
    parts.slice(0, parts.length - cut).join("."),
    parts.slice(parts.length - cut).join("."),
  ]);
}

/** The columns, in loose form, in which a dotted name could be. */
export const holdersOf = (name: string): string[] => splitsOf(name).map(([column]) => looseName(column));

/** A sentence that names the one of `known` that is most like `name`. Empty if there is none. */
export function suggestName(name: string, known: readonly string[]): string {
  const letters = (text: string): string => looseName(shorten(text, LONGEST_NAME)).replaceAll("_", "");
  const byLetters = new Map(known.filter(Boolean).map((one) => [letters(one), one]));
  const nearest = byLetters.size ? byLetters.get(closest(letters(name), [...byLetters.keys()])) : undefined;
  return nearest === undefined ? "" : ` The nearest name is ${shorten(nearest)}.`;
}
