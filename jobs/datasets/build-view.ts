import type { Revision } from "../../lib/datasets/revisions.ts";
import { invocation } from "../../lib/invocation.ts";
import type { Project } from "../../lib/project/project.ts";
import type { TimedReadView } from "../../lib/store/read-view.ts";
import { howToAccept, type SureTime } from "../../lib/time/doubts.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import { settleToWatermark } from "../settle/watermark.ts";

/** Settles what has arrived, and gives the view up to which the store has every event, or up to `wanted`. */
export async function takeView(
  project: Project,
  sure: SureTime,
  wanted?: number,
  latest?: Revision,
): Promise<TimedReadView> {
  if (sure.heldBecause && wanted !== undefined && wanted > sure.time)
    throw new UserError("conflict", `${sure.heldBecause} Give an earlier as_of, or none. ${howToAccept(invocation())}`);
  const limit = Math.min(wanted ?? Infinity, sure.time);
  const view = await settleToWatermark(project, limit);
  // The store had every event up to the latest revision's as_of, so it still has, unless that as_of is in the future.
  const wholeBefore = latest ? Date.parse(latest.manifest.as_of) : 0;
  const asOf = Math.max(view.asOf, wholeBefore <= project.clock() ? Math.min(limit, wholeBefore) : 0);
  if (wanted === undefined || wanted === asOf) return { ...view, asOf };
  throw new UserError(
    "invalid",
    `as_of ${formatTime(wanted)} is after ${formatTime(asOf)}, up to which the store has every event. ` +
      "Outcomes that are still to come would count as negatives. Give an earlier time, or none.",
  );
}

/** The store as it stood at an earlier batch, less what erasure and retention have removed since. */
export function atPosition(
  present: TimedReadView,
  { asOf, position }: { asOf?: number; position?: number },
): TimedReadView {
  if (position === undefined) return present;
  if (asOf === undefined)
    throw new UserError("invalid", "position needs as_of too. Take both from the manifest of the build to reproduce.");
  if (position > present.position)
    throw new UserError("invalid", `position ${position} is beyond the store's last batch, ${present.position}.`);
  // Derived from the present view, since the commit log of a restored store has no entries for its earlier batches.
  const undoneLater = present.withdrawn.filter(({ by }) => by > position).map(({ batch }) => batch);
  return {
    ...present,
    position,
    abandoned: present.abandoned.filter((batch) => !undoneLater.includes(batch)),
    withdrawn: present.withdrawn.filter(({ by }) => by <= position),
  };
}
