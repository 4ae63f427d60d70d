import { sql } from "../../lib/clickhouse/sql.ts";
import type { Project } from "../../lib/project/project.ts";
import { countedUpTo } from "../health/advance.ts";
import { dropParts } from "../settle/sweep.ts";

/** Drops the oldest rejections beyond the limit, but none that health has yet to count. */
export function trimQuarantine({ store, config }: Project): Promise<void> {
  return store.use("sweep", async (db) => {
    const beyond = await db.column<string>(sql`
      SELECT name FROM system.parts WHERE database = currentDatabase() AND table = 'quarantine' AND active
      QUALIFY sum(bytes_on_disk) OVER (ORDER BY partition DESC, max_block_number DESC) > ${config.limits.quarantine_bytes}`);
    if (beyond.length === 0) return;
    const counted = await db.column<string>(sql`
      SELECT _part FROM quarantine WHERE has(${beyond}, _part)
      GROUP BY _part HAVING max(batch) <= ${await countedUpTo(db, "health_counts")}`);
    await dropParts(db, "quarantine", counted);
  });
}
