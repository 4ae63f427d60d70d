import { IN_FLIGHT } from "../../lib/event-log/event-log.ts";
import { KAFKA_ENTRY } from "../../lib/event-log/kafka.ts";
import type { Project } from "../../lib/project/project.ts";
import { readEntry } from "../../lib/store/commit-log.ts";
import type { TimedReadView } from "../../lib/store/read-view.ts";
import { UserError } from "../../lib/user-error.ts";
import { settle } from "./settle.ts";

async function refuseIfBlind({ store, kafka }: Project): Promise<void> {
  if (kafka || !(await store.use("settle", (db) => readEntry(db, KAFKA_ENTRY)))) return;
  throw new UserError(
    "conflict",
    "This store is fed through Kafka, and without KAFKA_BROKERS this process cannot know what is still on its way.",
  );
}

/**
 * A snapshot that holds every event that is acknowledged and was received by its `asOf`. That is `wanted`, which has
 * passed, or an earlier moment while the sinks are behind.
 */
export async function settleToWatermark(project: Project, wanted: number): Promise<TimedReadView> {
  const { eventLog, clock, sleep, steady } = project;
  await refuseIfBlind(project);
  if (eventLog.shared) await sleep(Math.min(Math.max(0, wanted + IN_FLIGHT - clock()), IN_FLIGHT));
  const wholeUpTo = (await eventLog.flush()) ?? Infinity;
  // Kafka's own clock tells how far behind they are, and it may have jumped too.
  if (wholeUpTo < Infinity && steady.isInDoubt()) {
    throw new UserError(
      "unavailable",
      "The sinks are behind, and since the clock has jumped it is not known by how much. Try again when they have caught up.",
    );
  }
  return { ...(await settle(project)), asOf: Math.min(wanted, wholeUpTo - IN_FLIGHT) };
}
