import { setImmediate as breathe } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import type { Project } from "../../lib/project/project.ts";
import { SECOND } from "../../lib/time/duration.ts";

/** What all the loads of a process share. */
export interface Budget {
  inSlot: LimitFunction;
  /** Waits until these rows fit in the rate, and in any case lets requests in. */
  take(rows: number): Promise<void>;
}

/** Timers fire late, and this much of that is made up for. */
const CATCH_UP_MS = 20;

const budgets = new WeakMap<Project, Budget>();

export function budgetOf(project: Project): Budget {
  const {
    config: { limits },
    monotonic,
    sleep,
  } = project;
  let spentUntil = 0;
  const budget = budgets.get(project) ?? {
    inSlot: pLimit(limits.load_jobs),
    async take(rows: number) {
      spentUntil = Math.max(spentUntil, monotonic() - CATCH_UP_MS) + (rows * SECOND) / limits.load_rows_per_second;
      await (spentUntil > monotonic() ? sleep(spentUntil - monotonic()) : breathe());
    },
  };
  budgets.set(project, budget);
  return budget;
}
