import { v4 as uuid } from "uuid";
import type { KafkaLog } from "../../lib/event-log/kafka.ts";
import { admit, type DeliveryContext, type Rejection } from "../../lib/events/admit.ts";
import { quarantineRow } from "../../lib/events/quarantine.ts";
import { isObject } from "../../lib/json/canonical.ts";
import type { Fetched } from "../../lib/kafka/client.ts";
import type { Project } from "../../lib/project/project.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import { parseLine, UNREADABLE } from "../collector/envelope.ts";

type Message = Fetched["messages"][number];

const utf8 = new TextDecoder();

/** Kafka's append time is used as `received_at`, so that a message gives the same row however late or often it is read. */
const deliveryOf = ({ appendedAt, value }: Message): DeliveryContext => ({
  now: appendedAt,
  producer: "kafka",
  allowedTypes: EVENT_TYPES,
  correction: 0,
  bytes: value.length,
  imported: false,
});

function faultOf(event: unknown): Rejection | undefined {
  if (event === UNREADABLE) return { code: "unreadable", path: [], rule: "the message is not JSON" };
  const isBatch = Array.isArray(event) || (isObject(event) && "events" in event && !("type" in event));
  return isBatch ? { code: "schema", path: [], rule: "a message must hold one event, not a batch" } : undefined;
}

/** One row of the inbox for each message, whatever it holds. */
export function rowsOf(project: Project, kafka: KafkaLog, { topic, partition, messages }: Fetched): string[] {
  function rejected(message: Message, event: unknown, rejection: Rejection): string {
    const rule = `${rejection.rule} (${topic}, partition ${partition}, offset ${message.offset})`;
    return JSON.stringify(quarantineRow(uuid(), event, { ...rejection, rule }, deliveryOf(message), project));
  }

  function fromCollector(message: Message): string {
    const rule = `no collector of this store wrote the message; backends write to ${kafka.topics.input}`;
    return (
      kafka.unseal(message.value.toString()) ?? rejected(message, undefined, { code: "unreadable", path: [], rule })
    );
  }

  function fromBackend(message: Message): string {
    const event = parseLine(utf8.decode(message.value));
    const fault = faultOf(event);
    if (fault) return rejected(message, event, fault);
    const { row, rejection } = admit(event, deliveryOf(message), project);
    return row ? JSON.stringify(row) : rejected(message, event, rejection);
  }

  return messages.map(topic === kafka.topics.events ? fromCollector : fromBackend);
}
