import { type Alert, isFiring } from "../../lib/alerts/alert.ts";
import { isWithin } from "../../lib/alerts/slice.ts";
import { sumOf } from "../../lib/groups.ts";
import { DAY } from "../../lib/time/duration.ts";
import { type CountCell, LOOKBACK } from "./cells.ts";
import { COUNT_RULES, isLive, watchCounts } from "./count-rules.ts";
import { covers } from "./investigate.ts";
import type { Verdicts, Watch } from "./verdicts.ts";

// A replay changes the past. An alert about rejections is resolved as soon as its events have been recovered, and fires
// again if the replay is undone.

const stillRejected = (cells: CountCell[]): number => sumOf(cells, (cell) => cell.rejected - cell.recovered);
const rejectedShare = (cells: CountCell[]): number =>
  stillRejected(cells) / (stillRejected(cells) + sumOf(cells, (cell) => cell.events)) || 0;

/** Whether most of an alert's rejections are recovered, and no more are left than is usual. */
function isMended(alert: Alert, cells: CountCell[], { alerts, tuning }: Watch): boolean {
  const end = Math.max(alert.resolved_at ?? Infinity, alert.from + 1);
  const own = cells.filter(({ period, slice }) => period >= alert.from && period < end && isWithin(slice, alert.slice));
  if (sumOf(own, (cell) => cell.recovered) <= stillRejected(own)) return false;
  // The usual share moves as the week goes by, and that alone must not reopen an alert whose events were recovered.
  if (alert.mended) return true;
  const usual = rejectedShare(cells.filter((cell) => !alerts.some((other) => covers(other, cell))));
  return rejectedShare(own) < usual + tuning.change / 2;
}

export function watchRejections(counts: CountCell[], watch: Watch): Verdicts {
  const { now } = watch;
  const cells = counts.filter(isLive);
  const [revised, raisedAgain]: [Alert[], Verdicts["found"]] = [[], []];
  for (const alert of watch.alerts.filter(({ from }) => from > now - LOOKBACK)) {
    const mended = isMended(alert, cells, watch);
    if (mended === Boolean(alert.mended)) continue;
    if (mended) {
      const resolution = isFiring(alert) || alert.resolution === "undone" ? "replayed" : alert.resolution;
      revised.push({ ...alert, mended, resolved_at: alert.resolved_at ?? now, resolution });
    } else if (alert.resolution === "replayed") {
      revised.push({ ...alert, mended, resolution: "undone" });
      // Receivers have been told that the first alert is over, so it takes a new alert to notify them.
      const { rule, slice, from, summary, new_release, besides } = alert;
      if (now - Number(alert.resolved_at) < DAY) raisedAgain.push({ rule, slice, from, summary, new_release, besides });
    } else {
      revised.push({ ...alert, mended });
    }
  }
  const alerts = watch.alerts.map((alert) => revised.find(({ id }) => id === alert.id) ?? alert);
  const { found, ended, withheld } = watchCounts(COUNT_RULES.rejections_rose, counts, { ...watch, alerts });
  const firing = [...alerts.filter(isFiring), ...found];
  const isNew = (finding: Verdicts["found"][number], index: number): boolean =>
    ![...firing, ...raisedAgain.slice(0, index)].some(({ slice }) => isWithin(finding.slice, slice));
  return { found: [...found, ...raisedAgain.filter(isNew)], ended, revised, withheld };
}
