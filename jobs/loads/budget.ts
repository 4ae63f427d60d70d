import { setImmediate } from "node:timers/promises";
import pLimit, { type LimitFunction } from "p-limit";
import type { Project } from "../../lib/project/project.ts";
import { SECOND } from "../../lib/time/duration.ts";

/** The limits that all the loads of a process share: how many run at once, and how many rows they read each second. */
export interface Budget {
  inSlot: LimitFunction;
  /**
   * Waits until these rows fit in the rate. It always yields to the event loop, so that requests are answered
   * meanwhile.
   */
  take(rows: number): Promise<void>;
}

/** Timers fire late, so a load may run ahead of the rate to make up for this much delay. */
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
      await (spentUntil > monotonic() ? sleep(spentUntil - monotonic()) : setImmediate());
    },
  };
  budgets.set(project, budget);
  return budget;
}
