import { SECOND } from "../time/duration.ts";

/** The way from a collector to the inbox: direct, or through Kafka. */
export interface EventLog {
  /** Other processes may be writing to it. */
  shared: boolean;
  /** Resolves once the rows, each a JSON object as text, are durable. */
  write(rows: readonly string[]): Promise<void>;
  /**
   * Waits briefly for all that is durable now to reach the inbox. Returns undefined if it has, and otherwise the moment
   * up to which everything has.
   */
  flush(): Promise<number | undefined>;
  close(): Promise<void>;
}

/** On a shared log, an event is acknowledged only if it was durable this soon after its `received_at`. */
export const WRITE_LIMIT = 5 * SECOND;
const CLOCK_DIFFERENCE = 2 * SECOND;

/** This long after a moment, no collector can still acknowledge an event that it received before that moment. */
export const IN_FLIGHT = WRITE_LIMIT + CLOCK_DIFFERENCE;
