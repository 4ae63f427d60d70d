import type { InboxRow } from "../../lib/events/row.ts";
import { Refusal } from "../../lib/refusal.ts";
import type { ImportedLog } from "../../lib/store/imports.ts";
import { DAY } from "../../lib/time/duration.ts";
import { formatDay, formatTime, parseTimeOption } from "../../lib/time/instant.ts";

/** Finds the time that an import covers, from its events as they are read. */
export interface LogMeter {
  add(row: InboxRow): void;
  /** Null without impressions and outcomes: predictions and attributes say nothing of when outcomes were logged. */
  log(): ImportedLog | null;
  /** A sentence about the longest stretch without events inside the log, if it is too long to be a quiet spell. */
  describeHole(): string | undefined;
}

const LONGEST_QUIET_DAYS = 30;

function parseEnd(text: string, now: number): number {
  const end = parseTimeOption("ends_at", text);
  if (end <= now) return end;
  throw new Refusal(
    "invalid",
    `ends_at ${formatTime(end)} is in the future, so outcomes that are still to come would count as negatives. ` +
      "Give the time at which the log was exported.",
  );
}

export function createLogMeter(endsAt: string | undefined, now: number): LogMeter {
  const statedEnd = endsAt === undefined ? undefined : parseEnd(endsAt, now);
  let [earliestEvent, latestEvent, openEnded] = [Infinity, -Infinity, false];
  const days = new Set<number>();
  return {
    add(row) {
      if (row.type !== "impression" && row.type !== "outcome") return;
      earliestEvent = Math.min(earliestEvent, Number(row.event_time));
      latestEvent = Math.max(latestEvent, Number(row.event_time));
      days.add(Math.floor(Number(row.event_time) / DAY));
      openEnded ||= Boolean(row.open_ended);
    },
    log() {
      if (earliestEvent > latestEvent) return null;
      const to = statedEnd ?? latestEvent;
      return { from: Math.min(earliestEvent, to), to, latestEvent, openEnded };
    },
    describeHole() {
      const sorted = [...days].sort((a, b) => a - b);
      const holes = sorted.slice(1).map((to, index) => ({ from: Number(sorted[index]), to }));
      const [hole] = holes.sort((a, b) => b.to - b.from - (a.to - a.from));
      if (!hole || hole.to - hole.from <= LONGEST_QUIET_DAYS) return undefined;
      return (
        `The log has no impression or outcome between ${formatDay(hole.from * DAY)} and ${formatDay(hole.to * DAY)}, ` +
        "so impressions whose windows reach into that time count as negatives. If a row has a wrong date, or the " +
        "files are separate logs, undo this import and import them apart."
      );
    },
  };
}
