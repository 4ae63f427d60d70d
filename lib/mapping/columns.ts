import type { MappingFile } from "../../schemas/types/mapping.ts";
import { BadCell } from "../cells/bad-cell.ts";
import { type CellReader, createCellReader } from "../cells/reader.ts";
import type { JsonObject } from "../json/canonical.ts";
import { once } from "../once.ts";
import { holdersOf, looseName, splitsOf, suggestName } from "../tabular/names.ts";
import { UserError } from "../user-error.ts";
import { isElementName, neededColumns } from "./mapping.ts";
import { noObservations, noteAbsent, noteDecimalMark, type Observations } from "./observations.ts";
import { follow, NO_HOLDER, pathsIn } from "./paths.ts";

/** Where records come from. With only a name, they are objects that are mapped one at a time. */
export interface RecordSource {
  name: string;
  /** If given, a record is a list of cells in this order. */
  columns?: string[];
  /** Set for delimited text, in which every cell is text. */
  delimiter?: string;
  /** For each column of floats, their width in bits. */
  floatBits?: number[];
  /** Columns that have one value in all records. */
  partitions?: [column: string, value: string][];
  /** The partitions count as unmapped columns, so `properties: rest` keeps them. */
  keepsPartitions?: boolean;
  /** The first records, which show what each column holds. */
  sample?(): readonly unknown[];
}

/** Where an event's cells are read: a record and, if the mapping's entry has `each`, one element of the record's list. */
export interface Place {
  cells: unknown;
  element?: unknown;
  index?: number;
  /** What `pattern` found in the element. */
  groups?: JsonObject;
  /** The element is text that does not say its type. */
  isUntyped?: boolean;
  /** The element with its numbers as they were printed, if its list was text. */
  speltElement?(): unknown;
}

export interface Column {
  name: string;
  /** Undefined if the cell is empty or one of `null_values`. A `BadCell` if a path leads into text that is not JSON. */
  cellAt(place: Place): unknown;
  /** DuckDB and Athena print text in a list or a record without quotes. This gives 2.10 there as "2.10", not as 2.1. */
  spellingAt(place: Place): unknown;
  isUntypedAt(place: Place): boolean;
  read: CellReader;
  /** Notes a warning about the column, given the end of its sentence. */
  doubt(words: string): void;
}

/** The columns of a record, or those and the names of one entry's elements. */
export interface Scope {
  column(name: string): Column;
  /** Notes which of the mapped names are present at `place`, so that a name that no record has can be reported as misspelt. */
  watch(place: Place): void;
}

export interface Columns extends Scope {
  /** `placesOf` gives the elements of a record. */
  forElements(placesOf: (cells: unknown) => Place[]): Scope;
  /** The columns of a record that the mapping names nowhere. */
  unmapped(cells: unknown): Column[];
  /** What was found since the last call. */
  takeObservations(): Observations;
}

interface Lookup extends Pick<Column, "isUntypedAt"> {
  find(place: Place, asSpelt?: boolean): unknown;
  /** Lists the names at a place, for suggestions. It is undefined where the name is sure to exist, as in a header. */
  namesAt?(place: Place): string[];
  floatBits?: number;
}

/** Listing a record's names is slow, and a few records give enough to suggest one. */
const RECORDS_FOR_SUGGESTIONS = 20;
const REMEMBERED_UNMAPPED = 10_000;

function indexOfColumn({ name: file, columns = [] }: RecordSource, name: string): number | undefined {
  const indexesOf = (same: (column: string) => boolean): number[] =>
    [...columns.keys()].filter((at) => same(columns[at] ?? ""));
  const exact = indexesOf((column) => column === name);
  const found = exact.length ? exact : indexesOf((column) => looseName(column) === looseName(name));
  if (found.length > 1)
    throw new UserError("invalid", `${file} has ${found.length} columns named ${name}. Rename all but one.`);
  return found[0];
}

function lookUpElement(name: string): Lookup {
  const isUntypedAt = ({ isUntyped, groups }: Place): boolean => Boolean(isUntyped || groups);
  if (name === "$index") return { find: ({ index }) => index, isUntypedAt };
  const elementAt = ({ element, speltElement }: Place, asSpelt?: boolean): unknown =>
    asSpelt && speltElement ? speltElement() : element;
  if (name === "$value") return { find: elementAt, isUntypedAt };
  const path = name.slice("$value.".length);
  return {
    find: (place, asSpelt) => follow(place.groups ?? elementAt(place, asSpelt), path, asSpelt),
    namesAt: ({ element, groups }) => pathsIn(groups ?? element, "$value."),
    isUntypedAt,
  };
}

function lookUpIndex({ delimiter, floatBits }: RecordSource, index: number): Lookup {
  const find = delimiter
    ? ({ cells }: Place) => (cells as string[])[index]?.trim()
    : ({ cells }: Place) => (cells as unknown[])[index];
  return { find, isUntypedAt: () => Boolean(delimiter), floatBits: floatBits?.[index] };
}

