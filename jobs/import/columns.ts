import { isObject, ownValue } from "../../lib/json/canonical.ts";
import { Refusal } from "../../lib/refusal.ts";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import { isElementName, neededColumns } from "./mapping.ts";
import { looseName, type Table } from "./tables/table.ts";

/** A row, and with `each` one element of its list. */
export interface Place {
  cells: unknown;
  element?: unknown;
  index?: number;
}

/** Undefined for a missing value. */
export type ReadCell = (place: Place) => unknown;

export interface Columns {
  reader(name: string): ReadCell;
  /** The name and value of each cell that the mapping uses nowhere. */
  unmapped(cells: unknown): [string, unknown][];
  /** Columns that the mapping names and that no row has had so far. */
  neverSeen(): string[];
}

/** An exact name first, then one that differs in case or spacing, then a path into nested objects. */
function member(object: unknown, name: string): unknown {
  if (!isObject(object)) return undefined;
  if (Object.hasOwn(object, name)) return object[name];
  const loose = looseName(name);
  const key = Object.keys(object).find((candidate) => looseName(candidate) === loose);
  if (key !== undefined) return object[key];
  const dot = name.indexOf(".");
  return dot < 0 ? undefined : member(ownValue(object, name.slice(0, dot)), name.slice(dot + 1));
}

function findColumn(file: string, columns: string[], name: string): number {
  const indexesOf = (same: (column: string) => boolean): number[] =>
    [...columns.keys()].filter((at) => same(columns[at] ?? ""));
  const exact = indexesOf((column) => column === name);
  const found = exact.length ? exact : indexesOf((column) => looseName(column) === looseName(name));
  if (found.length > 1)
    throw new Refusal("invalid", `${file} has ${found.length} columns named ${name}. Rename all but one.`);
  return found[0] ?? -1;
}

export function openColumns(file: string, { columns, delimiter }: Table, mapping: MappingFile): Columns {
  const nulls = new Set(["", ...(mapping.null_values ?? []).map(String)]);
  const present = (cell: unknown): unknown =>
    cell === null || (typeof cell !== "object" && nulls.has(String(cell))) ? undefined : cell;
  const needed = neededColumns(mapping);
  const used = new Set(needed.flatMap((name) => [name, name.split(".")[0] ?? ""]).map(looseName));
  const unseen = new Set(columns ? [] : needed);

  function rawReader(name: string): ReadCell {
    if (name === "$index") return ({ index }) => index;
    if (name === "$value") return ({ element }) => element;
    if (isElementName(name)) return ({ element }) => member(element, name.slice("$value.".length));
    if (!columns) {
      return ({ cells }) => {
        const cell = member(cells, name);
        if (cell !== undefined) unseen.delete(name);
        return cell;
      };
    }
    const index = findColumn(file, columns, name);
    if (index >= 0)
      return ({ cells }) => (cells as Record<string, unknown>)[delimiter ? index : (columns[index] ?? "")];
    if (!delimiter && columns.includes(name.split(".")[0] ?? "")) return ({ cells }) => member(cells, name);
    throw new Refusal(
      "invalid",
      `${file} has no column ${name}. It has: ${columns.join(", ")}. A --mapping names the columns to use.`,
    );
  }

  // In lower case, so that a header which a spreadsheet has capitalised gives the same properties.
  const unmappedCells = (columns ?? []).flatMap((name, index) =>
    name === "" || used.has(looseName(name)) ? [] : { index, name: name.toLowerCase().replaceAll(/\s+/g, "_") },
  );
  return {
    reader(name) {
      const read = rawReader(name);
      return (place) => present(read(place));
    },
    unmapped(cells) {
      const entries: [string, unknown][] = Array.isArray(cells)
        ? unmappedCells.map(({ name, index }) => [name, cells[index]])
        : Object.entries(cells as object).filter(([name]) => !used.has(looseName(name)));
      return entries.filter(([, cell]) => present(cell) !== undefined);
    },
    neverSeen: () => [...unseen],
  };
}
