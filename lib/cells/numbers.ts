import type { MappingFile } from "../../schemas/types/mapping.ts";
import { BadCell } from "./bad-cell.ts";

type DecimalMark = MappingFile["decimal"];

export const PLAIN_NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;
/** 1,234 and 1.234 are a thousand in some countries and one in others. */
const ONE_GROUP = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/;
const WITH_POINT = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$/;
const WITH_COMMA = /^[+-]?(\d+|[1-9]\d{0,2}([. \u00a0\u202f]\d{3})+)(,\d+)?(e[+-]?\d+)?$/i;

export const SET_DECIMAL = 'set decimal: "," or decimal: "." in the mapping';

/** The decimal mark that a cell shows, if it could be read in only one way. */
function markOf(text: string): DecimalMark {
  if (ONE_GROUP.test(text)) return undefined;
  if (text.includes(",") && WITH_COMMA.test(text)) return ",";
  return text.includes(".") && (PLAIN_NUMBER.test(text) || WITH_POINT.test(text)) ? "." : undefined;
}

function parseNumber(text: string, decimal: DecimalMark): number | undefined {
  if (decimal === "," && WITH_COMMA.test(text)) return Number(text.replaceAll(/[.\s]/g, "").replace(",", "."));
  if (PLAIN_NUMBER.test(text)) return Number(text);
  if (WITH_POINT.test(text)) return Number(text.replaceAll(",", ""));
  // Japanese and Chinese keyboards type digits of full width.
  return /[０-９]/.test(text) ? parseNumber(text.normalize("NFKC"), decimal) : undefined;
}

/** Whether the cell is a number with either decimal mark. */
export const looksLikeNumber = (cell: unknown): boolean =>
  typeof cell === "number" || (typeof cell === "string" && parseNumber(cell, ",") !== undefined);

/** `007` and a 20-digit code would be changed by becoming numbers, and `12e45` may be part of a hash. */
export const mustStayText = (text: string): boolean =>
  /^(\+|-?0\d|\d+e\d+$)/i.test(text) || (/^-?\d{16,}$/.test(text) && !Number.isSafeInteger(Number(text)));

/** Undefined if the text is no number at all. */
export type ParseNumber = (text: string) => number | BadCell | undefined;

export interface NumberColumn {
  declared: DecimalMark;
  /** The column's first cells. */
  sample(): readonly unknown[];
  /** Whether a point is the decimal mark when the first cells do not show which is. */
  pointIsUsual: boolean;
  /** Told of each mark that a cell shows, or is assumed to have. The two must not differ anywhere in a file. */
  onMark(mark: string, isAssumed: boolean): void;
}

/** Reads the numbers of one column. Only the column's own cells can settle what 1.250 is. */
export function createNumberParser({ declared, sample, pointIsUsual, onMark }: NumberColumn): ParseNumber {
  if (declared) return (text) => parseNumber(text, declared);
  let shown: string[] | undefined;
  return (text) => {
    if (/^\d+$/.test(text)) return Number(text);
    if (!ONE_GROUP.test(text)) {
      const mark = markOf(text);
      if (mark) onMark(mark, false);
      return parseNumber(text, mark);
    }
    shown ??= [...new Set(sample().flatMap((cell) => (typeof cell === "string" && markOf(cell)) || []))];
    const mark = shown.length === 0 && pointIsUsual && text.includes(".") ? "." : shown[0];
    if (!mark || shown.length > 1) return new BadCell(`could have a decimal or a thousands mark: ${SET_DECIMAL}`);
    onMark(mark, true);
    return parseNumber(text, mark as DecimalMark);
  };
}
