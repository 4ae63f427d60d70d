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
import { withUpkeepLease } from "../../lib/store/purges.ts";
import { currentView, FIRST_DAY } from "../../lib/store/read-view.ts";
import { countRows, deleteRows, dropDays } from "../../lib/store/remove.ts";
import { TABLES } from "../../lib/store/tables.ts";
import { DAY, parseDuration } from "../../lib/time/duration.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Due, RetentionPlan } from "../../schemas/types/api.ts";
import type { Updater } from "../online/update.ts";
import { applyErasures } from "../privacy/erase.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { expireEvents } from "./events.ts";
import { expireExamples, unwantedRevisions } from "./examples.ts";
import { noteAggregates } from "./expired-state.ts";

// The retention job. It decides which periods are in force, and then expires events (events.ts, which explains the hard
// part), examples (examples.ts), and the tables to which the registry gives a period.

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
  // A store that has accepted no periods yet takes the configured ones, unless they would delete something at once.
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
 * Applies pending erasures, removes what is past its period, and returns the plan that it followed. `acceptShorter`
 * accepts the configured periods even if they are shorter than those in force.
 */
export async function applyRetention(
  project: Project,
  updater: Updater,
  acceptShorter = false,
  onProgress: OnProgress = () => {},
): Promise<RetentionPlan> {
  const { store, config } = project;
  await applyErasures(project, updater, onProgress);
  return withUpkeepLease(store, () =>
    store.use("retention", async (db) => {
      // An erasure follows ids through events, and would miss rows if those events expired first.
      if ((await readPending(db)).length) throw new UserError("conflict", "An erasure is pending, and goes first.");
      await settleUpToNow(project);
      if (acceptShorter) await accept(db, config.retention);
      const before = project.clock();
      const plan = await planRetention(project, db);
      // The plan checks the clock. Take the earlier of the times around that check, so that a jump ahead just before or
      // after it cannot expire anything early.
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
