import { BadCell, faultIn } from "../cells/bad-cell.ts";
import { isPlaceholder, LINKING_IDS } from "../events/placeholders.ts";
import type { InboxRow } from "../events/row.ts";
import { isObject, type JsonObject, ownValue } from "../json/canonical.ts";
import type { Violation } from "../json/schema-errors.ts";
import type { Column, Place, RecordSource, Scope } from "./columns.ts";
import { fieldReader, type ReadField } from "./field-readers.ts";

/** What is the same for all events of one entry of a mapping. */
export interface Entry {
  /** Its index in the mapping's `events`. Undefined for a record that is an event already. */
  number?: number;
  /** The list columns under its `each`, as text that is equal for entries with the same lists. */
  each?: string;
  /** The mapping gives no `id`, so one is generated. */
  needsId?: boolean;
  namesItem?: boolean;
  /** An outcome that takes the id of its row's impression. */
  joinsInRow?: boolean;
  /** An impression whose outcomes are all flags in its own row, with no time of their own. */
  hasOnlyFlags?: boolean;
}

/** An event that a record yields, before it is checked. */
export interface Draft {
  event: JsonObject;
  entry: Entry;
  /** The first cell that could not be read. */
  fault: Violation | undefined;
  index: number | undefined;
}

/** A draft that has passed `admit`. */
export interface Admitted {
  draft: Draft;
  row: InboxRow;
  /** The impression of the same row that this outcome belongs to. */
  parent?: Admitted;
}

export type DraftRecord = (cells: unknown) => Draft[];

/** A field, and the columns of which the first that has a value fills it. */
export interface FieldSource {
  path: string[];
  choices: { column: Column; read: ReadField }[];
}

/**
 * Copies the objects on the way, which may be shared with other events. It does so with Object.assign: after a spread each
 * gets a hidden class of its own, which halves the speed of an import.
 */
function withValue(holder: unknown, path: readonly string[], depth: number, value: unknown): JsonObject {
  const name = path[depth] ?? "";
  const member = depth + 1 < path.length ? withValue(ownValue(holder, name), path, depth + 1, value) : value;
  const own = isObject(holder) ? holder : {};
  // Assigning to this name would set the prototype.
  if (name === "__proto__" || Object.hasOwn(own, "__proto__")) return { ...own, [name]: member };
  const copy: JsonObject = Object.assign({}, own);
  copy[name] = member;
  return copy;
}

/** Sets a field of the draft to `value`, which was read from `cell`. A `BadCell` becomes the draft's fault. */
export function put(draft: Draft, path: string[], value: unknown, cell: unknown): void {
  const field = path[0] ?? "";
  if (value instanceof BadCell) draft.fault ??= faultIn(path, value, cell);
  else if (value !== undefined)
    draft.event[field] = path.length > 1 ? withValue(draft.event[field], path, 1, value) : value;
}

/** Sorted so that a whole object, such as `properties`, is filled before its members and does not overwrite them. */
export function sourcesOf(
  fields: [field: string, columns: string[]][],
  scope: Scope,
  source: RecordSource,
): FieldSource[] {
  return fields
    .map(([field, names]) => ({
      path: field.split("."),
      choices: names.map(scope.column).map((column) => ({ column, read: fieldReader(field, column, source) })),
    }))
    .sort((a, b) => a.path.length - b.path.length);
}

const isNoId = (field: unknown, value: unknown): boolean =>
  isPlaceholder(value) && (field === "id" || (LINKING_IDS as readonly unknown[]).includes(field));

export function fill(draft: Draft, sources: readonly FieldSource[], place: Place): Draft {
  for (const { path, choices } of sources) {
    let cell: unknown;
    let value: unknown;
    for (const { column, read } of choices) {
      cell = column.cellAt(place);
      value = cell === undefined || cell instanceof BadCell ? cell : read(cell, place);
      if (choices.length > 1 && value !== undefined && !isNoId(path[0], value)) break;
    }
    put(draft, path, value, cell);
  }
  return draft;
}
