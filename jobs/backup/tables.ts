import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { type CopiedRows, entryOf } from "../../lib/store/tables.ts";

export interface Table extends CopiedRows {
  name: string;
  columns: string[];
}

/** The tables that a backup copies row by row. A table that is not in the registry is a user's own, and is left alone. */
export async function listTables(db: Db): Promise<Table[]> {
  const tables = await db.rows<Pick<Table, "name" | "columns">>(sql`
    SELECT table AS name, groupArray(columns.name) AS columns FROM system.columns
    WHERE database = currentDatabase() AND table IN (
      SELECT name FROM system.tables
      WHERE database = currentDatabase() AND engine != 'View' AND NOT endsWith(name, '_local'))
    GROUP BY table ORDER BY table`);
  return tables.flatMap((table) => {
    const backup = entryOf(table.name)?.backup;
    return backup?.kind === "rows" ? { ...table, ...backup } : [];
  });
}
