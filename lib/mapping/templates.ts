import type { EventTemplate, MappingFile } from "../../schemas/types/mapping.ts";
import { BadCell, faultIn } from "../cells/bad-cell.ts";
import { createTimeReader } from "../cells/times.ts";
import type { JsonObject } from "../json/canonical.ts";
import type { Violation } from "../json/schema-errors.ts";
import { looseName } from "../tabular/names.ts";
import type { Columns, Place, RecordSource } from "./columns.ts";
import { compileCondition } from "./conditions.ts";
import { type Draft, type DraftRecord, type Entry, type FieldSource, fill, put, sourcesOf } from "./drafts.ts";
import { compileElements } from "./elements.ts";
import { TIME_FIELDS } from "./field-readers.ts";
import { givenFields, isElementName, listsOf, mappedFields } from "./mapping.ts";
import { hasOnlyFlags, takesRowsImpression } from "./row-flags.ts";

const copyOf = ({ event, entry, fault }: Draft, index?: number): Draft => ({
  event: Object.assign({}, event),
  entry,
  fault,
  index,
});

function draftOfConstants({ type, constants = {} }: EventTemplate, entry: Entry, mapping: MappingFile): Draft {
  const draft: Draft = { event: { type }, entry, fault: undefined, index: undefined };
  for (const [field, value] of Object.entries(constants))
    put(draft, field.split("."), TIME_FIELDS.includes(field) ? createTimeReader(mapping)(value) : value, value);
  return draft;
}

/** In lower case, so that a header which a spreadsheet has capitalised gives the same properties. */
const propertyName = (column: string): string =>
  /[^a-z_\d]/.test(column) ? column.toLowerCase().replaceAll(/\s+/g, "_") : column;

function addRest(draft: Draft, columns: Columns, place: Place): void {
  const rest: JsonObject = Object.create(null);
  for (const column of columns.unmapped(place.cells)) {
    const cell = column.cellAt(place);
    const value = cell === undefined ? undefined : column.read.inferred(cell, column.isUntypedAt(place));
    if (value === undefined) continue;
    const name = propertyName(column.name);
    if (value instanceof BadCell) draft.fault ??= faultIn(["properties", name], value, cell);
    else if (name in rest)
      draft.fault ??= { path: ["properties", name], rule: "is the name of two columns: rename one" };
    else rest[name] = value;
  }
  draft.event.properties = { ...rest, ...(draft.event.properties as object) };
}

/** Each draft has one candidate, as an object. With `asOne` they merge into one prediction; otherwise each is its own. */
function listCandidates(drafts: Draft[], asOne: boolean): Draft[] {
  const [first] = drafts;
  if (!first) return [];
  if (!asOne)
    return drafts.map((draft) => ({ ...draft, event: { ...draft.event, candidates: [draft.event.candidates ?? {}] } }));
  const candidates = drafts.map(({ event }) => event.candidates ?? {});
  return [
    {
      ...first,
      event: { ...first.event, candidates },
      fault: drafts.find(({ fault }) => fault)?.fault,
      index: undefined,
    },
  ];
}

/** How one entry of `events` turns a record into drafts. */
export function compileTemplate(
  template: EventTemplate,
  number: number,
  mapping: MappingFile,
  columns: Columns,
  source: RecordSource,
): DraftRecord {
  const entry: Entry = {
    number,
    each: listsOf(template).map(looseName).join() || undefined,
    needsId: !givenFields(template).includes("id"),
    namesItem: givenFields(template).includes("item_id"),
    joinsInRow: takesRowsImpression(template),
    hasOnlyFlags: hasOnlyFlags(template, mapping.events ?? []),
  };
  const elementsOf = entry.each ? compileElements(template, columns) : (cells: unknown): Place[] => [{ cells }];
  const scope = columns.forElements((cells) =>
    [elementsOf(cells)].flatMap((places) => (Array.isArray(places) ? places : [])),
  );
  const applies = compileCondition(template, scope, mapping);
  const constants = draftOfConstants(template, entry, mapping);

  // Fields that are the same for all elements are read once for the row.
  const sources = sourcesOf(mappedFields(template), scope, source);
  const varies = ({ choices }: FieldSource): boolean => choices.some(({ column }) => isElementName(column.name));
  const varying = new Set(sources.filter(varies).map(({ path }) => path[0]));
  const [ofRow, ofElement] = [false, true].map((side) => sources.filter(({ path }) => varying.has(path[0]) === side));
  const hasCandidateFields = givenFields(template).some((field) => field.startsWith("candidates."));
  const isOnePrediction = [...varying].every((field) => field === "candidates");
  const unreadable = (fault: Violation): Draft => ({ event: { type: template.type }, entry, fault, index: undefined });

  return (cells) => {
    const places = elementsOf(cells);
    if (!Array.isArray(places)) return applies({ cells }, true) === false ? [] : [unreadable(places)];
    const drafts: Draft[] = [];
    let shared: Draft | undefined;
    for (const place of places) {
      scope.watch(place);
      const verdict = applies(place);
      if (verdict === false) continue;
      shared ??= fill(copyOf(constants), ofRow ?? [], place);
      const draft = entry.each ? fill(copyOf(shared, place.index), ofElement ?? [], place) : shared;
      if (verdict !== true) draft.fault = verdict;
      if (template.properties === "rest") addRest(draft, columns, place);
      drafts.push(draft);
    }
    return hasCandidateFields ? listCandidates(drafts, isOnePrediction) : drafts;
  };
}
