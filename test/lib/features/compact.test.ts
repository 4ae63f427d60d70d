import { expect, test } from "vitest";
import { sql } from "../../../lib/clickhouse/sql.ts";
import { compact } from "../../../lib/features/offline/compact.ts";
import { newStore } from "../../support/harness.ts";

const KEYS = 1_000_000;

test("an attribute's checkpoint is made in less memory than its keys take", async () => {
  const rows = sql`(
    SELECT leftPad(toString(number), 200, 'k') AS key, 1 AS event_time, 1 AS received_at, '' AS id, '1' AS json, 1 AS n, 0 AS amount
    FROM numbers(${KEYS}))`;
  const store = await newStore();
  const counted = store.use("test", (db) =>
    db.column(sql`
      SELECT count() FROM (${compact({ entity: "user", attribute: "level" }, rows, 2)})
      SETTINGS max_memory_usage = 190e6, max_bytes_before_external_sort = 40e6,
        prefer_external_sort_block_bytes = 1e6, max_block_size = 8192, max_threads = 1`),
  );
  expect(await counted.finally(store.close)).toEqual([KEYS]);
});
