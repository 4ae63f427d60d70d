import { findField } from "../../lib/events/fields.ts";
import { isObject } from "../../lib/json/canonical.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import type { MappingFile, ScalarType } from "../../schemas/types/mapping.ts";
import { findDecimalMark, inferValue, readBoolean, readId, readNested, readNumber } from "./cells.ts";
import { looseName, type Row, type Table } from "./tables/table.ts";
import { createTimeReader, findDayOrder } from "./times.ts";

/** Gives the field's value, or a `BadCell`. */
export type ReadField = (cell: unknown) => unknown;

export interface FieldReaders {
  forField(field: string, column: string): ReadField;
  /** For a member of `properties`, `inputs` or `values`. */
  forMember(column: string): ReadField;
  forType: Record<ScalarType, ReadField>;
}

export const TIME_FIELDS = ["time", "received_at", "sent_at"];
const NESTED_FIELDS = ["context", "properties", "inputs", "values", "experiments", "candidates"];

/** Parquet gives a struct every member that any row has. As an attribute's value, such a null would clear it. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([name, member]) => (member === null ? [] : [[name, withoutNulls(member)]])),
  );
}

/** The first rows show which decimal mark and order of day and month the file uses. */
export function createFieldReaders(mapping: MappingFile, { columns, delimiter }: Table, sample: Row[]): FieldReaders {
  const texts = sample.flatMap(({ cells }) => Object.values(cells ?? {})).filter((cell) => typeof cell === "string");
  const decimal = mapping.decimal ?? findDecimalMark(texts);
  const readTime = createTimeReader(mapping, findDayOrder(texts));
  // Between commas, "1,2" is more likely a list than a number.
  const commasAreText = delimiter === "," && !mapping.decimal;
  const forType: FieldReaders["forType"] = {
    text: (cell) => (typeof cell === "object" ? cell : String(cell)),
    number: (cell) => readNumber(cell, decimal),
    boolean: readBoolean,
  };
  const inferred: ReadField = (cell) =>
    delimiter && typeof cell === "string" ? inferValue(cell, decimal, commasAreText) : cell;
  const declared = new Map(
    Object.entries(mapping.types ?? {}).map(([column, type]) => [looseName(column), forType[type]]),
  );
  const forMember = (column: string): ReadField => (declared.size && declared.get(looseName(column))) || inferred;

  function forField(field: string, column: string): ReadField {
    if (TIME_FIELDS.includes(field)) return readTime;
    if (field === "type") return (cell) => String(cell).toLowerCase();
    if (field === "clock_offset_ms") return forType.number;
    if (NESTED_FIELDS.includes(field))
      return (cell) => (columns && !delimiter && isObject(cell) ? withoutNulls(cell) : readNested(cell));
    if (/^(context|experiments)\./.test(field)) return forType.text;
    const kind = EVENT_TYPES.map((type) => findField(type, field)?.kind).find(Boolean);
    if (kind === "json") return forMember(column);
    return kind === "number" || kind === "boolean" ? forType[kind] : readId;
  }
  return { forField, forMember, forType };
}
