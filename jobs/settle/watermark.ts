import { IN_FLIGHT } from "../../lib/event-log/event-log.ts";
import { KAFKA_ENTRY } from "../../lib/event-log/kafka.ts";
import type { Project } from "../../lib/project/project.ts";
import { readEntry } from "../../lib/store/commit-log.ts";
import type { TimedReadView } from "../../lib/store/read-view.ts";
import { UserError } from "../../lib/user-error.ts";
import { settle } from "./settle.ts";

async function requireKafkaIfUsed({ store, kafka }: Project): Promise<void> {
  if (kafka || !(await store.use("settle", (db) => readEntry(db, KAFKA_ENTRY)))) return;
  throw new UserError(
    "conflict",
    "This store is fed through Kafka, and without KAFKA_BROKERS this process cannot know what is still on its way.",
  );
}

/**
 * Settles, and gives a view that holds every acknowledged event received up to its `asOf`. `wanted` is a moment in the past.
 * `asOf` equals it, or is earlier while Kafka's sinks are behind.
 */
export async function settleToWatermark(project: Project, wanted: number): Promise<TimedReadView> {
  const { eventLog, clock, sleep, steady } = project;
  await requireKafkaIfUsed(project);
  if (eventLog.shared) await sleep(Math.min(Math.max(0, wanted + IN_FLIGHT - clock()), IN_FLIGHT));
  const completeUpTo = (await eventLog.flush()) ?? Infinity;
  // The sinks' lag is measured by Kafka's timestamps, which cannot be trusted after a jump of the clock.
  if (completeUpTo < Infinity && steady.isInDoubt()) {
    throw new UserError(
      "unavailable",
      "The sinks are behind, and since the clock has jumped it is not known by how much. Try again when they have caught up.",
    );
  }
  return { ...(await settle(project)), asOf: Math.min(wanted, completeUpTo - IN_FLIGHT) };
}
