import { isFiring } from "../../lib/alerts/alert.ts";
import type { Timekeeper } from "../../lib/store/timekeeper.ts";
import type { Verdicts, Watch } from "./verdicts.ts";

export async function watchClock(steady: Timekeeper, { rule, now, alerts }: Watch): Promise<Verdicts> {
  const { jumped, builds_wait, retention_waits } = await steady.status();
  const summary = [jumped, builds_wait, retention_waits].filter(Boolean).join(" ");
  const firing = alerts.filter(isFiring);
  if (!summary) return { found: [], ended: firing.map((alert) => [alert, "recovered"]) };
  const finding = { rule, slice: { job: "clock" }, from: now, new_release: false, summary };
  return { found: firing.length === 0 ? [finding] : [], ended: [] };
}
