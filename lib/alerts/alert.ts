import { defineRecords, type Records } from "../store/records.ts";
import type { RuleName } from "./settings.ts";
import type { Slice } from "./slice.ts";

export interface Finding {
  rule: RuleName;
  slice: Slice;
  /** When it seems to have begun. */
  from: number;
  summary: string;
  /** The app version to blame has had the fault since it came out. */
  new_release: boolean;
  /** For each field whose value in the slice is `OTHER`: the values that were not pooled into it. */
  besides?: Record<string, string[]>;
  /** The fields of the slice whose value no impression has, so that they cannot say which examples are in doubt. */
  outcomes_only?: string[];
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
