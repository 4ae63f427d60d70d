import { EVENT_TYPES } from "../../schemas/index.ts";
import { BadCell } from "../cells/bad-cell.ts";
import { readId } from "../cells/ids.ts";
import { readList } from "../cells/lists.ts";
import { isMissing } from "../cells/missing.ts";
import { findField } from "../events/fields.ts";
import { isPlaceholder, LINKING_IDS } from "../events/placeholders.ts";
import { isObject } from "../json/canonical.ts";
import type { Column, Place, RecordSource } from "./columns.ts";

/** Gives a field's value from a cell that is not empty: undefined if it is missing after all, or a `BadCell`. */
export type ReadField = (cell: unknown, place: Place) => unknown;

export const TIME_FIELDS = ["time", "received_at", "sent_at"];
const NESTED_FIELDS = ["context", "properties", "inputs", "values", "experiments", "candidates.inputs"];
const NUMBER_FIELDS = ["clock_offset_ms", "candidates.score", "candidates.propensity"];

/** Parquet gives a struct every member that any row has. As an attribute's value, such a null would clear it. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([name, member]) => (member === null ? [] : [[name, withoutNulls(member)]])),
  );
}

/** A list of items, or of records as a prediction has them. */
function readCandidates(cell: unknown, { read }: Column): unknown {
  const list = isMissing(cell) ? undefined : readList(cell);
  if (!list || list instanceof BadCell) return list;
  const candidates = [];
  for (const element of list.elements) {
    const { item_id, score, propensity, ...others } = isObject(element) ? element : { item_id: element };
    const numbers = [score, propensity].map((number) => (isMissing(number) ? undefined : read.number(number)));
    const candidate = { ...others, item_id: readId(item_id), score: numbers[0], propensity: numbers[1] };
    const bad = Object.values(candidate).find((value) => value instanceof BadCell);
    if (bad) return bad;
    candidates.push(candidate);
  }
  return candidates;
}

/**
 * Reads an id that joins events. A word for "missing" must not be taken as an id, or strangers would become one person.
 * A placeholder such as NaN is passed on, for `admit` to clear and health to count. A database's own spelling of null is
 * treated as an empty cell.
 */
function readLinkingId(cell: unknown, { read }: Column): unknown {
  // Database clients print a null like this. In other fields the same text is read as a list.
  if (cell === "[NULL]") return undefined;
  if (!isMissing(cell) || read.isDeclaredText) return read.id(cell);
  return isPlaceholder(cell) && cell !== "NULL" && cell !== "\\N" ? cell : undefined;
}

/** Chooses how to read a column's cells for a field: as a time, a number, an id, text or JSON. */
export function fieldReader(field: string, column: Column, { columns, delimiter }: RecordSource): ReadField {
  const { read } = column;
  const isParquet = columns !== undefined && delimiter === undefined;
  const whole = (cell: unknown): unknown => (isParquet ? withoutNulls(cell) : cell);
  const spelt = (readCell: (cell: unknown) => unknown): ReadField =>
    delimiter ? (cell, place) => readCell(typeof cell === "number" ? column.spellingAt(place) : cell) : readCell;
  if (TIME_FIELDS.includes(field)) return read.time;
  if (NUMBER_FIELDS.includes(field)) return read.number;
  if (NESTED_FIELDS.includes(field)) return (cell) => read.nested(whole(cell));
  if (field === "type") return (cell) => String(cell).toLowerCase();
  if (field === "candidates") return (cell) => readCandidates(whole(cell), column);
  if (field === "id" || (LINKING_IDS as readonly string[]).includes(field))
    return spelt((cell) => readLinkingId(cell, column));
  if (["item_id", "candidates.item_id", "key"].includes(field)) return spelt(read.id);
  if (/^(context|experiments)\./.test(field)) return spelt(read.text);
  const kind = EVENT_TYPES.map((type) => findField(type, field.replace(/^candidates\./, ""))?.kind).find(Boolean);
  if (kind === "json" && read.isDeclaredText) return spelt(read.text);
  if (kind === "json") return (cell, place) => read.inferred(cell, column.isUntypedAt(place));
  return kind === "number" || kind === "boolean" ? read[kind] : spelt(read.text);
}
