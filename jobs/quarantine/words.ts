import { count, plural } from "../../lib/figures.ts";
import type { ReplayReport } from "../../schemas/types/api.ts";

/** Quarantine and health count rejections differently, so each says what it counts. */
export const COUNTED_BY = {
  quarantine: "Quarantine counts the rejections that it still holds: not those that were erased, expired or trimmed.",
  health: "Health counts every rejection, also those that have since been erased, expired or trimmed from quarantine.",
};

/** What a replay did, in the sentences that both the command line and the console show. */
export function replayLines(report: ReplayReport, dryRun = false): string[] {
  const { id, replayed, duplicates, already_stored, still_rejected, reasons, not_replayable } = report;
  return [
    `${dryRun ? "Would replay" : "Replayed"} ${plural(replayed, "event")}${id === null ? "" : `, as import ${id}`}.`,
    duplicates && `Retries had added ${plural(duplicates, "duplicate")} of them.`,
    already_stored && `${count(already_stored)} had been stored already.`,
    still_rejected && `The schemas that the server read at its start still reject ${plural(still_rejected, "event")}.`,
    ...reasons.map(({ message, events }) => `  ${plural(events, "event")}: ${message}.`),
    not_replayable &&
      `${count(not_replayable)} cannot be replayed: they broke more than a team's schema, came from a file, or lost fields for want of consent.`,
  ].filter((line) => typeof line === "string");
}
