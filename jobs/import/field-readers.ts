import { findField } from "../../lib/events/fields.ts";
import { isObject, type JsonObject } from "../../lib/json/canonical.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import type { MappingFile, ScalarType } from "../../schemas/types/mapping.ts";
import {
  createNumberParser,
  inferValue,
  type ParseNumber,
  readBoolean,
  readId,
  readJoinKey,
  readNested,
  readNumber,
} from "./cells.ts";
import { looseName, type Row, type Table } from "./tables/table.ts";
import { createTimeReader, findDayOrder } from "./times.ts";

/** Gives the field's value, or a `BadCell`. */
export type ReadField = (cell: unknown) => unknown;

export interface FieldReaders {
  forField(field: string, column: string): ReadField;
  /** For a member of `properties`, `inputs` or `values`. */
  forMember(column: string): ReadField;
  forType(type: ScalarType, column: string): ReadField;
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

/** A column's first rows show which decimal mark and order of day and month it uses. */
export function createFieldReaders(mapping: MappingFile, { columns, delimiter }: Table, sample: Row[]): FieldReaders {
  const declared = new Map(Object.entries(mapping.types ?? {}).map(([column, type]) => [looseName(column), type]));
  // Between commas, "1,2" is more likely a list than a number.
  const commasAreText = delimiter === "," && !mapping.decimal;
  const parsers = new Map<string, ParseNumber>();

  function textsOf(column: string): string[] {
    const index = columns?.findIndex((name) => looseName(name) === looseName(column)) ?? -1;
    const key = delimiter ? index : (columns?.[index] ?? column);
    return sample.map(({ cells }) => (cells as JsonObject)?.[key]).filter((cell) => typeof cell === "string");
  }

  function parserOf(column: string): ParseNumber {
    const pointIsUsual = delimiter === undefined || delimiter === ",";
    const parser = parsers.get(column) ?? createNumberParser(column, textsOf(column), mapping.decimal, pointIsUsual);
    parsers.set(column, parser);
    return parser;
  }

  function forType(type: ScalarType, column: string): ReadField {
    if (type === "text") return (cell) => (typeof cell === "object" ? cell : String(cell));
    return type === "boolean" ? readBoolean : (cell) => readNumber(cell, parserOf(column));
  }

  function forMember(column: string): ReadField {
    const type = declared.size ? declared.get(looseName(column)) : undefined;
    if (type) return forType(type, column);
    return (cell) => (delimiter && typeof cell === "string" ? inferValue(cell, parserOf(column), commasAreText) : cell);
  }

  function forField(field: string, column: string): ReadField {
    if (TIME_FIELDS.includes(field)) return createTimeReader(mapping, findDayOrder(textsOf(column)));
    if (field === "type") return (cell) => String(cell).toLowerCase();
    if (field === "clock_offset_ms") return forType("number", column);
    if (NESTED_FIELDS.includes(field))
      return (cell) => (columns && !delimiter && isObject(cell) ? withoutNulls(cell) : readNested(cell));
    if (/^(context|experiments)\./.test(field)) return forType("text", column);
    const kind = EVENT_TYPES.map((type) => findField(type, field)?.kind).find(Boolean);
    if (kind === "json") return forMember(column);
    if (kind === "number" || kind === "boolean") return forType(kind, column);
    return delimiter && /(^|_)id$|^key$/.test(field) && !declared.has(looseName(column)) ? readJoinKey : readId;
  }
  return { forField, forMember, forType };
}
