import { parseLenient } from "../json/parse.ts";
import { BadCell } from "./bad-cell.ts";
import { ABRIDGED, parseLiteral, typedWord } from "./literals.ts";
import { isHollow, isMissing, standsForNothing } from "./missing.ts";

export interface List {
  elements: unknown[];
  /** The elements were cut out of text that does not say their types, so `1` may be a number. */
  isUntyped: boolean;
}

const NO_LIST = new BadCell('must be a list such as ["a", "b"], or set separator beside each');

export const looksNested = (cell: unknown): cell is string =>
  typeof cell === "string" && /^(\[.*\]|\{.*\}|(array)?\(.*\))$/s.test(cell);

const speltWord = (word: string): unknown => (typeof typedWord(word) === "number" ? word : typedWord(word));

/** A list or a record, from JSON or from what a tool printed. `asSpelt` keeps as text the numbers that are not in JSON. */
export function readNested(cell: unknown, asSpelt = false): unknown {
  if (typeof cell !== "string") return cell;
  const text = cell.trim();
  if (!/^[[{\s]*['a-zA-Z(]/.test(text)) {
    try {
      return parseLenient(text, true);
    } catch {
      // PostgreSQL's {1,2} and numpy's [1 2] begin as JSON does.
    }
  }
  return parseLiteral(text, asSpelt ? speltWord : typedWord);
}

function parseList(text: string, asSpelt: boolean): List | BadCell {
  // Without quotes, words keep their spelling: the id 1.10 is not 1.1.
  const isUntyped = !/['"]/.test(text);
  const elements = isUntyped ? parseLiteral(text, (word) => word) : readNested(text, asSpelt);
  return Array.isArray(elements) ? { elements, isUntyped } : elements instanceof BadCell ? elements : NO_LIST;
}

const split = (text: string, separator: string): List => ({
  elements: text.split(separator).map((element) => element.trim()),
  isUntyped: true,
});

/** A list in brackets is read as one even where `separator` is set, or its brackets would end up in two elements. */
export function readList(cell: unknown, separator?: string, asSpelt = false): List | BadCell {
  if (Array.isArray(cell)) return { elements: cell, isUntyped: false };
  if (isMissing(cell) || isHollow(cell) || (/\)$/.test(String(cell)) && standsForNothing(cell)))
    return { elements: [], isUntyped: false };
  if (typeof cell !== "string") return separator === undefined ? NO_LIST : { elements: [cell], isUntyped: false };
  const text = cell.trim();
  if (separator === undefined) return looksNested(text) ? parseList(text, asSpelt) : NO_LIST;
  const list =
    /^\[.*\]$/s.test(text) || (separator.trim() === "," && /^\{.*\}$/s.test(text)) ? parseList(text, asSpelt) : NO_LIST;
  if (list instanceof BadCell) return list === ABRIDGED ? list : split(text, separator);
  const [only, other] = list.elements;
  return list.isUntyped && typeof only === "string" && other === undefined ? split(only, separator) : list;
}
