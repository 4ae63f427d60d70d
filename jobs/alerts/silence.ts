import { ALERTS, SILENCES, type Silence } from "../../lib/alerts/alert.ts";
import { RULES, type RuleName } from "../../lib/alerts/settings.ts";
import { canonicalJson } from "../../lib/json/canonical.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { isDuration, parseDuration } from "../../lib/time/duration.ts";
import { FAR_FUTURE, formatTime } from "../../lib/time/instant.ts";

export interface SilenceRequest {
  /** An alert's id, or a rule's name. */
  alert: string;
  for: string;
  reason?: string;
}

export type SilenceView = Omit<Silence, "id" | "until"> & { until: string };

export const describeSilence = ({ id, until, ...silence }: Silence): SilenceView => ({
  ...silence,
  until: formatTime(until),
});

/** Silencing an alert silences its slice, in case it fires again. A new silence replaces the old, so 0s lifts one. */
export function silence({ store, clock }: Project, request: SilenceRequest): Promise<SilenceView> {
  if (!isDuration(request.for))
    throw new Refusal("invalid", `A silence lasts a duration such as 4h; got "${request.for}"`);
  return store.use("alerts", async (db) => {
    const target = Object.hasOwn(RULES, request.alert)
      ? { rule: request.alert as RuleName, slice: {} }
      : (await ALERTS.read(db, 0)).find(({ id }) => id === request.alert);
    if (!target) {
      throw new Refusal(
        "not_found",
        `There is no alert ${request.alert}. Give an id from \`joinery alerts list\`, or one of ${Object.keys(RULES).join(", ")}.`,
      );
    }
    const { rule, slice } = target;
    const until = Math.min(clock() + parseDuration(request.for), FAR_FUTURE - 1);
    const made = { id: canonicalJson([rule, slice]), rule, slice, until, reason: request.reason ?? "" };
    await SILENCES.write(db, [made]);
    return describeSilence(made);
  });
}
