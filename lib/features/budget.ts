import type { Budget } from "../../schemas/types/api.ts";
import type { FeatureEntry } from "../../schemas/types/config.ts";
import { parseDuration } from "../time/duration.ts";

export function budgetOf({ refresh, lag = "0s", freshness }: FeatureEntry, measuredLag: number | null = null): Budget {
  const [refresh_ms, planned] = [refresh === "streaming" ? 0 : parseDuration(refresh), parseDuration(lag)];
  const [lag_ms, target_ms] = [Math.max(planned, measuredLag ?? 0), parseDuration(freshness.target)];
  return {
    refresh_ms,
    lag_ms,
    lag_is: lag_ms > planned ? "measured" : "planned",
    target_ms,
    met: refresh_ms + lag_ms <= target_ms,
  };
}
