import type { MappingFile, ScalarType } from "../../schemas/types/mapping.ts";
import { isObject } from "../json/canonical.ts";
import { once } from "../once.ts";
import { BadCell } from "./bad-cell.ts";
import { asFlag } from "./flags.ts";
import { readId } from "./ids.ts";
import { looksNested, readNested } from "./lists.ts";
import { ABRIDGED } from "./literals.ts";
import { isHollow, isMissing, isMissingText, isSpreadsheetError, standsForNothing } from "./missing.ts";
import { createNumberParser, looksLikeNumber, mustStayText, type NumberColumn } from "./numbers.ts";
import { createTimeReader, findDateOrder, type ReadTime } from "./times.ts";

/** Gives the value, undefined if it is missing, or a `BadCell`. It is not called for an empty cell. */
export type ReadCell<Value = unknown> = (cell: unknown) => Value | undefined | BadCell;

/** What a column's first cells hold. In a column of "numbers", at least half are numbers or flags. */
export type Contents = "flags" | "numbers" | "nested" | "text" | "nothing";

/**
 * The one place that says what the cells of a column mean, whatever the file's format, and whether they are read for a
 * condition, a field, a property or a snapshot.
 */
export interface CellReader {
  contents(): Contents;
  /** The mapping calls the column text, so every word in it stands for itself. */
  isDeclaredText: boolean;
  text: ReadCell;
  id: ReadCell;
  number: ReadCell<number>;
  boolean: ReadCell<boolean>;
  time: ReadCell<number>;
  /** A list or a record. */
  nested: ReadCell;
  list: ReadCell<unknown[]>;
  /** A cell of no declared type. `isUntyped` says that it was text in a place where a number is text too, as in CSV. */
  inferred(cell: unknown, isUntyped: boolean): unknown;
  /** Whether it holds anything. */
  exists(cell: unknown): boolean | BadCell;
  /** Whether it holds anything but 0 or false. */
  isSet(cell: unknown): boolean | BadCell;
}

export interface ColumnFacts extends Pick<NumberColumn, "sample" | "onMark"> {
  settings: Pick<MappingFile, "decimal" | "timezone" | "time_format">;
  declared?: ScalarType;
  /** Of delimited text. */
  delimiter?: string;
  /** Of a column of floats whose size is known. */
  floatBits?: number;
  /** Told the end of a sentence about the column, if a cell was read by the rules but perhaps not as meant. */
  onDoubt(words: string): void;
}

const NO_NUMBER = new BadCell("must be a number (if it stands for missing, list it under null_values)");
const NO_FLAG = new BadCell("must be true or false (if it stands for missing, list it under null_values)");
const SPREADSHEET_ERROR = new BadCell("is a spreadsheet's error");
const MINUS_ONE = new BadCell("could mean no, yes or missing: say which values count, as in when: { column: 1 }");
const NO_PLAIN_NUMBER = new BadCell(
  "must be a plain number like the rest of its column, or call the column text under types",
);
/** An infinity, or a number with a currency or a percent sign. */
const DRESSED_NUMBER = /^[+-]?(inf|infinity|\p{Sc}\s?-?[\d.,]+|[\d.,]+\s?[\p{Sc}%])$/iu;
/** Such as $0.00, 00:00:00 and 0 days. */
const DRESSED_ZERO = /^[^\p{L}\d]*0[0\s\p{P}\p{Sc}]*(m?s|days?[ 0:]*|[A-Z]{3})?$/u;
/** Avro's JSON wraps a value that may be null in the name of its type. */
const AVRO_TYPES = ["boolean", "int", "long", "float", "double", "string"];

function findContents(sample: readonly unknown[]): Contents {
  const cells = sample.filter((cell) => !isMissing(cell) && !isSpreadsheetError(cell));
  if (cells.length === 0) return "nothing";
  if (cells.every((cell) => asFlag(cell) !== undefined)) return "flags";
  if (2 * cells.filter((cell) => looksLikeNumber(cell) || asFlag(cell) !== undefined).length >= cells.length)
    return "numbers";
  const isNested = (cell: unknown): boolean => (looksNested(cell) ? !cell.startsWith("(") : typeof cell === "object");
  return cells.every(isNested) ? "nested" : "text";
}

