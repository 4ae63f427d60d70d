import { EVENT_FIELDS } from "../../lib/events/fields.ts";
import { passes, type Test, testsOf } from "../../lib/events/where.ts";
import { isObject, type JsonObject, ownValue } from "../../lib/json/canonical.ts";
import { show, type Violation } from "../../lib/json/schema-errors.ts";
import { eventSchemas } from "../../schemas/index.ts";
import type { EventTemplate, MappingFile } from "../../schemas/types/mapping.ts";
import { BadCell } from "./bad-cell.ts";
import { isSet, isSpreadsheetError, readList } from "./cells.ts";
import type { Columns, Place, ReadCell } from "./columns.ts";
import { type FieldReaders, type ReadField, TIME_FIELDS } from "./field-readers.ts";
import { hasOnlyFlags, takesRowsImpression } from "./flags.ts";
import { conditionsOf, givenFields } from "./mapping.ts";
import { looseName, type Table } from "./tables/table.ts";

/** An event that a row yields, before it is checked. */
export interface Draft {
  event: JsonObject;
  /** The first cell that could not be read. */
  fault?: Violation;
  index?: number;
  each?: string;
  needsId?: boolean;
  /** An outcome that takes the id of its row's impression. */
  joinsInRow?: boolean;
  /** An impression whose outcomes are all flags in its own row, with no time of their own. */
  hasOnlyFlags?: boolean;
}

export type DraftRow = (cells: unknown) => Draft[];

interface Tools {
  columns: Columns;
  readers: FieldReaders;
}

interface Source {
  path: string[];
  cell: ReadCell;
  read: ReadField;
}

// Objects are copied with Object.assign. After a spread each gets a hidden class of its own, which made imports half as fast.

/** Copies the objects on the way, which may be constants that every row shares. */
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

function put(draft: Draft, path: string[], cell: unknown, read: ReadField): void {
  if (cell === undefined) return;
  const [field, value] = [path[0] ?? "", read(cell)];
  if (value instanceof BadCell) draft.fault ??= { path, rule: value.rule, got: show(cell) };
  else draft.event[field] = path.length > 1 ? withValue(draft.event[field], path, 1, value) : value;
}

function sourcesOf(fields: [field: string, column: string][], { columns, readers }: Tools): Source[] {
  return fields
    .map(([field, column]) => ({
      path: field.split("."),
      cell: columns.reader(column),
      read: readers.forField(field, column),
    }))
    .sort((a, b) => a.path.length - b.path.length);
}

/** A cell is compared as the type of what it is compared with. */
function compileTest(column: string, test: Test, { columns, readers }: Tools): (place: Place) => boolean {
  const cell = columns.reader(column);
  const types = [
    ...new Set(test.values.map((value) => (typeof value === "string" ? "text" : (typeof value as "number")))),
  ];
  return (place) => {
    const raw = cell(place);
    const readings =
      raw === undefined || types.length === 0 ? [raw] : types.map((type) => readers.forType(type, column)(raw));
    return readings[test.operator === "not" ? "every" : "some"]((reading) => passes(reading, test));
  };
}

function compileCondition(template: EventTemplate, tools: Tools): (place: Place) => boolean {
  const checks = conditionsOf(template).flatMap(([column, condition]) =>
    testsOf(condition).map((test) => compileTest(column, test, tools)),
  );
  if (typeof template.when === "string") {
    const cell = tools.columns.reader(template.when);
    checks.push((place) => isSet(cell(place)));
  }
  return (place) => checks.every((check) => check(place));
}