/** A record's own column comes before a partition of the same name. */
function lookUp(source: RecordSource, name: string): Lookup {
  const partition = source.partitions?.findLast(([column]) => looseName(column) === looseName(name))?.[1];
  const { columns } = source;
  if (!columns) {
    const own = ({ cells }: Place): unknown => follow(cells, name);
    if (partition === undefined)
      return { find: own, namesAt: ({ cells }) => pathsIn(cells, ""), isUntypedAt: () => false };
    return { find: (place) => own(place) ?? partition, isUntypedAt: (place) => (own(place) ?? null) === null };
  }
  for (const [column, path] of splitsOf(name)) {
    const index = indexOfColumn(source, column);
    if (index === undefined) continue;
    const holder = lookUpIndex(source, index);
    if (!path) return holder;
    return {
      find: (place, asSpelt) => follow(holder.find(place), path, asSpelt),
      namesAt: (place) => [...columns, ...pathsIn(holder.find(place), `${column}.`)],
      isUntypedAt: () => false,
    };
  }
  if (partition !== undefined) return { find: () => partition, isUntypedAt: () => true };
  throw new UserError(
    "invalid",
    `${source.name} has no column ${name}.${suggestName(name, columns)} It has: ${columns.join(", ")}. A --mapping names the columns to use.`,
  );
}

export function openColumns(source: RecordSource, mapping: MappingFile): Columns {
  const nulls = new Set(["", ...(mapping.null_values ?? []).map(String)]);
  const declared = new Map(Object.entries(mapping.types ?? {}).map(([column, type]) => [looseName(column), type]));
  const records = once(() => source.sample?.() ?? []);
  let observations = noObservations();

  // -999.0 is the -999 of `null_values` in a column of floats.
  const isListed = (cell: unknown): boolean =>
    nulls.size > 1 &&
    typeof cell !== "object" &&
    (nulls.has(String(cell)) || nulls.has(String(cell).replace(/(?<=^-?\d+)\.0+$/, "")));

  function toColumn(name: string, { find, isUntypedAt, floatBits }: Lookup, places: () => Place[]): Column {
    function cellAt(place: Place): unknown {
      const cell = find(place);
      return cell === "" || cell === null || cell === NO_HOLDER || isListed(cell) ? undefined : cell;
    }
    const doubt = (words: string): void => void observations.doubts.add(`The column ${name} ${words}`);
    const read = createCellReader({
      onDoubt: doubt,
      settings: mapping,
      declared: declared.get(looseName(name)),
      delimiter: source.delimiter,
      floatBits,
      sample: () => places().map(cellAt),
      onMark: (mark, isAssumed) => noteDecimalMark(observations, name, mark, isAssumed),
    });
    return { name, cellAt, spellingAt: (place) => find(place, true), isUntypedAt, read, doubt };
  }

  function createScope(lookUpName: (name: string) => Lookup, places: () => Place[]): Scope {
    const known = new Map<string, Column>();
    const watched: { name: string; lookup: Lookup; timesAbsent: number }[] = [];
    let [unseen, unseenIn]: [typeof watched, Observations?] = [[], undefined];

    function isSeenAt(place: Place, one: (typeof watched)[number]): boolean {
      const found = one.lookup.find(place);
      if (found === undefined && one.timesAbsent++ < RECORDS_FOR_SUGGESTIONS)
        noteAbsent(observations, one.name, one.lookup.namesAt?.(place) ?? []);
      if (found === undefined || found === NO_HOLDER || found instanceof BadCell) return false;
      observations.present.add(one.name);
      return true;
    }

    return {
      column(name) {
        const made = known.get(name);
        if (made) return made;
        const lookup = lookUpName(name);
        if (lookup.namesAt) watched.push({ name, lookup, timesAbsent: 0 });
        const column = toColumn(name, lookup, places);
        known.set(name, column);
        return column;
      },
      watch(place) {
        if (unseenIn !== observations) [unseen, unseenIn] = [watched.map((one) => ({ ...one })), observations];
        if (unseen.length) unseen = unseen.filter((one) => !isSeenAt(place, one));
      },
    };
  }

  const rowPlaces = once(() => records().map((cells) => ({ cells })));
  const rows = createScope((name) => lookUp(source, name), rowPlaces);
  const mapped = new Set(neededColumns(mapping).flatMap(holdersOf));
  const isUnmapped = (name: string): boolean => name !== "" && !mapped.has(looseName(name));

  const unmappedEverywhere = once(() => {
    const own = (source.columns ?? []).map((name, index) => toColumn(name, lookUpIndex(source, index), rowPlaces));
    const partitions = (source.keepsPartitions ? (source.partitions ?? []) : [])
      .filter(([name]) => !own.some((column) => looseName(column.name) === looseName(name)))
      .map(([name]) => toColumn(name, lookUp(source, name), rowPlaces));
    return [...own, ...partitions].filter(({ name }) => isUnmapped(name));
  });
  const members = new Map<string, Column | undefined>(
    source.columns ? [] : unmappedEverywhere().map(({ name }) => [name, undefined]),
  );

  function unmappedMember(name: string): Column | undefined {
    if (members.has(name)) return members.get(name);
    const column = isUnmapped(name) ? toColumn(name, lookUp(source, name), rowPlaces) : undefined;
    if (members.size < REMEMBERED_UNMAPPED) members.set(name, column);
    return column;
  }

  return {
    ...rows,
    forElements(placesOf) {
      const elements = createScope(
        lookUpElement,
        once(() => records().flatMap(placesOf)),
      );
      return { column: (name) => (isElementName(name) ? elements : rows).column(name), watch: elements.watch };
    },
    unmapped: (cells) =>
      source.columns
        ? unmappedEverywhere()
        : [...Object.keys(cells as object).flatMap((name) => unmappedMember(name) ?? []), ...unmappedEverywhere()],
    takeObservations() {
      const taken = observations;
      observations = noObservations();
      return taken;
    },
  };
}
