import type { InboxRow } from "../../lib/events/row.ts";
import { Refusal } from "../../lib/refusal.ts";
import type { ImportedLog } from "../../lib/store/imports.ts";
import { formatTime, parseTimeOption } from "../../lib/time/instant.ts";

/** Finds the time that an import covers, from its events as they are read. */
export interface LogMeter {
  add(row: InboxRow): void;
  /** Null without impressions and outcomes: predictions and attributes say nothing of when outcomes were logged. */
  log(): ImportedLog | null;
}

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
  return {
    add(row) {
      if (row.type !== "impression" && row.type !== "outcome") return;
      earliestEvent = Math.min(earliestEvent, Number(row.event_time));
      latestEvent = Math.max(latestEvent, Number(row.event_time));
      openEnded ||= Boolean(row.open_ended);
    },
    log() {
      if (earliestEvent > latestEvent) return null;
      const to = statedEnd ?? latestEvent;
      return { from: Math.min(earliestEvent, to), to, latestEvent, openEnded };
    },
  };
}
