import type { Limits } from "../events/limits.ts";
import { DAY } from "../time/duration.ts";
import { UserError } from "../user-error.ts";
import { type KafkaClient, REQUEST_CHARACTERS } from "./client.ts";

export interface Topics {
  /** Checked rows, from the collectors. */
  events: string;
  /** Events as backends wrote them. */
  input: string;
}

const PARTITIONS = 6;
const RETENTION = 7 * DAY;

const NEEDED = {
  // The lag is found by searching on this timestamp, which is also the `received_at` of an input event.
  "message.timestamp.type": "LogAppendTime",
  // The broker then recompresses the codecs that kafkajs cannot read, which would block a partition.
  "compression.type": "gzip",
  "cleanup.policy": "delete",
  "unclean.leader.election.enable": "false",
};

/** Creates the topics if they are missing, and refuses settings under which events could be lost or misdated. */
export function ensureTopics(client: KafkaClient, prefix: string, limits: Limits): Promise<Topics> {
  const topics = { events: `${prefix}.events`, input: `${prefix}.input` };
  // A rejected event's row holds the event as escaped text, which can be several times its size.
  const messageBytes = 4 * limits.event_bytes + REQUEST_CHARACTERS;
  return client.withAdmin(async (admin) => {
    const replicas = Math.min(3, await admin.brokers());
    for (const topic of Object.values(topics)) {
      const config = await admin.ensureTopic(topic, PARTITIONS, replicas, {
        ...NEEDED,
        "max.message.bytes": String(messageBytes),
        "min.insync.replicas": String(Math.min(2, replicas)),
        "retention.ms": String(RETENTION),
        "segment.ms": String(DAY),
      });
      const faults = Object.entries(NEEDED).flatMap(([name, value]) =>
        config[name] === value ? [] : `${name}=${value}`,
      );
      if (Number(config["max.message.bytes"]) < messageBytes) faults.push(`max.message.bytes=${messageBytes}`);
      // Erasure cannot delete from a topic, so its messages must expire by themselves.
      if (Number(config["retention.ms"]) < 0) faults.push(`a bounded retention.ms, such as ${RETENTION}`);
      if (faults.length) throw new UserError("invalid", `The Kafka topic ${topic} needs ${faults.join(", ")}`);
    }
    return topics;
  });
}
