import { sql } from "../../lib/clickhouse/sql.ts";
import { groupBy, sumOf } from "../../lib/groups.ts";
import type { Project } from "../../lib/project/project.ts";
import { IS_RETAINED } from "../../lib/store/read-view.ts";
import { nodesOf } from "../../lib/store/topology.ts";
import { DAY, HOUR, parseDuration } from "../../lib/time/duration.ts";
import { formatDay } from "../../lib/time/instant.ts";
import type { StorageReport } from "../../schemas/types/api.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { planRetention } from "./retention.ts";

interface TableSize {
  table: string;
  rows: number;
  bytes: number;
}

const WEEK = 7 * DAY;
const YEAR_DAYS = 365;

export async function storageReport(project: Project): Promise<StorageReport> {
  const { store } = project;
  const { asOf: now } = await settleUpToNow(project);
  const sizes: TableSize[] = [];
  for (const node of nodesOf(store)) {
    const query = sql`
      SELECT replaceRegexpOne(table, '_local$', '') AS table, sum(rows) AS rows, sum(bytes_on_disk) AS bytes
      FROM system.parts WHERE database = currentDatabase() AND active AND rows > 0 GROUP BY table`;
    sizes.push(...(await store.use("storage", (db) => db.rows<TableSize>(query), node)));
  }
  const events = sumOf(sizes, ({ table, rows }) => (table === "events" ? rows : 0));
  const perEvent = (bytes: number): number | null => (events ? bytes / events : null);
  const tables = [...groupBy(sizes, ({ table }) => table)].map(([table, parts]) => {
    const bytes = sumOf(parts, (part) => part.bytes);
    return { table, rows: sumOf(parts, ({ rows }) => rows), bytes, bytes_per_event: perEvent(bytes) };
  });
  const bytes = sumOf(tables, (table) => table.bytes);

  return store.use("storage", async (db) => {
    const { recent, first } = await db.one<{ recent: number; first: number }>(sql`
      SELECT countIf(received_at > ${now - WEEK} AND stored_on >= ${formatDay(now - WEEK)}) AS recent, min(received_at) AS first
      FROM events WHERE NOT ${IS_RETAINED}`);
    const events_per_day = recent ? (recent * DAY) / Math.min(WEEK, Math.max(HOUR, now - first)) : null;
    const days = parseDuration((await planRetention(project, db)).in_force.events) / DAY;
    const staying = days > YEAR_DAYS ? bytes : 0;
    return {
      tables: tables.sort((a, b) => b.bytes - a.bytes),
      events,
      bytes,
      bytes_per_event: perEvent(bytes),
      events_per_day,
      bytes_in_a_year:
        events_per_day && Math.round(staying + (events_per_day * Math.min(days, YEAR_DAYS) * bytes) / events),
    };
  });
}
