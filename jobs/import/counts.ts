import type { JsonObject } from "../../lib/json/canonical.ts";
import type { Admitted } from "../../lib/mapping/drafts.ts";
import { EVENT_TYPES, type EventType } from "../../schemas/index.ts";
import type { ListedRejection } from "../../schemas/types/api.ts";
import { addRowToDays, addToDays, type Days } from "./log-span.ts";

/** What some rows of an import came to. It is plain data, so that the counts of several threads can be added up. */
export interface ImportCounts {
  rows: number;
  rejected: number;
  /** The first of the rejected rows. */
  rejections: ListedRejection[];
  events: Record<EventType, number>;
  /** The first events of each type. */
  samples: JsonObject[];
  /** For each entry of the mapping: its events, and how many rows gave one. */
  entries: { events: number; rows: number }[];
  days: Days;
  actions: Set<string>;
  /** Whether any impression may have outcomes after the end of the log, and whether any is known to have none. */
  hasOpenEnded: boolean;
  hasClosed: boolean;
}

export const LISTED_REJECTIONS = 1000;
const SAMPLES_PER_TYPE = 3;

export const emptyCounts = (entries: number): ImportCounts => ({
  rows: 0,
  rejected: 0,
  rejections: [],
  events: { impression: 0, prediction: 0, outcome: 0, attribute: 0 },
  samples: [],
  entries: Array.from({ length: entries }, () => ({ events: 0, rows: 0 })),
  days: new Map(),
  actions: new Set(),
  hasOpenEnded: false,
  hasClosed: false,
});

/** Counts the events of one row. Those from the same entry of the mapping are next to each other. */
export function countRow(counts: ImportCounts, admitted: Admitted[]): void {
  let previous: ImportCounts["entries"][number] | undefined;
  for (const { row, draft } of admitted) {
    if (++counts.events[row.type as EventType] <= SAMPLES_PER_TYPE) counts.samples.push(draft.event);
    if (row.type === "impression") counts[row.open_ended ? "hasOpenEnded" : "hasClosed"] = true;
    if (row.type === "outcome") counts.actions.add(String(row.action));
    addRowToDays(counts.days, row);
    const entry = draft.entry.number === undefined ? undefined : counts.entries[draft.entry.number];
    if (entry) entry.events++;
    if (entry && entry !== previous) entry.rows++;
    previous = entry;
  }
}

export function addCounts(total: ImportCounts, more: ImportCounts): void {
  total.rows += more.rows;
  total.rejected += more.rejected;
  total.rejections.push(...more.rejections.slice(0, LISTED_REJECTIONS - total.rejections.length));
  for (const type of EVENT_TYPES) total.events[type] += more.events[type];
  for (const event of more.samples)
    if (total.samples.filter(({ type }) => type === event.type).length < SAMPLES_PER_TYPE) total.samples.push(event);
  for (const [number, entry] of total.entries.entries()) {
    entry.events += more.entries[number]?.events ?? 0;
    entry.rows += more.entries[number]?.rows ?? 0;
  }
  for (const { first, last, events } of more.days.values()) addToDays(total.days, first, last, events);
  for (const action of more.actions) total.actions.add(action);
  total.hasOpenEnded ||= more.hasOpenEnded;
  total.hasClosed ||= more.hasClosed;
}
