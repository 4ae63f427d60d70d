import { eventSchemas } from "../../schemas/index.ts";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import { isMissing } from "../cells/missing.ts";
import { createTimeReader } from "../cells/times.ts";
import { EVENT_FIELDS } from "../events/fields.ts";
import { type JsonObject, ownValue } from "../json/canonical.ts";
import { looseName } from "../tabular/names.ts";
import type { Columns, RecordSource } from "./columns.ts";
import { type Draft, type DraftRecord, type Entry, fill, put, sourcesOf } from "./drafts.ts";
import { TIME_FIELDS } from "./field-readers.ts";

const ENTRY: Entry = {};

/** `Context.App Version` is `context.app_version`. A team's own names keep their case unless the header lost it. */
function fieldNamed(column: string): string {
  const [head = "", ...rest] = column.split(".");
  const keepsCase = head !== "context" && head === looseName(head);
  return [looseName(head), ...(keepsCase ? rest : rest.map(looseName))].join(".");
}

const isEmpty = (value: unknown): boolean => typeof value === "object" && Object.keys(value ?? {}).length === 0;

/**
 * A table that mixes types of event has every type's fields in each row. This drops the empty ones that belong to other
 * types.
 */
function withoutOtherTypesFields(draft: Draft): Draft[] {
  const own = ownValue(ownValue(eventSchemas, String(draft.event.type)), "properties");
  for (const field in draft.event) {
    if (isEmpty(draft.event[field]) && EVENT_FIELDS.includes(field) && !ownValue(own, field)) delete draft.event[field];
  }
  return [draft];
}

/**
 * For records that are events already. An object is read as the collector would read it, except that times may be in
 * any format.
 */
export function compileEventRecords(settings: MappingFile, columns: Columns, source: RecordSource): DraftRecord {
  const partitions = (source.partitions ?? [])
    .map(([name]) => name)
    .filter((name) => EVENT_FIELDS.includes(fieldNamed(name)));
  const names = [...partitions, ...(source.columns ?? [])].filter(Boolean);
  const sources = sourcesOf(
    names.map((name) => [fieldNamed(name), [name]]),
    columns,
    source,
  );
  const readTime = createTimeReader(settings);
  return (cells) => {
    const event = source.columns ? {} : (cells as JsonObject);
    const draft = fill({ event, entry: ENTRY, fault: undefined, index: undefined }, sources, { cells });
    if (source.columns) return withoutOtherTypesFields(draft);
    for (const field of TIME_FIELDS)
      if (!isMissing(event[field])) put(draft, [field], readTime(event[field]), event[field]);
    return withoutOtherTypesFields(draft);
  };
}
