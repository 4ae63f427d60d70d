import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";

export interface Table {
  name: string;
  columns: string[];
}

/** The tables that a backup copies row by row. They come from the catalogue, so that a new one cannot be forgotten. */
export const listTables = (db: Db): Promise<Table[]> =>
  db.rows(sql`
    SELECT table AS name, groupArray(columns.name) AS columns FROM system.columns
    WHERE database = currentDatabase() AND NOT has(['inbox', 'ledger', 'migrations', 'topology'], table)
      AND table IN (
        SELECT name FROM system.tables
        WHERE database = currentDatabase() AND engine != 'View' AND NOT endsWith(name, '_local'))
    GROUP BY table ORDER BY table`);
