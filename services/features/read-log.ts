import { toJsonLines } from "../../lib/clickhouse/store.ts";
import { parseEntry } from "../../lib/features/online/entry.ts";
import { type Found, LINGER } from "../../lib/features/online/store.ts";
import type { Table } from "../../lib/features/online/tables.ts";
import type { Project } from "../../lib/project/project.ts";
import { MINUTE, SECOND } from "../../lib/time/duration.ts";
import { formatDay } from "../../lib/time/instant.ts";
import type { ServedValue } from "../../schemas/types/api.ts";

export interface ReadLog {
  /** `users` and each column have an element for each entity. */
  record(
    requestId: string,
    users: string[],
    columns: { feature: string; keys: (string | undefined)[]; values: ServedValue[] }[],
  ): void;
  /** Keeps a few of a table's values for the parity job. */
  sample(table: Table, found: Found, keys: string[], userOf: (key: string) => string): void;
  /** Writes the buffered rows. Returns how many were dropped because the buffer was full. */
  flush(): Promise<number>;
}

/** Reads never wait for the store, so beyond this many rows between two flushes the log has gaps. */
const MAX_ROWS = 100_000;
const SAMPLE_EVERY = 5 * SECOND;
const SAMPLED_KEYS = 20;

export function createReadLog({ store, clock, monotonic }: Project): ReadLog {
  const log: Record<"feature_requests" | "feature_fallbacks" | "feature_samples" | "feature_counts", object[]> = {
    feature_requests: [],
    feature_fallbacks: [],
    feature_samples: [],
    feature_counts: [],
  };
  let lost = 0;
  const counts = new Map<
    string,
    { feature: string; minute: number; reads: number; stale: number; missing: number; fallbacks: number }
  >();
  const sampledAt = new Map<string, number>();

  function add(rows: object[], row: object): void {
    if (rows.length < MAX_ROWS) rows.push(row);
    else lost++;
  }

  return {
    record(request_id, users, columns) {
      const at = clock();
      const [stored_on, minute] = [formatDay(at), Math.floor(at / MINUTE)];
      const fell_back = new Set<string>();
      for (const { feature, keys, values } of columns) {
        const count = counts.get(feature) ?? { feature, minute, reads: 0, stale: 0, missing: 0, fallbacks: 0 };
        counts.set(feature, count);
        count.reads += values.length;
        const logged = new Set<string | undefined>();
        for (const [row, { status, fallback, age_ms }] of values.entries()) {
          if (status !== "fresh") count[status]++;
          if (!fallback) continue;
          if (fallback !== "keep") count.fallbacks++;
          fell_back.add(feature);
          const key = keys[row];
          if (!logged.has(key))
            add(log.feature_fallbacks, {
              stored_on,
              at,
              request_id,
              user_id: users[row],
              feature,
              key,
              age_ms,
              fallback,
            });
          logged.add(key);
        }
      }
      const features = columns.map(({ feature }) => feature);
      if (request_id)
        add(log.feature_requests, {
          stored_on,
          at,
          request_id,
          user_id: users[0],
          features,
          fell_back: [...fell_back],
        });
    },

    sample({ name, delay, span, aggregator }, { cursor, isPartial, entries }, keys, userOf) {
      const at = clock();
      if (!cursor?.served || cursor.pending || monotonic() - (sampledAt.get(name) ?? -Infinity) < SAMPLE_EVERY) return;
      sampledAt.set(name, monotonic());
      const { position, knownBefore } = cursor.served;
      // Skip a table that is far behind: entries that counted at its cursor may have expired since, and would not match.
      if (at - delay - knownBefore >= LINGER) return;
      for (const [index, key] of keys.entries()) {
        const text = entries[index];
        if (Math.random() * keys.length >= SAMPLED_KEYS || (isPartial && text === undefined)) continue;
        // Take the value as of the table's cursor, a moment that the parity job can reproduce exactly.
        const json = JSON.stringify(aggregator.value(parseEntry(text, span, knownBefore).cells, knownBefore));
        add(log.feature_samples, {
          stored_on: formatDay(at),
          at,
          user_id: userOf(key),
          online_table: name,
          key,
          position,
          known_before: knownBefore,
          json,
        });
      }
    },

    flush: () =>
      store.withMutex("log of reads", async () => {
        for (const count of counts.values()) add(log.feature_counts, count);
        counts.clear();
        await store.use("features", async (db) => {
          for (const [table, rows] of Object.entries(log)) {
            // Remove only the rows that were written: reads may add more during the insert.
            const { length } = rows;
            await db.insert(table, toJsonLines(rows));
            rows.splice(0, length);
          }
        });
        const skipped = lost;
        lost = 0;
        return skipped;
      }),
  };
}
