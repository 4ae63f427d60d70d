import { createHash } from "node:crypto";
import { admit, type DeliveryContext, type Door, type Rejection } from "../events/admit.ts";
import { createCanonicalWriter, type JsonObject } from "../json/canonical.ts";
import type { Admitted, Draft } from "./drafts.ts";
import { createImpressionFinder } from "./row-impressions.ts";

export type RowVerdict = { admitted: Admitted[] } | { event: JsonObject | undefined; rejection: Rejection };

export const digest = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);

/** A row as text, without its id and the columns that depend on how and when it arrived. */
const contentOf = createCanonicalWriter(["id", "event_time", "received_at", "arrival_assumed", "producer"]);

/**
 * A hash of what the event says, as it is stored, so that it gives away no user id. Stored ids depend on this:
 * a change would make every file that is imported again count twice.
 */
function generateId({ draft, row }: Admitted, taken: Set<string>): string {
  let id = digest(`${contentOf(row)}${draft.index ?? ""}`);
  while (taken.has(id)) id = digest(id);
  taken.add(id);
  return id;
}

/** A row is taken or rejected whole: an impression kept without its unreadable click would be a false negative. */
export function admitRow(drafts: Draft[], delivery: DeliveryContext, door: Door): RowVerdict {
  const admitted: Admitted[] = [];
  const impressions: Admitted[] = [];
  const taken = new Set<string>();
  const findImpressions = createImpressionFinder(impressions);
  const isOutcome = ({ event }: Draft): number => Number(event.type === "outcome");
  for (const draft of drafts.length > 1 ? drafts.toSorted((a, b) => isOutcome(a) - isOutcome(b)) : drafts) {
    const { event, fault } = draft;
    if (fault) return { event, rejection: { code: "unreadable", ...fault } };
    const [parent, rival] = draft.entry.joinsInRow ? findImpressions(draft) : [];
    if (rival) {
      const rule = "is needed to tell which of the row's impressions the outcome belongs to";
      return { event, rejection: { code: "schema", path: ["item_id"], rule } };
    }
    if (parent) event.impression_id = parent.row.id;
    if (draft.entry.needsId) event.id = "generated";
    const { row, literal, rejection } = admit(event, delivery, door);
    if (rejection) return { event: draft.entry.needsId ? { ...event, id: undefined } : event, rejection };
    const made = { draft, row, parent };
    // A placeholder such as NaN is hashed as it was written, so that a file keeps the ids that it was first imported with.
    if (draft.entry.needsId) event.id = row.id = generateId({ draft, row: literal ?? row }, taken);
    admitted.push(made);
    if (row.type === "impression") impressions.push(made);
  }
  return { admitted };
}
