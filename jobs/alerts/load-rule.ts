import { isFiring } from "../../lib/alerts/alert.ts";
import { isWithin } from "../../lib/alerts/slice.ts";
import type { Config } from "../../lib/config/config.ts";
import { managedSourcesOf } from "../../lib/features/managed-sources.ts";
import type { Load } from "../../lib/store/loads.ts";
import type { Verdicts, Watch } from "./verdicts.ts";

export interface LoadOutcome {
  source: string;
  kind: Load["kind"];
  /** Why it failed. */
  message?: string;
}

/** An alert fires until a run of the same kind succeeds, or a rebuild does, which does the work of every kind. */
export function watchLoads(
  config: Config,
  outcome: LoadOutcome | undefined,
  { rule, tuning, now, alerts }: Watch,
): Verdicts {
  const firing = alerts.filter(isFiring);
  if (!outcome) {
    const orphans = firing.filter(({ slice }) => !managedSourcesOf(config).some(({ name }) => name === slice.source));
    return { found: [], ended: orphans.map((alert) => [alert, "dropped"]) };
  }
  const { source, kind, message } = outcome;
  const slice = { source, run: kind };
  if (!message) {
    const recovered = firing.filter((alert) => isWithin(alert.slice, kind === "rebuild" ? { source } : slice));
    return { found: [], ended: recovered.map((alert) => [alert, "recovered"]) };
  }
  // A history load or a rollback needs no alert: the person who started it sees the error.
  const isKnown =
    ["history", "rollback"].includes(kind) ||
    [...firing.map((alert) => alert.slice), ...tuning.ignore].some((wide) => isWithin(slice, wide));
  const summary = `${source} keeps serving what it had. ${message}`;
  return { found: isKnown ? [] : [{ rule, slice, from: now, new_release: false, summary }], ended: [] };
}
