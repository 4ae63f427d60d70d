import { SECOND } from "../time/duration.ts";

/** The way from a collector to the inbox. */
export interface EventLog {
  /** Other processes may be writing to it. */
  shared: boolean;
  /** Resolves once the rows, each a JSON object as text, are durable. */
  write(rows: readonly string[]): Promise<void>;
  /**
   * Waits a little for what is durable now to reach the inbox. If some has not, gives the moment up to which all has.
   */
  flush(): Promise<number | undefined>;
  close(): Promise<void>;
}

/** On a shared log, an event is acknowledged only if it was durable this soon after its `received_at`. */
export const WRITE_LIMIT = 5 * SECOND;
const CLOCK_DIFFERENCE = 2 * SECOND;

/** So this long after a moment, no collector still holds an event from before it that it will acknowledge. */
export const IN_FLIGHT = WRITE_LIMIT + CLOCK_DIFFERENCE;
