import { readdirSync } from "node:fs";
import { constants, setPriority } from "node:os";

/**
 * Lets the thread that answers requests go before the embedded engine's, and before those that they start later. Only
 * Linux gives threads priorities of their own.
 */
export function putRequestsFirst(): void {
  if (process.platform !== "linux") return;
  for (const thread of readdirSync("/proc/self/task").map(Number)) {
    try {
      if (thread !== process.pid) setPriority(thread, constants.priority.PRIORITY_BELOW_NORMAL);
    } catch {
      // It has ended, or is lower already.
    }
  }
}
