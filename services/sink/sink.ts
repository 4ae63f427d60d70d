import { setTimeout as sleep } from "node:timers/promises";
import type { FastifyBaseLogger } from "fastify";
import type { KafkaLog } from "../../lib/event-log/kafka.ts";
import type { Fetched } from "../../lib/kafka/client.ts";
import type { Project } from "../../lib/project/project.ts";
import { inboxLine, newSource } from "../../lib/store/inbox.ts";
import { MINUTE, SECOND } from "../../lib/time/duration.ts";
import { rowsOf } from "./rows.ts";
import { findStream } from "./streams.ts";

const RETRY_WAIT = SECOND;
const INSERT_TIMEOUT = MINUTE;

/** Gives a function that stores a batch durably. Storing one again changes nothing. */
export function createBatchWriter(
  project: Project,
  kafka: KafkaLog,
  log: FastifyBaseLogger,
): (batch: Fetched) => Promise<void> {
  const runs = new Map<string, { source: string; last: number }>();

  return (batch) =>
    project.store.use("sink", async (db) => {
      const partition = `${batch.topic}/${batch.partition}`;
      const rows = rowsOf(project, kafka, batch);
      const offsets = batch.messages.map(({ offset }) => offset + 1);
      const [first = 0] = offsets;
      const run = runs.get(partition);
      // A failed insert may still land later, so forget the inbox source until this one succeeds: a retry opens a new one.
      runs.delete(partition);

      async function openSource(): Promise<string> {
        const { name, reached } = await findStream(db, partition, first, JSON.parse(rows[0] ?? "").received_at);
        // Only Kafka transactions leave gaps in offsets, and collectors use none, so a gap here means lost events.
        if (batch.topic === kafka.topics.events && reached > 0 && first > reached + 1) {
          log.error(`Kafka dropped ${first - reached - 1} events of ${partition} before a sink had stored them`);
        }
        return newSource(`${name}#`);
      }

      const source = run?.last === first - 1 ? run.source : await openSource();
      const lines = rows.map((row, index) => inboxLine(row, source, offsets[index] ?? 0));
      await db.insert("inbox", lines.join("\n"), AbortSignal.timeout(INSERT_TIMEOUT));
      runs.set(partition, { source, last: offsets.at(-1) ?? 0 });
    });
}

/** Moves messages from Kafka to the inbox until the function that it returns is called. It retries any failure. */
export function startSink(project: Project, kafka: KafkaLog, log: FastifyBaseLogger): () => Promise<void> {
  const stopping = new AbortController();
  const { signal } = stopping;

  async function retryForever(what: string, attempt: () => Promise<void>): Promise<void> {
    for (;;) {
      signal.throwIfAborted();
      try {
        return await attempt();
      } catch (error) {
        if (!signal.aborted) log.error({ err: error }, `The sink cannot ${what}, and will try again`);
        await sleep(RETRY_WAIT, undefined, { signal });
      }
    }
  }

  const running = retryForever("read Kafka", () => {
    const write = createBatchWriter(project, kafka, log);
    const store = (batch: Fetched): Promise<void> => retryForever("store events", () => write(batch));
    return kafka.client.consume(kafka.group, Object.values(kafka.topics), store, signal);
  }).catch(() => {});

  return () => {
    stopping.abort();
    return running;
  };
}
