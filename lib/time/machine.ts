import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { hostname, uptime } from "node:os";
import { SECOND } from "./duration.ts";
import type { Clock } from "./instant.ts";

/** Milliseconds since the machine started, sleep included. Setting the wall clock does not move it. */
export function createMonotonicClock(): Clock {
  let [base, wallOffset] = [-Infinity, -Infinity];
  return () => {
    const awake = performance.now();
    // On Linux `performance.now()` stops while the machine sleeps. The uptime does not, but is coarse and slow to read,
    // so it is read only when the wall clock suggests a sleep.
    if (Math.abs(Date.now() - awake - wallOffset) > SECOND) {
      wallOffset = Date.now() - awake;
      base = Math.max(base, uptime() * SECOND - awake);
    }
    return base + awake;
  };
}

/** An id that two processes share only if their monotonic clocks can be compared. Only Linux has one to read. */
export function readBootId(): string {
  try {
    // Containers share their host's id, and may each have an uptime of their own.
    return `${hostname()} ${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()}`;
  } catch {
    return `${hostname()} ${randomUUID()}`;
  }
}
