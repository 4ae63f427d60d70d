import { relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Project } from "../../lib/project/project.ts";
import { deleteRows } from "../../lib/store/remove.ts";
import { countedUpTo } from "../health/advance.ts";

/** Trimming reads all of quarantine, so it goes this share below the limit in order to run less often. */
const HEADROOM = 0.1;

const PARTS = relation`
  SELECT name, bytes_on_disk FROM system.parts WHERE database = currentDatabase() AND table = 'quarantine' AND active`;

/** The producer that takes the most disk, and the batch up to which its rejections must go. Undefined within the limit. */
async function planTrim(db: Db, limit: number): Promise<{ producer: string; last: number } | undefined> {
  const { used } = await db.one<{ used: number }>(sql`SELECT sum(bytes_on_disk) AS used FROM ${PARTS}`);
  if (used <= limit) return undefined;
  // A part's bytes on disk are shared out by the length of its rows.
  const sizes = await db.stage(
    "sizes",
    sql`
      SELECT producer, batch, bytes_on_disk * written / sum(written) OVER (PARTITION BY name) AS bytes
      FROM (
        SELECT toString(_part) AS name, producer, batch, sum(byteSize(id, event_id, field, message, payload)) AS written
        FROM quarantine GROUP BY ALL)
      JOIN ${PARTS} USING name`,
  );
  const [plan] = await db.rows<{ producer: string; last: number }>(sql`
    SELECT producer, batch AS last FROM (
      SELECT producer, batch, sum(bytes) AS freed FROM ${sizes}
      WHERE batch <= ${await countedUpTo(db, "health_counts")}
        AND producer IN (SELECT producer FROM ${sizes} GROUP BY producer ORDER BY sum(bytes) DESC LIMIT 1)
      GROUP BY producer, batch)
    QUALIFY sum(freed) OVER (ORDER BY batch) - freed < ${used - limit * (1 - HEADROOM)}
    ORDER BY batch DESC LIMIT 1`);
  return plan;
}

/**
 * Beyond the limit, removes the oldest rejections of the producer that has the most, so that a flood on a public key
 * does not push out what a backend still needs to replay. It removes none that health has yet to count.
 */
export async function trimQuarantine({ store, config }: Project): Promise<void> {
  for (;;) {
    const plan = await store.use("sweep", (db) => planTrim(db, config.limits.quarantine_bytes));
    if (!plan || !(await deleteRows(store, "quarantine", sql`producer = ${plan.producer} AND batch <= ${plan.last}`)))
      return;
  }
}
