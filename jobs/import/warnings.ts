import { count, plural } from "../../lib/figures.ts";
import { testedColumns } from "../../lib/mapping/mapping.ts";
import type { ImportedLog } from "../../lib/store/imports.ts";
import { formatTime } from "../../lib/time/instant.ts";
import type { EventTemplate, MappingFile } from "../../schemas/types/mapping.ts";
import type { Conflicts } from "./conflicts.ts";
import type { ImportCounts } from "./counts.ts";
import { describeHole } from "./log-span.ts";
import type { Reading } from "./read-files.ts";

// What an import can tell of a mapping that is valid but probably not what was meant.

const MANY_CONFLICTS = 0.01;

function describeEntry(
  template: EventTemplate,
  number: number,
  { rows, rejected, events, entries }: ImportCounts,
): string[] {
  const [own, accepted] = [entries[number], rows - rejected];
  if (!own || accepted === 0) return [];
  const { type, constants } = template;
  const name = `Entry ${number + 1} of the mapping (${constants?.action ? `the outcome ${constants.action}` : type})`;
  const tested = [...new Set(testedColumns(template))];
  const advice = tested.length
    ? `Check its condition on ${tested.join(", ")}.`
    : template.each
      ? "Check its each."
      : "It has no when.";
  if (own.events === 0)
    return [`${name} yields nothing${type === "outcome" ? ", so it makes no positive" : ""}. ${advice}`];
  // A log of nothing but clicks is meant to give one for every row.
  const isMeant = tested.length === 0 && events.impression === 0;
  const firesAlways = own.rows === accepted && own.events >= events.impression;
  return type === "outcome" && firesAlways && !isMeant
    ? [`${name} fires on every row, so it leaves no negative. ${advice}`]
    : [];
}

function describeConflicts({ type, share }: Conflicts, { events = [] }: MappingFile): string[] {
  if (share <= MANY_CONFLICTS) return [];
  const column = events.find((template) => template.type === type && template.columns?.id)?.columns?.id ?? "id";
  return [
    `${count(Math.round(100 * share))}% of the ${type}s are conflicts: they have the id of another ${type} but other fields, and only ` +
      `one of each id counts. If the column ${column} does not tell ${type}s apart, ${events.length ? "leave id out of the mapping" : "give each its own"}.`,
  ];
}

export function listWarnings(
  mapping: MappingFile,
  { counts, empty, lackedBy, doubts }: Reading,
  conflicts: Conflicts[],
  log: ImportedLog | null,
): string[] {
  const endsEarly = log && log.latestEvent > log.to;
  return [
    ...empty.map((name) => `${name} has no rows.`),
    ...[...lackedBy].map(
      ([column, [first, ...others]]) =>
        `No row of ${first}${others.length ? ` or of ${plural(others.length, "other file")}` : ""} has ${column}.`,
    ),
    ...(mapping.events ?? []).flatMap((template, number) => describeEntry(template, number, counts)),
    ...doubts,
    ...conflicts.flatMap((found) => describeConflicts(found, mapping)),
    ...(endsEarly
      ? [`The log is said to end at ${formatTime(log.to)}, but has events up to ${formatTime(log.latestEvent)}.`]
      : []),
    ...[(log && !log.complete && describeHole(log)) || []].flat(),
  ];
}
