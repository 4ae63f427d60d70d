import { updateHealth } from "../jobs/health/update.ts";
import { storeAsImport } from "../jobs/settle/imports.ts";
import { type Sql, sql } from "../lib/clickhouse/sql.ts";
import type { Db } from "../lib/clickhouse/store.ts";
import type { Project } from "../lib/project/project.ts";
import { DAY, MINUTE } from "../lib/time/duration.ts";

export const START = Date.UTC(2026, 0, 1);
const n = sql`number`;
const uuidOf = (kind: string, number: Sql): Sql => sql`toString(reinterpretAsUUID(sipHash128(${kind}, ${number})))`;

async function fill(db: Db, source: string, impressions: number, days: number): Promise<void> {
  const timeOf = (number: Sql, count: number): Sql => sql`toInt64(${START} + ${number} * ${(days * DAY) / count})`;
  const userOf = (number: Sql): Sql => sql`lower(hex(sipHash128(cityHash64('user', ${number}) % ${impressions / 20})))`;
  const itemOf = (number: Sql): Sql =>
    sql`concat('item-', toString(cityHash64('item', ${number}) % ${impressions / 100}))`;

  let offset = 0;
  async function insert(type: string, count: number, time: Sql, columns: Sql, values: Sql, delay = 0): Promise<void> {
    await db.run(sql`
      INSERT INTO inbox (source, offset, file, type, schema_version, consent, event_time, device_time, received_at, ${columns})
      SELECT ${source}, ${offset + 1} + number, 1, ${type}, 1, true, ${time}, ${time}, ${time} + ${delay}, ${values}
      FROM numbers(${count}) SETTINGS min_insert_block_size_rows = 200000`);
    offset += count;
  }
  const shown = (count: number, number: Sql, delay: number): Promise<void> =>
    insert(
      "impression",
      count,
      timeOf(number, impressions),
      sql`id, user_id, item_id, position, app_version, platform, surface`,
      sql`${uuidOf("impression", number)}, ${userOf(sql`intDiv(${number}, 10)`)}, ${itemOf(number)}, ${number} % 10, '5.1.0', 'ios', 'home'`,
      delay,
    );
  await shown(impressions, n, 0);
  await shown(impressions / 50, sql`(number * 50)`, MINUTE);
  // Every tenth impression is clicked, and every fifth click comes after the window.
  await insert(
    "outcome",
    impressions / 10,
    sql`${timeOf(sql`(number * 10)`, impressions)} + if(number % 5 = 0, 61, 1) * ${MINUTE}`,
    sql`id, action, impression_id`,
    sql`${uuidOf("outcome", n)}, 'click', ${uuidOf("impression", sql`(number * 10)`)}`,
  );
  for (const [entity, name, share, key] of [
    ["item", "price", 0.5, itemOf(n)],
    ["user", "level", 0.2, userOf(n)],
  ] as const) {
    const values = sql`${uuidOf(name, n)}, ${entity}, ${key}, concat(${`{"${name}":`}, toString(number % 1000), '}')`;
    await insert(
      "attribute",
      impressions * share,
      timeOf(n, impressions * share),
      sql`id, entity, key, values`,
      values,
      1000,
    );
  }
}

/** Fills a store with events from `START` on, made in SQL and settled like an import. */
export async function storeHistory(project: Project, impressions: number, days: number): Promise<void> {
  await storeAsImport(
    project,
    [],
    (db, source) => fill(db, source, impressions, days),
    () => {},
  );
  await updateHealth(project);
}
