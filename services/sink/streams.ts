import type { Db } from "../../lib/clickhouse/store.ts";
import { insertIfAbsent, readEntry } from "../../lib/store/commit-log.ts";
import { KAFKA_SOURCE_PREFIX, readLiveSources, streamOf } from "../../lib/store/inbox.ts";
import { currentView } from "../../lib/store/read-view.ts";

export interface Stream {
  name: string;
  /** The last offset that the store has. */
  reached: number;
}

/**
 * The stream that a partition's row belongs to. A topic that is deleted and made again starts its offsets over, and its
 * rows must not be taken for redeliveries. So a row with an old offset, but received after every stored row, begins a
 * new stream.
 */
export async function findStream(db: Db, partition: string, offset: number, receivedAt: number): Promise<Stream> {
  const kind = `stream:${partition}`;
  const generation = (await readEntry(db, kind))?.number ?? 0;
  const nameOf = (number: number): string => `${KAFKA_SOURCE_PREFIX}${partition}/${number}`;
  const name = nameOf(generation);
  // Read the inbox before the cursor, so that rows which are settled between the two queries are not missed.
  const stored = (await readLiveSources(db)).filter(({ source }) => streamOf(source) === name);
  const cursor = (await currentView(db)).cursors[name];
  const reached = Math.max(cursor?.offset ?? 0, ...stored.map(({ last }) => last));
  const latest = Math.max(cursor?.latest ?? 0, ...stored.map((source) => source.latest));
  if (offset > reached || receivedAt <= latest) return { name, reached };
  await insertIfAbsent(db, kind, generation + 1, null);
  return { name: nameOf(generation + 1), reached: 0 };
}
