import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Admin, Kafka, Producer, SASLOptions } from "kafkajs";
import { SECOND } from "../time/duration.ts";
import { messageOf, UserError } from "../user-error.ts";
import type { KafkaSettings } from "./settings.ts";

// The only module that imports kafkajs, which has had no release since 2023. It recovers unevenly from lost brokers, so
// a connection that has failed is thrown away.

/** By `topic/partition`. */
export type Offsets = Map<string, number>;

export interface KafkaAdmin {
  brokers(): Promise<number>;
  /** Returns the topic's settings, which are those given only if it was missing. */
  ensureTopic(name: string, partitions: number, replicas: number, config: object): Promise<Record<string, string>>;
  bounds(topics: string[]): Promise<{ starts: Offsets; ends: Offsets }>;
  /** The offset of the first message appended at or after a moment, or the end if there is none. */
  offsetsAt(topics: string[], moment: number): Promise<Offsets>;
  committed(group: string, topics: string[]): Promise<Offsets>;
}

export interface Fetched {
  topic: string;
  partition: number;
  /** At least one. */
  messages: { offset: number; appendedAt: number; value: Buffer }[];
}

export interface KafkaClient {
  /** Resolves once all in-sync replicas have the values. */
  send(topic: string, values: string[], signal?: AbortSignal): Promise<void>;
  /** Runs `work` on a new connection, so that it knows of every partition. */
  withAdmin<Result>(work: (admin: KafkaAdmin) => Promise<Result>): Promise<Result>;
  /** Commits each batch once `store` has resolved. Ends with the signal, or rejects when the consumer fails. */
  consume(
    group: string,
    topics: string[],
    store: (batch: Fetched) => Promise<void>,
    signal: AbortSignal,
  ): Promise<void>;
  close(): Promise<void>;
}

/** A request holds about this much, unless one value is longer. */
export const REQUEST_CHARACTERS = 2 ** 20;
const TIMEOUT = 5 * SECOND;
const HEARTBEAT = SECOND;
// Numbers of Kafka's protocol.
const TOPIC_RESOURCE = 2;
const GZIP = 1;
const [START, END] = [-2, -1];

function* requestsOf(values: string[]): Generator<{ value: string }[]> {
  let [messages, characters] = [[] as { value: string }[], 0];
  for (const value of values) {
    if (messages.length > 0 && characters + value.length > REQUEST_CHARACTERS) {
      yield messages;
      [messages, characters] = [[], 0];
    }
    messages.push({ value });
    characters += value.length;
  }
  if (messages.length > 0) yield messages;
}

function adminOn(admin: Admin): KafkaAdmin {
  const offsets = (topic: string, found: { partition: number; offset: string }[]): [string, number][] =>
    found.map(({ partition, offset }) => [`${topic}/${partition}`, Number(offset)]);
  async function offsetsAt(topics: string[], moment: number): Promise<Offsets> {
    const found: [string, number][] = [];
    for (const topic of topics) found.push(...offsets(topic, await admin.fetchTopicOffsetsByTimestamp(topic, moment)));
    return new Map(found);
  }
  return {
    brokers: async () => (await admin.describeCluster()).brokers.length,
    async ensureTopic(topic, numPartitions, replicationFactor, config) {
      if (!(await admin.listTopics()).includes(topic)) {
        const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }));
        await admin.createTopics({
          topics: [{ topic, numPartitions, replicationFactor, configEntries }],
          waitForLeaders: false,
        });
      }
      // Brokers learn of a new topic, and take up its partitions, a little after it is created.
      for (const deadline = performance.now() + 2 * TIMEOUT; ; await sleep(100)) {
        try {
          const resources = [{ type: TOPIC_RESOURCE, name: topic }];
          const [described] = (await admin.describeConfigs({ resources, includeSynonyms: false })).resources;
          await offsetsAt([topic], END);
          return Object.fromEntries(
            described?.configEntries.map((entry) => [entry.configName, entry.configValue]) ?? [],
          );
        } catch (error) {
          if (performance.now() > deadline) throw error;
        }
      }
    },
    bounds: async (topics) => ({ starts: await offsetsAt(topics, START), ends: await offsetsAt(topics, END) }),
    offsetsAt,
    async committed(groupId, topics) {
      const found = await admin.fetchOffsets({ groupId, topics });
      return new Map(found.flatMap(({ topic, partitions }) => offsets(topic, partitions)));
    },
  };
}

