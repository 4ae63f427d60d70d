import { updateHealth } from "../jobs/health/update.ts";
import { storeAsImport } from "../jobs/settle/imports.ts";
import { type Sql, sql } from "../lib/clickhouse/sql.ts";
import type { Db } from "../lib/clickhouse/store.ts";
import { parseConfig } from "../lib/config/config.ts";
import { openProject } from "../lib/project/project.ts";
import { DAY, MINUTE } from "../lib/time/duration.ts";

// Fills a store with 30 days of events, made in SQL and settled like an import. Prints how long the plainest
// export of its impressions takes, which is what a build is compared with.

const [dataDir = "", size = ""] = process.argv.slice(2);
const impressions = Number(size);
const START = Date.UTC(2026, 0, 1);
const n = sql`number`;

const uuidOf = (kind: string, number: Sql): Sql => sql`toString(reinterpretAsUUID(sipHash128(${kind}, ${number})))`;
const timeOf = (number: Sql, count: number): Sql => sql`toInt64(${START} + ${number} * ${(30 * DAY) / count})`;
const userOf = (number: Sql): Sql => sql`lower(hex(sipHash128(cityHash64('user', ${number}) % ${impressions / 20})))`;
const itemOf = (number: Sql): Sql =>
  sql`concat('item-', toString(cityHash64('item', ${number}) % ${impressions / 100}))`;

const project = await openProject({ config: parseConfig({ name: "", text: "" }), dataDir, env: {}, clock: Date.now });

async function fill(db: Db, source: string): Promise<void> {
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

await storeAsImport(project, [], fill, () => {});
await updateHealth(project);

const start = performance.now();
await project.store.use("bench", (db) =>
  db.exportTo(`${project.scratchDir}/plain.parquet`, sql`SELECT * FROM impressions`, "Parquet"),
);
console.log((performance.now() - start) / 1000);
await project.close();