export function createCellReader({
  settings,
  declared,
  delimiter,
  floatBits,
  onMark,
  onDoubt,
  ...facts
}: ColumnFacts): CellReader {
  const sample = once(facts.sample);
  const contents = once(() => (declared === "text" ? "text" : findContents(sample())));
  const pointIsUsual = delimiter === undefined || delimiter === ",";
  const parseNumber = createNumberParser({ declared: settings.decimal, sample, pointIsUsual, onMark });
  const readTime = once(
    (): ReadTime =>
      createTimeReader(
        settings,
        once(() => findDateOrder(sample())),
      ),
  );
  const hasOnlySigns = once(() =>
    sample().every((cell) => isMissing(cell) || asFlag(cell) !== undefined || Number(cell) === -1),
  );
  // PostgreSQL's empty list is spelt like JSON's empty record.
  const holdsLists = once(() => sample().some((cell) => looksNested(cell) && Array.isArray(readNested(cell))));
  const holdsAmounts = once(() => {
    const cells = sample().filter((cell) => !isMissing(cell));
    return contents() === "text" && 2 * cells.filter((cell) => DRESSED_NUMBER.test(String(cell))).length > cells.length;
  });
  // Between commas, "1,2" is more likely a list than a number.
  const commasAreText = delimiter === "," && !settings.decimal;
  const isAbsentText = (cell: unknown): boolean =>
    declared !== "text" && typeof cell === "string" && isMissingText(cell);

  function number(cell: unknown): number | undefined | BadCell {
    const value = typeof cell === "string" ? parseNumber(cell.trim()) : cell;
    if (value instanceof BadCell || Number.isFinite(value)) return value as number | BadCell;
    return isMissing(cell) ? undefined : isSpreadsheetError(cell) ? SPREADSHEET_ERROR : NO_NUMBER;
  }

  const boolean: ReadCell<boolean> = (cell) => asFlag(cell) ?? (isMissing(cell) ? undefined : NO_FLAG);
  const text: ReadCell = (cell) => (typeof cell === "object" ? cell : isAbsentText(cell) ? undefined : String(cell));

  function inferText(cell: string): unknown {
    if (/^(true|false)$/i.test(cell)) return asFlag(cell);
    if (cell === "{}" && holdsLists()) return [];
    if (looksNested(cell)) {
      const nested = /^\[[-+.,\de\s]*\]$/i.test(cell) || contents() === "nested" ? readNested(cell) : cell;
      return nested instanceof BadCell && nested !== ABRIDGED ? cell : nested;
    }
    return mustStayText(cell) || (commasAreText && /^[^.]*,[^.]*$/.test(cell)) ? cell : (parseNumber(cell) ?? cell);
  }

  function inferred(cell: unknown, isUntyped: boolean): unknown {
    if (declared) return { text, number, boolean }[declared](cell);
    if (typeof cell !== "string")
      return isObject(cell) && Object.keys(cell).length > 0 && isHollow(cell) ? undefined : cell;
    if (isMissingText(cell)) return undefined;
    if (isMissing(cell) && contents() !== "text" && contents() !== "nothing") return undefined;
    if (isSpreadsheetError(cell) && contents() !== "text") return SPREADSHEET_ERROR;
    const value = isUntyped ? inferText(cell) : cell;
    if (holdsAmounts())
      onDoubt(
        "holds numbers with a currency or a percent sign, which stay text. Export plain numbers, or call it text under types.",
      );
    if (typeof value !== "string" || contents() !== "numbers" || looksLikeNumber(value) || asFlag(value) !== undefined)
      return value;
    if (DRESSED_NUMBER.test(value)) return NO_PLAIN_NUMBER;
    onDoubt(
      "holds mostly numbers, but also words, which stay text. List those under null_values, or set its type under types.",
    );
    return value;
  }

  function exists(cell: unknown): boolean | BadCell {
    if (declared === "text") return cell !== undefined;
    if (isMissing(cell) || standsForNothing(cell)) return false;
    if (isSpreadsheetError(cell)) return SPREADSHEET_ERROR;
    return !isHollow(looksNested(cell) ? readNested(cell) : cell);
  }

  function isSet(cell: unknown): boolean | BadCell {
    const flag = asFlag(cell);
    if (flag !== undefined) return flag;
    const [[type, wrapped] = [], other] = isObject(cell) ? Object.entries(cell) : [];
    if (type && !other && AVRO_TYPES.includes(type)) return isSet(wrapped);
    const holds = exists(cell);
    if (holds !== true || typeof cell === "object") return holds;
    if (DRESSED_ZERO.test(String(cell)) && !looksNested(cell)) return false;
    if (Number(cell) === -1 && hasOnlySigns()) return MINUS_ONE;
    // An id or a time among zeros is set. A word such as "maybe" among flags says neither yes nor no.
    return /\d/.test(String(cell)) || (contents() !== "flags" && contents() !== "numbers") ? true : NO_FLAG;
  }

  return {
    contents,
    isDeclaredText: declared === "text",
    text,
    number,
    boolean,
    inferred,
    exists,
    isSet,
    id(cell) {
      if (declared === "text" && typeof cell === "string") return cell;
      if (isSpreadsheetError(cell)) return SPREADSHEET_ERROR;
      return isAbsentText(cell) ? undefined : readId(cell, floatBits === 32 ? 2 ** 24 - 1 : undefined);
    },
    time: (cell) => (isMissing(cell) ? undefined : readTime()(cell)),
    nested: (cell) => (isMissing(cell) ? undefined : readNested(cell)),
    list(cell) {
      if (isMissing(cell)) return undefined;
      const list = cell === "{}" ? [] : readNested(cell);
      return Array.isArray(list) || list instanceof BadCell ? list : new BadCell("must be a list");
    },
  };
}