function compileTemplate(template: EventTemplate, all: EventTemplate[], tools: Tools): DraftRow {
  const { columns, readers } = tools;
  const { type, each, separator } = template;
  const applies = compileCondition(template, tools);
  const sources = sourcesOf(
    Object.entries(template.columns ?? {}).map(([field, column]) => [field, String(column)]),
    tools,
  );
  const constants: Draft = { event: { type } };
  for (const [field, value] of Object.entries(template.constants ?? {})) {
    put(constants, field.split("."), value, TIME_FIELDS.includes(field) ? readers.forField(field, field) : () => value);
  }
  const needsId = !givenFields(template).includes("id");
  const [joinsInRow, onlyFlags] = [takesRowsImpression(template), hasOnlyFlags(template, all)];

  const flag = typeof template.when === "string" ? columns.reader(template.when) : undefined;

  function draftAt(place: Place): Draft {
    const draft: Draft = {
      event: Object.assign({}, constants.event),
      fault: constants.fault,
      index: place.index,
      each,
      needsId,
      joinsInRow,
      hasOnlyFlags: onlyFlags,
    };
    if (flag && isSpreadsheetError(flag(place))) {
      draft.fault ??= { path: [String(template.when)], rule: "is a spreadsheet's error", got: show(flag(place)) };
    }
    for (const { path, cell, read } of sources) put(draft, path, cell(place), read);
    if (template.properties !== "rest") return draft;
    const rest = columns.unmapped(place.cells).map(([name, cell]) => {
      const value = readers.forMember(name)(cell);
      if (value instanceof BadCell) draft.fault ??= { path: ["properties", name], rule: value.rule, got: show(cell) };
      return [name, value];
    });
    draft.event.properties = { ...Object.fromEntries(rest), ...(draft.event.properties as object) };
    return draft;
  }

  if (!each) return (cells) => (applies({ cells }) ? [draftAt({ cells })] : []);
  const listCell = columns.reader(each);
  return (cells) => {
    const cell = listCell({ cells });
    const elements = readList(cell, separator);
    if (elements instanceof BadCell)
      return [{ event: { type }, fault: { path: [each], rule: elements.rule, got: show(cell) } }];
    return elements
      .map((element, index) => ({ cells, element, index }))
      .filter((place) => place.element !== "" && applies(place))
      .map(draftAt);
  };
}

/** `Context.App Version` is `context.app_version`. A team's own names keep their case unless the header lost it. */
function fieldNamed(column: string): string {
  const [head = "", ...rest] = column.split(".");
  const keepsCase = head !== "context" && head === looseName(head);
  return [looseName(head), ...(keepsCase ? rest : rest.map(looseName))].join(".");
}

const isEmpty = (value: unknown): boolean => typeof value === "object" && Object.keys(value ?? {}).length === 0;

/** A table of several types of event has each type's fields in every row. */
function withoutOtherTypesFields(draft: Draft): Draft[] {
  const own = ownValue(ownValue(eventSchemas, String(draft.event.type)), "properties");
  for (const field of EVENT_FIELDS) {
    if (isEmpty(draft.event[field]) && !ownValue(own, field)) delete draft.event[field];
  }
  return [draft];
}

function compileEventRows({ columns }: Table, tools: Tools): DraftRow {
  if (columns) {
    tools.columns.reader("type");
    const sources = sourcesOf(
      columns.filter(Boolean).map((column) => [fieldNamed(column), column]),
      tools,
    );
    return (cells) => {
      const draft: Draft = { event: {} };
      for (const { path, cell, read } of sources) put(draft, path, cell({ cells }), read);
      return withoutOtherTypesFields(draft);
    };
  }
  const readTime = tools.readers.forField("time", "time");
  return (cells) => {
    const draft: Draft = { event: cells as JsonObject };
    for (const field of TIME_FIELDS) put(draft, [field], draft.event[field] ?? undefined, readTime);
    return withoutOtherTypesFields(draft);
  };
}

/** How the rows of a table become events. Without templates, each row is an event already. */
export function compileRows({ events }: MappingFile, table: Table, tools: Tools): DraftRow {
  if (!events) return compileEventRows(table, tools);
  const templates = events.map((template) => compileTemplate(template, events, tools));
  return templates.reduce((before, draftsOf) => (cells) => before(cells).concat(draftsOf(cells)));
}
