import { parse as parseYaml } from "yaml";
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
const FALSE = new Set(["false", "f", "no", "n", "0", "falsch", "faux", "falso", "onwaar"]);
const NOTHING = new Set(["null", "\\n", "none", "nan", "na", "n/a", "#n/a", "<na>", "nat", "-", "[]"]);

/** The decimal mark that these cells show, if they agree. */
export function findDecimalMark(cells: readonly string[]): DecimalMark {
  const telling = cells.filter((cell) => !ONE_GROUP.test(cell));
  const comma = telling.some((cell) => cell.includes(",") && WITH_COMMA.test(cell));
  const point = telling.some((cell) => cell.includes(".") && (PLAIN_NUMBER.test(cell) || WITH_POINT.test(cell)));
  if (comma === point) return undefined;
  return comma ? "," : ".";
}

/** Undefined if the text is no number at all. */
export function parseNumber(text: string, decimal: DecimalMark): number | BadCell | undefined {
  const withComma = (): number => Number(text.replaceAll(/[.\s]/g, "").replace(",", "."));
  if (decimal === "," && WITH_COMMA.test(text)) return withComma();
  if (PLAIN_NUMBER.test(text)) return Number(text);
  if (decimal === undefined && ONE_GROUP.test(text)) {
    return new BadCell(
      'could have a decimal comma or a thousands comma: set decimal: "," or decimal: "." in the mapping',
    );
  }
  if (WITH_POINT.test(text)) return Number(text.replaceAll(",", ""));
  return WITH_COMMA.test(text) && text.includes(",") ? withComma() : undefined;
}

export function readNumber(cell: unknown, decimal: DecimalMark): unknown {
  if (typeof cell !== "string") return cell;
  return (
    parseNumber(cell, decimal) ?? new BadCell("must be a number (if it stands for missing, list it under null_values)")
  );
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

/** For `when`. Words for "no" and for "nothing" must not turn into positive labels. */
export function isSet(cell: unknown): boolean {
  if (Array.isArray(cell)) return cell.length > 0;
  if (typeof cell !== "string") return Boolean(cell);
  const word = cell.trim().toLowerCase();
  return !(word === "" || FALSE.has(word) || NOTHING.has(word) || /^[+-]?0*[.,]?0+$/.test(word));
}

/** JSON in a cell, or the single-quoted lists and objects that pandas writes. */
export function readNested(cell: unknown): unknown {
  if (typeof cell !== "string") return cell;
  try {
    return /^[[{]+\s*'/.test(cell) ? parseYaml(cell, { schema: "failsafe", logLevel: "error" }) : parseExact(cell);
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
export function inferValue(text: string, decimal: DecimalMark, commasAreText: boolean): unknown {
  if (/^(true|false)$/i.test(text)) return readBoolean(text);
  if (/^\[[-+.,\de\s]*\]$/i.test(text)) {
    const numbers = readNested(text);
    return numbers instanceof BadCell ? text : numbers;
  }
  if (/^(\+|-?0\d|-?\d{16,}$|\d+e\d+$)/i.test(text) || (commasAreText && /^[^.]*,[^.]*$/.test(text))) return text;
  return parseNumber(text, decimal) ?? text;
}
