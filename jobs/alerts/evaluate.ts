import { createHash } from "node:crypto";
import { ALERTS, type Alert, type Finding, isFiring } from "../../lib/alerts/alert.ts";
import { type RuleName, tuningOf } from "../../lib/alerts/settings.ts";
import type { Slice } from "../../lib/alerts/slice.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { canonicalJson } from "../../lib/json/canonical.ts";
import type { Project } from "../../lib/project/project.ts";
import { formatDay } from "../../lib/time/instant.ts";
import { withWithheldCounted } from "./alert-limit.ts";
import { LOOKBACK, readCountCells, readFieldCells } from "./cells.ts";
import { watchClock } from "./clock-rule.ts";
import { COUNT_RULES, watchCounts } from "./count-rules.ts";
import { watchDrift, watchVanishing } from "./field-rules.ts";
import { JOB_RULES, type JobStatus, watchJobs } from "./job-rules.ts";
import { watchLag } from "./lag-rule.ts";
import { type LoadOutcome, watchLoads } from "./load-rule.ts";
import { watchPeers } from "./peer-rule.ts";
import { watchRejections } from "./rejection-rule.ts";
import { watchSilentSources } from "./source-silent-rule.ts";
import { CLOCK_TOLERANCE } from "./timers.ts";
import type { Verdicts, Watch } from "./verdicts.ts";

type Watchers = Partial<Record<RuleName, (watch: Watch) => Verdicts | Promise<Verdicts>>>;

/** The id depends only on the finding and its day, so two job runners that find the same thing notify once. */
function idOf({ rule, slice }: Finding, earlier: Alert[], now: number): string {
  const earlierIds = earlier.filter((alert) => canonicalJson(alert.slice) === canonicalJson(slice)).map(({ id }) => id);
  return createHash("sha256")
    .update(canonicalJson([rule, slice, formatDay(now), earlierIds]))
    .digest("hex")
    .slice(0, 12);
}

/**
 * Moves an alert's times back to `now` if a clock that ran ahead stamped them. Otherwise a resolved alert would hide
 * its slice from the rules until those times came.
 */
function clampToNow(alert: Alert, now: number): Alert {
  const { from, fired_at, resolved_at } = alert;
  if (Math.max(from, fired_at, resolved_at ?? 0) <= now + CLOCK_TOLERANCE) return alert;
  const [begun, fired] = [Math.min(from, now), Math.min(fired_at, now)];
  return { ...alert, from: begun, fired_at: fired, resolved_at: resolved_at && Math.min(resolved_at, now) };
}

const namedSlices = ({ config }: Project, alerts: Alert[]): Slice[] => [
  ...alerts.filter((alert) => isFiring(alert) || alert.rule === "rejections_rose").map(({ slice }) => slice),
  ...Object.values(config.alerts.rules ?? {}).flatMap(({ ignore = [] }) => ignore),
];

/** Runs the rules that `open` returns, and stores the alerts that they raise, revise and resolve. */
export function evaluate(
  { store, config, clock }: Project,
  now: number,
  open: (db: Db, alerts: Alert[]) => Promise<Watchers>,
): Promise<void> {
  return store.use("alerts", async (db) => {
    const stored = await ALERTS.read(db, now - LOOKBACK);
    const known = stored.map((alert) => clampToNow(alert, clock()));
    const changed: Alert[] = [];
    for (const [name, watcher] of Object.entries(await open(db, known))) {
      const rule = name as RuleName;
      const [tuning, alerts] = [tuningOf(config.alerts, rule), known.filter((alert) => alert.rule === rule)];
      const {
        found,
        ended,
        revised = [],
      }: Verdicts = tuning.enabled
        ? await withWithheldCounted(watcher, { rule, tuning, now, alerts })
        : { found: [], ended: alerts.filter(isFiring).map((alert) => [alert, "dropped"]) };
      changed.push(
        ...alerts.filter((alert) => !stored.includes(alert)),
        ...revised,
        ...found.map((finding) => ({
          ...finding,
          id: idOf(finding, alerts, now),
          fired_at: now,
          resolved_at: null,
          resolution: null,
        })),
        ...ended.map(([alert, resolution]) => ({ ...alert, resolved_at: now, resolution })),
      );
    }
    await ALERTS.write(db, [...new Map(changed.map((alert) => [alert.id, alert])).values()]);
  });
}

export const watchersOf = <Rule>(
  rules: Record<string, Rule>,
  watch: (rule: Rule, watch: Watch) => Verdicts,
): Watchers =>
  Object.fromEntries(Object.entries(rules).map(([name, rule]) => [name, (context: Watch) => watch(rule, context)]));

/** The health counts must hold everything received up to `now`. */
export const evaluateCounts = (project: Project, now: number): Promise<void> =>
  evaluate(project, now, async (db, alerts) => {
    const cells = await readCountCells(db, now, alerts, namedSlices(project, alerts));
    return {
      ...watchersOf(COUNT_RULES, (rule, watch) => watchCounts(rule, cells, watch)),
      rejections_rose: (watch) => watchRejections(cells, watch),
      outcomes_fell: (watch) => watchPeers(cells, project.config.datasets, watch),
      // Also run here, and not only with the jobs, so that `joinery health --check` reports it where no server runs.
      clock_jumped: (watch) => watchClock(project.steady, watch),
      source_silent: (watch) => watchSilentSources(db, watch),
    };
  });

export const evaluateFields = (project: Project, now: number): Promise<void> =>
  evaluate(project, now, async (db, alerts) => {
    const cells = await readFieldCells(db, now, alerts, namedSlices(project, alerts));
    return {
      field_vanished: (watch) => watchVanishing(cells, watch),
      field_drifted: (watch) => watchDrift(cells, watch),
    };
  });

export const evaluateJobs = (project: Project, jobs: JobStatus[]): Promise<void> =>
  evaluate(project, project.clock(), async () => ({
    ...watchersOf(JOB_RULES, (rule, watch) => watchJobs(rule, jobs, watch)),
    clock_jumped: (watch) => watchClock(project.steady, watch),
    sink_lagging: (watch) => watchLag(project.kafka, watch),
    load_failed: (watch) => watchLoads(project.config, undefined, watch),
  }));

export const evaluateLoad = (project: Project, outcome: LoadOutcome): Promise<void> =>
  evaluate(project, project.clock(), async () => ({
    load_failed: (watch) => watchLoads(project.config, outcome, watch),
  }));
