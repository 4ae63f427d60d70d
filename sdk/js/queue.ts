export interface Entry {
  key: string;
  json: string;
  bytes: number;
  isOutcome: boolean;
  isSending?: boolean;
}

export interface Limits {
  events: number;
  bytes: number;
}

export interface Queue {
  add(entry: Entry): void;
  remove(entry: Entry): void;
  has(key: string): boolean;
  all(): Entry[];
  /** The next events to send, at least one if any is waiting. */
  batch(limits: Limits): Entry[];
  isOver(limits: Limits): boolean;
  /** The entry to drop first when the queue is full. */
  spare(): Entry | undefined;
}

/**
 * A lost impression costs an example, and a lost outcome makes a wrong one. So outcomes are sent first and dropped
 * last.
 */
export function createQueue(): Queue {
  const outcomes = new Map<string, Entry>();
  const others = new Map<string, Entry>();
  let bytes = 0;

  function* waiting(...queues: Map<string, Entry>[]): Generator<Entry, undefined> {
    for (const queue of queues) for (const entry of queue.values()) if (!entry.isSending) yield entry;
  }

  return {
    add(entry) {
      (entry.isOutcome ? outcomes : others).set(entry.key, entry);
      bytes += entry.bytes;
    },
    remove(entry) {
      if (outcomes.delete(entry.key) || others.delete(entry.key)) bytes -= entry.bytes;
    },
    has: (key) => outcomes.has(key) || others.has(key),
    all: () => [...outcomes.values(), ...others.values()],
    batch(limits) {
      const batch: Entry[] = [];
      let size = 0;
      for (const entry of waiting(outcomes, others)) {
        size += entry.bytes + 1;
        if (batch[0] && (size > limits.bytes || batch.length >= limits.events)) break;
        batch.push(entry);
      }
      return batch;
    },
    isOver: (limits) => outcomes.size + others.size > limits.events || bytes > limits.bytes,
    spare: () => waiting(others, outcomes).next().value,
  };
}
