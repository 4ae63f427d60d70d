import { setTimeout as sleep } from "node:timers/promises";
import { v4 as uuid } from "uuid";
import type { Store } from "../clickhouse/store.ts";
import type { Limits } from "../events/limits.ts";
import { connectKafka, type KafkaClient, type Offsets } from "../kafka/client.ts";
import type { KafkaSettings } from "../kafka/settings.ts";
import { ensureTopics, type Topics } from "../kafka/topics.ts";
import { insertIfAbsent } from "../store/commit-log.ts";
import { SECOND } from "../time/duration.ts";
import { UserError } from "../user-error.ts";
import type { EventLog } from "./event-log.ts";
import { createGroupCommit } from "./group-commit.ts";

export interface Lag {
  /** Messages that no sink has stored. */
  events: number;
  /** Every message that Kafka took before this moment is stored. Undefined if none is waiting. */
  since?: number;
}

export interface KafkaLog extends EventLog {
  client: KafkaClient;
  topics: Topics;
  /** The sinks' consumer group. */
  group: string;
  /** The row in a message of the events topic, if a collector of this store wrote it. */
  unseal(message: string): string | undefined;
  lag(): Promise<Lag>;
  /** Rejects while Kafka does not answer. */
  probe(): Promise<void>;
}

/** The entry of the commit log that says that a store gets its events through Kafka. */
export const KAFKA_ENTRY = "kafka";
const SEAL_LENGTH = 16;
const FLUSH_WAIT = 5 * SECOND;
const POLL_MS = 50;

const behind = (stored: Offsets, wanted: Offsets): number =>
  [...wanted].reduce((sum, [partition, offset]) => sum + Math.max(0, offset - (stored.get(partition) ?? 0)), 0);

/** The latest moment, to within a second, for which `isStoredUpTo` holds. It must hold for all earlier moments too. */
async function latestMoment(isStoredUpTo: (moment: number) => Promise<boolean>): Promise<number> {
  // Kafka's own clock stamps the messages, so the search starts from the real time.
  let [late, step] = [Date.now(), SECOND];
  for (; step < late && !(await isStoredUpTo(late - step)); step *= 2) late -= step;
  for (; step > SECOND; step /= 2) if (!(await isStoredUpTo(Math.max(1, late - step / 2)))) late -= step / 2;
  return Math.max(0, late - step);
}

/** Each store has its own consumer group, so that a restored store reads again all that Kafka still holds. */
async function groupOf(store: Store, { prefix }: KafkaSettings): Promise<string> {
  const { value } = await store.use("open", (db) =>
    insertIfAbsent(db, KAFKA_ENTRY, 1, { prefix, group: `${prefix}.sink.${uuid()}` }),
  );
  if (value.prefix === prefix) return value.group;
  throw new UserError(
    "conflict",
    `This store is fed from the topics of KAFKA_TOPIC_PREFIX=${value.prefix}. Keep that.`,
  );
}

export async function openKafkaLog(
  settings: KafkaSettings,
  store: Store,
  limits: Limits,
  sign: (text: string) => string,
): Promise<KafkaLog> {
  const client = await connectKafka(settings);
  const topics = await ensureTopics(client, settings.prefix, limits);
  const group = await groupOf(store, settings);
  const names = Object.values(topics);
  const sealOf = (row: string): string => sign(`row ${row}`).slice(0, SEAL_LENGTH);
  const { write, drain } = createGroupCommit(
    (rows, signal) =>
      client.send(
        topics.events,
        rows.map((row) => sealOf(row) + row),
        signal,
      ),
    true,
  );

  // A sink commits only what is durable in the inbox, so the group's offsets say what the store has.
  const lagAfter = (waitMs: number): Promise<Lag> =>
    client.withAdmin(async (admin) => {
      const [{ starts, ends }, deadline] = [await admin.bounds(names), performance.now() + waitMs];
      for (; ; await sleep(POLL_MS)) {
        const committed = await admin.committed(group, names);
        const stored = new Map([...starts].map(([name, start]) => [name, Math.max(start, committed.get(name) ?? 0)]));
        const events = behind(stored, ends);
        if (events === 0) return { events };
        if (performance.now() < deadline) continue;
        const since = await latestMoment(async (moment) => behind(stored, await admin.offsetsAt(names, moment)) === 0);
        return { events, since };
      }
    });

  return {
    shared: true,
    client,
    topics,
    group,
    write,
    unseal(message) {
      const row = message.slice(SEAL_LENGTH);
      return message.startsWith(sealOf(row)) ? row : undefined;
    },
    lag: () => lagAfter(0),
    probe: () => client.withAdmin(async (admin) => void (await admin.bounds([topics.events]))),
    flush: () => drain().then(async () => (await lagAfter(FLUSH_WAIT)).since),
    close: () => drain().then(client.close),
  };
}
