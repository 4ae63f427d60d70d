import { readdirSync } from "node:fs";
import { constants, setPriority } from "node:os";
import { setFlagsFromString } from "node:v8";

/** Parallel garbage collection waits for background threads, which get no core under load. Only scavenging can do without them. */
const SCAVENGE_ALONE = "--no-parallel-scavenge";
/** The heap is small, since values are kept in buffers, and V8 would collect all of it every two seconds. */
const FEWER_FULL_COLLECTIONS = "--heap-growing-percent=200";

/**
 * Lets the thread that answers requests go before the embedded engine's, and before those that they start later. Only
 * Linux gives threads priorities of their own.
 */
export function putRequestsFirst(): void {
  for (const flag of [SCAVENGE_ALONE, FEWER_FULL_COLLECTIONS]) setFlagsFromString(flag);
  if (process.platform !== "linux") return;
  for (const thread of readdirSync("/proc/self/task").map(Number)) {
    try {
      if (thread !== process.pid) setPriority(thread, constants.priority.PRIORITY_BELOW_NORMAL);
    } catch {
      // It has ended, or is lower already.
    }
  }
}