async function consume(
  kafka: Kafka,
  ...[groupId, topics, store, signal]: Parameters<KafkaClient["consume"]>
): Promise<void> {
  const consumer = kafka.consumer({
    groupId,
    allowAutoTopicCreation: false,
    sessionTimeout: 10 * SECOND,
    rebalanceTimeout: 20 * SECOND,
    heartbeatInterval: HEARTBEAT,
    metadataMaxAge: 10 * SECOND,
    // Each batch is an fsynced insert, so a few large ones are better than many small ones.
    minBytes: 2 ** 20,
    maxWaitTimeInMs: 200,
    retry: { retries: 3, initialRetryTime: 100, restartOnFailure: async () => false },
  });
  const ended = new Promise<void>((resolve, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
    signal.addEventListener("abort", () => resolve());
  });
  const started = async (): Promise<void> => {
    await consumer.connect();
    await consumer.subscribe({ topics, fromBeginning: true });
    await consumer.run({
      // Without this, the committed offset would stay before the marker that ends a transaction.
      autoCommitThreshold: 1,
      async eachBatch({ batch: { topic, partition, messages }, heartbeat }) {
        const beating = setInterval(() => heartbeat().catch(() => {}), HEARTBEAT);
        const read = messages.map(({ offset, timestamp, value }) => ({
          offset: Number(offset),
          appendedAt: Number(timestamp),
          value: value ?? Buffer.alloc(0),
        }));
        await store({ topic, partition, messages: read }).finally(() => clearInterval(beating));
      },
    });
  };
  await Promise.all([started(), ended]).finally(() => consumer.disconnect().catch(() => {}));
}

export async function connectKafka({ brokers, tls, sasl }: KafkaSettings): Promise<KafkaClient> {
  const { Kafka, Partitioners, logLevel } = (await import("kafkajs")).default;
  const kafka = new Kafka({
    clientId: "joinery",
    brokers,
    ssl: tls,
    sasl: sasl as SASLOptions | undefined,
    connectionTimeout: TIMEOUT,
    logLevel: logLevel.NOTHING,
    retry: { retries: 3, initialRetryTime: 100 },
  });
  let producer: Producer | undefined;

  async function sendAll(topic: string, values: string[], signal?: AbortSignal): Promise<void> {
    // No retries: one could store the events twice, and they would count as the app's duplicates.
    producer ??= kafka.producer({
      createPartitioner: Partitioners.DefaultPartitioner,
      allowAutoTopicCreation: false,
      retry: { retries: 0 },
    });
    const current = producer;
    await current.connect();
    for (const messages of requestsOf(values)) {
      signal?.throwIfAborted();
      await current.send({ topic, messages, acks: -1, timeout: TIMEOUT, compression: GZIP });
    }
  }

  return {
    async send(topic, values, signal = new AbortController().signal) {
      const sending = sendAll(topic, values, signal);
      const used = producer;
      try {
        await Promise.race([sending, once(signal, "abort").then(() => signal.throwIfAborted())]);
      } catch (error) {
        producer = undefined;
        sending.finally(() => used?.disconnect()).catch(() => {});
        throw error;
      }
    },
    async withAdmin(work) {
      const admin = kafka.admin();
      try {
        await admin.connect();
        return await work(adminOn(admin));
      } catch (error) {
        if (error instanceof UserError) throw error;
        throw new UserError("unavailable", `Cannot use Kafka at ${brokers.join(", ")}: ${messageOf(error)}`);
      } finally {
        await admin.disconnect();
      }
    },
    consume: (...parameters) => consume(kafka, ...parameters),
    close: async () => producer?.disconnect(),
  };
}
