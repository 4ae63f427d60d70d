import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { DEFAULT_PERIODS, type Periods } from "../../lib/config/retention.ts";
import { listExampleTables, SAMPLE_SUFFIX } from "../../lib/datasets/examples.ts";
import { builtVersions } from "../../lib/datasets/revisions.ts";
import { readPending } from "../../lib/erasure/receipts.ts";
import { CHECKPOINT_POSITION } from "../../lib/features/offline/history.ts";
import { canonicalJson } from "../../lib/json/canonical.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { accept, firstDayKept, longerOf, readAccepted } from "../../lib/retention/periods.ts";
import { inUpkeep } from "../../lib/store/purges.ts";
import { currentView, FIRST_DAY } from "../../lib/store/read-view.ts";
import { countRows, deleteRows, dropDays } from "../../lib/store/remove.ts";
import { TABLES } from "../../lib/store/tables.ts";
import { DAY, parseDuration } from "../../lib/time/duration.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Updater } from "../online/update.ts";
import { applyErasures } from "../privacy/erase.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { expireEvents } from "./events.ts";
import { expireExamples, unwantedRevisions } from "./examples.ts";
import { noteAggregates } from "./expired-state.ts";

/** How many of each are past their period. Some of the events may be carried on. */
export type Due = Record<"events" | "examples" | "quarantine" | "revisions" | "sample", number>;

export interface RetentionPlan {
  in_force: Periods;
  /** What goes at the next run. */
  due: Due;
  /** The configuration has a shorter period, which waits until it is accepted. */
  shorter: { periods: Periods; would_go: Due } | null;
  /** Why nothing is removed for now, after a jump of the clock. */
  waits: string | null;
}

export class ClockInDoubt extends UserError {}

async function countDue(db: Db, periods: Periods, now: number): Promise<Due> {
  const before = (period: string): string => firstDayKept(period, now);
  const due: Due = {
    events: await countRows(db, "events", sql`stored_on >= ${FIRST_DAY} AND stored_on < ${before(periods.events)}`),
    examples: 0,
    quarantine: await countRows(db, "quarantine", sql`stored_on < ${before(periods.quarantine)}`),
    revisions: 0,
    sample: 0,
  };
  for (const table of await listExampleTables(db)) {
    const [kind, period] = table.endsWith(SAMPLE_SUFFIX)
      ? (["sample", periods.sample] as const)
      : (["examples", periods.events] as const);
    due[kind] += await countRows(db, table, sql`_stored_on < ${before(period)}`);
  }
  for (const id of await builtVersions(db))
    due.revisions += (await unwantedRevisions(db, id, periods.revisions, now)).length;
  return due;
}

export async function planRetention({ config, clock, steady }: Project, db: Db): Promise<RetentionPlan> {
  const { retention_waits: waits } = await steady.status();
  const periods = config.retention;
  const [accepted, would_go] = [await readAccepted(db), await countDue(db, periods, clock())];
  // A new store takes the configuration's, since they cost it nothing.
  const in_force = longerOf(accepted ?? (Object.values(would_go).some(Boolean) ? DEFAULT_PERIODS : periods), periods);
  if (canonicalJson(in_force) === canonicalJson(periods)) return { in_force, due: would_go, shorter: null, waits };
  return { in_force, due: await countDue(db, in_force, clock()), shorter: { periods, would_go }, waits };
}

/** Applies the registry's rule `period`. */
async function dropOldDays({ store }: Project, periods: Periods, now: number): Promise<void> {
  for (const [table, { retention }] of Object.entries(TABLES)) {
    if (retention.kind !== "period") continue;
    const period = periods[retention.period];
    const { atMost = period } = retention;
    const shorter = parseDuration(atMost) < parseDuration(period) ? atMost : period;
    await dropDays(store, table, sql`day < ${firstDayKept(shorter, now)}`);
  }
}

/** Deletes leases after a day, and records that ended before the events' period. Receipts and aggregates stay. */
async function expireRecords({ store }: Project, periods: Periods, now: number): Promise<void> {
  const ended = sql`
    SELECT kind, id FROM records GROUP BY kind, id
    HAVING if(kind = 'lease', max(version) < toUnixTimestamp64Micro(now64()) - ${1000 * DAY},
      kind NOT IN ('erasure', 'aggregate') AND argMax(ends_at, version) < ${Date.parse(firstDayKept(periods.events, now))})`;
  await deleteRows(store, "records", sql`(kind, id) IN (${ended})`);
}

/** A job that began before an erasure may have finished writing a checkpoint after the erasure removed the others. */
async function deleteCheckpointsFromBeforeErasure({ store }: Project, db: Db): Promise<void> {
  const { erasedAt } = await currentView(db);
  if (erasedAt) await deleteRows(store, "baseline_values", sql`${CHECKPOINT_POSITION} < ${erasedAt}`);
}

/**
 * Applies pending erasures, removes what is past its period, and gives the plan that it followed. `acceptShorter` takes
 * the configuration's.
 */
export async function applyRetention(
  project: Project,
  updater: Updater,
  acceptShorter = false,
  onProgress: OnProgress = () => {},
): Promise<RetentionPlan> {
  const { store, config } = project;
  await applyErasures(project, updater, onProgress);
  return inUpkeep(store, () =>
    store.use("retention", async (db) => {
      // It follows ids through events that may be about to expire.
      if ((await readPending(db)).length) throw new UserError("conflict", "An erasure is pending, and goes first.");
      await settleUpToNow(project);
      if (acceptShorter) await accept(db, config.retention);
      const before = project.clock();
      const plan = await planRetention(project, db);
      // The whole run goes by one moment, which a jump to either side of the plan's check cannot put ahead.
      const now = Math.min(before, project.clock());
      if (plan.waits) throw new ClockInDoubt("conflict", plan.waits);
      await accept(db, plan.in_force);
      await noteAggregates(project, db);
      onProgress({ step: "Removing old events", done: 0, total: 2 });
      await expireEvents(project, db, firstDayKept(plan.in_force.events, now));
      onProgress({ step: "Removing old examples", done: 1, total: 2 });
      await store.withMutex("export", () => expireExamples(project, db, plan.in_force, now));
      await dropOldDays(project, plan.in_force, now);
      await expireRecords(project, plan.in_force, now);
      await deleteCheckpointsFromBeforeErasure(project, db);
      return plan;
    }),
  );
}
