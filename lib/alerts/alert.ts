import { defineRecords, type Records } from "../store/records.ts";
import type { RuleName } from "./settings.ts";

/** Which events, such as `{ app_version: "5.2.0" }`. Empty text stands for events without the field. */
export type Slice = Record<string, string>;

/** How people read and write the value of events that do not have a field. */
export const NONE = "(none)";
/** The value that stands for all but the busiest values of a field. */
export const OTHER = "(other)";

export interface Finding {
  rule: RuleName;
  slice: Slice;
  /** When it seems to have begun. */
  from: number;
  summary: string;
  /** The app version to blame has had the fault since it came out. */
  new_release: boolean;
  /** For each field whose value in the slice is `OTHER`: the values that it does not stand for. */
  besides?: Record<string, string[]>;
}

export interface Alert extends Finding {
  id: string;
  fired_at: number;
  resolved_at: number | null;
  resolution: Resolution | null;
  /** The events whose rejection raised it have been stored since, so it casts no doubt on examples. */
  mended?: boolean;
}

export const RESOLUTIONS = {
  recovered: "It is back to normal.",
  gone: "Those events have stopped coming.",
  new_normal: "There is nothing left to compare it with, so it now counts as normal.",
  replayed: "The rejected events have been recovered.",
  undone: "The rejected events were replayed, but that has been undone.",
  dropped: "It is no longer watched.",
};
export type Resolution = keyof typeof RESOLUTIONS;

export interface Silence {
  id: string;
  rule: RuleName;
  slice: Slice;
  /** When it was set. Format 7 did not keep this. */
  from?: number;
  /** 0 once it is lifted, so that no clock can bring it back. */
  until: number;
  reason: string;
}

export const ALERTS: Records<Alert> = defineRecords("alert", ({ resolved_at }) => resolved_at);
export const SILENCES: Records<Silence> = defineRecords("silence", ({ until }) => until);

export const isFiring = (alert: Alert): boolean => alert.resolved_at === null;

export function isWithin(narrow: Slice, wide: Slice): boolean {
  for (const name in wide) if (narrow[name] !== wide[name]) return false;
  return true;
}

export const sliceName = (slice: Slice): string =>
  Object.entries(slice)
    .map(([name, value]) => `${name} ${value || NONE}`)
    .join(", ") || "all traffic";
