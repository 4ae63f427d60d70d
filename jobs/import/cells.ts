import { parse as parseYaml, type ScalarTag } from "yaml";
import { Refusal } from "../../lib/refusal.ts";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import { BadCell } from "./bad-cell.ts";
import { parseExact } from "./tables/json-lines.ts";

// Cells as people and spreadsheets write them.

type DecimalMark = MappingFile["decimal"];

const PLAIN_NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
/** 1,234 and 1.234 are a thousand in some countries and one in others. */
const ONE_GROUP = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
const WITH_POINT = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/;
const WITH_COMMA = /^[+-]?(\d+|[1-9]\d{0,2}([. \u00a0\u202f]\d{3})+)(,\d+)?(e[+-]?\d+)?$/i;

const TRUE = new Set(["true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"]);
const FALSE = new Set(["false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar", "nein", "non", "off"]);
const NOTHING = new Set(["null", "\\n", "none", "nan", "na", "n/a", "#n/a", "<na>", "nat", "-", "[]", "undefined"]);

/** The decimal mark that a cell shows, if it could be read in only one way. */
function markOf(text: string): DecimalMark {
  if (ONE_GROUP.test(text)) return undefined;
  if (text.includes(",") && WITH_COMMA.test(text)) return ",";
  return text.includes(".") && (PLAIN_NUMBER.test(text) || WITH_POINT.test(text)) ? "." : undefined;
}

/** Undefined if the text is no number at all. */
export type ParseNumber = (text: string) => number | BadCell | undefined;

function parseNumber(text: string, decimal: DecimalMark): number | undefined {
  if (decimal === "," && WITH_COMMA.test(text)) return Number(text.replaceAll(/[.\s]/g, "").replace(",", "."));
  return PLAIN_NUMBER.test(text) || WITH_POINT.test(text) ? Number(text.replaceAll(",", "")) : undefined;
}

const SET_DECIMAL = 'set decimal: "," or decimal: "." in the mapping';

/**
 * Reads the numbers of one column. Only the column's own cells can settle what 1.250 is, except that a point is
 * taken for a decimal one where `pointIsUsual`, until a later cell says otherwise.
 */
export function createNumberParser(
  column: string,
  sample: readonly string[],
  declared: DecimalMark,
  pointIsUsual: boolean,
): ParseNumber {
  if (declared) return (text) => parseNumber(text, declared);
  const shown = new Set(sample.flatMap((text) => markOf(text) ?? []));
  let reliedOn: DecimalMark;
  return (text) => {
    if (/^\d*$/.test(text)) return parseNumber(text, ".");
    let mark = markOf(text);
    if (mark) shown.add(mark);
    else if (ONE_GROUP.test(text)) {
      mark = shown.size === 0 && pointIsUsual && text.includes(".") ? "." : [...shown][0];
      if (!mark || shown.size > 1) return new BadCell(`could have a decimal or a thousands mark: ${SET_DECIMAL}`);
      reliedOn ??= mark;
    }
    if (reliedOn && mark && mark !== reliedOn) {
      throw new Refusal("invalid", `The column ${column} has numbers that could be read in two ways: ${SET_DECIMAL}.`);
    }
    return parseNumber(text, mark);
  };
}

export function readNumber(cell: unknown, parse: ParseNumber): unknown {
  if (typeof cell !== "string") return cell;
  return parse(cell) ?? new BadCell("must be a number (if it stands for missing, list it under null_values)");
}

export function readBoolean(cell: unknown): boolean | BadCell {
  const word = String(cell).toLowerCase();
  return TRUE.has(word) || (FALSE.has(word) ? false : new BadCell("must be true or false"));
}

export function readId(cell: unknown): unknown {
  if (typeof cell === "string" && /^\d([.,]\d+)?E\+\d\d$/.test(cell)) {
    return new BadCell("has lost its digits to a spreadsheet: export the column as text");
  }
  return Number.isSafeInteger(cell) ? String(cell) : cell;
}

/** An id that joins events. Database dumps write a missing one as a word, and pandas writes 42 beside it as 42.0. */
export function readJoinKey(cell: unknown): unknown {
  if (cell === "NULL" || cell === "\\N") return null;
  return readId(typeof cell === "string" && /^\d{1,15}\.0$/.test(cell) ? cell.slice(0, -2) : cell);
}

export const isSpreadsheetError = (cell: unknown): boolean =>
  typeof cell === "string" && /^#[A-Z0-9/]+[!?]$/.test(cell);

/** For `when`. Words for "no" and for "nothing" must not turn into positive labels. */
export function isSet(cell: unknown): boolean {
  if (Array.isArray(cell)) return cell.length > 0;
  if (typeof cell !== "string") return Boolean(cell);
  const word = cell.trim().toLowerCase();
  return !(
    word === "" ||
    FALSE.has(word) ||
    NOTHING.has(word) ||
    /^[+-]?(0+[.,]?0*|[.,]0+)(e[+-]?\d+)?\s?%?$/.test(word)
  );
}

const PYTHON_NULL: ScalarTag = { tag: "!none", default: true, test: /^(None|nan)$/, resolve: () => null };

function parsePython(text: string): unknown {
  const exact = (_key: unknown, value: unknown): unknown =>
    typeof value !== "bigint" ? value : Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  return parseYaml(text, exact, { customTags: [PYTHON_NULL], intAsBigInt: true, logLevel: "error" });
}

/** JSON in a cell, or the single-quoted lists and objects that pandas writes. */
export function readNested(cell: unknown): unknown {
  if (typeof cell !== "string") return cell;
  try {
    return /^[[{]+\s*'/.test(cell) ? parsePython(cell) : parseExact(cell);
  } catch {
    return new BadCell("must be JSON");
  }
}

export function readList(cell: unknown, separator?: string): unknown[] | BadCell {
  if (cell === undefined) return [];
  if (separator !== undefined && !Array.isArray(cell)) {
    return String(cell)
      .split(separator)
      .map((element) => element.trim());
  }
  const nested = readNested(cell);
  return Array.isArray(nested)
    ? nested
    : new BadCell('must be a list such as ["a", "b"], or set separator beside each');
}

/** A text cell of no declared type. `007` and a 20-digit code stay text, since a number would change them. */
export function inferValue(text: string, parse: ParseNumber, commasAreText: boolean): unknown {
  if (/^(true|false)$/i.test(text)) return readBoolean(text);
  if (/^\[[-+.,\de\s]*\]$/i.test(text)) {
    const numbers = readNested(text);
    return numbers instanceof BadCell ? text : numbers;
  }
  if (/^(\+|-?0\d|-?\d{16,}$|\d+e\d+$)/i.test(text) || (commasAreText && /^[^.]*,[^.]*$/.test(text))) return text;
  return parse(text) ?? text;
}
