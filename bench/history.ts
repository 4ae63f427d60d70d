import { updateHealth } from "../jobs/health/update.ts";
import { storeAsImport } from "../jobs/settle/imports.ts";
import { type Relation, relation, type Sql, sql } from "../lib/clickhouse/sql.ts";
import type { Db } from "../lib/clickhouse/store.ts";
import { parseConfig } from "../lib/config/config.ts";
import { openProject, type Project } from "../lib/project/project.ts";
import { DAY, MINUTE } from "../lib/time/duration.ts";

// Seeded events, made in SQL and settled like an import.

export const START = Date.UTC(2026, 0, 1);

/** Traffic comes in periods of some days, each with as many impressions. */
export interface Shape {
  days: number;
  impressions: number;
  users: number;
  items: number;
}

export const PERIODS_IN_A_MONTH = 10;

export const monthShape = (impressions: number): Shape => ({
  days: 30 / PERIODS_IN_A_MONTH,
  impressions: impressions / PERIODS_IN_A_MONTH,
  users: impressions / 20,
  items: impressions / 100,
});

export const dailyShape = (impressions: number): Shape => ({
  days: 1,
  impressions,
  users: impressions,
  items: impressions / 5,
});

const n = sql`number`;
export const uuidOf = (kind: string, number: Sql): Sql =>
  sql`toString(reinterpretAsUUID(sipHash128(${kind}, ${number})))`;
const timeOf = ({ days }: Shape, number: Sql, perPeriod: number): Sql =>
  sql`toInt64(${START} + ${number} * ${(days * DAY) / perPeriod})`;

type Insert = (type: string, numbers: Relation, time: Sql, columns: Sql, values: Sql, delay?: number) => Promise<void>;

function inserter(db: Db, source: string): Insert {
  let statements = 0;
  return (type, numbers, time, columns, values, delay = 0) =>
    db.run(sql`
      INSERT INTO inbox (source, offset, file, type, schema_version, consent, event_time, device_time, received_at, ${columns})
      SELECT ${source}, ${++statements * 1e12} + number, 1, ${type}, 1, true, ${time}, ${time}, ${time} + ${delay}, ${values}
      FROM ${numbers} SETTINGS min_insert_block_size_rows = 200000`);
}

const CLICK_COLUMNS = sql`id, action, impression_id`;

async function fill(insert: Insert, shape: Shape, first: number, periods: number): Promise<void> {
  const { impressions, users, items } = shape;
  const numbers = (perPeriod: number): Relation =>
    relation`SELECT number FROM numbers(${first * perPeriod}, ${periods * perPeriod})`;
  const userOf = (number: Sql): Sql => sql`lower(hex(sipHash128(cityHash64('user', ${number}) % ${users})))`;
  const itemOf = (number: Sql): Sql => sql`concat('item-', toString(cityHash64('item', ${number}) % ${items}))`;
  const shown = (count: number, number: Sql, delay: number): Promise<void> =>
    insert(
      "impression",
      numbers(count),
      timeOf(shape, number, impressions),
      sql`id, user_id, item_id, position, app_version, platform, surface`,
      sql`${uuidOf("impression", number)}, ${userOf(sql`intDiv(${number}, 10)`)}, ${itemOf(number)}, ${number} % 10, '5.1.0', 'ios', 'home'`,
      delay,
    );
  await shown(impressions, n, 0);
  await shown(impressions / 50, sql`(number * 50)`, MINUTE);
  // Every tenth impression is clicked, and every fifth click comes after the window.
  await insert(
    "outcome",
    numbers(impressions / 10),
    sql`${timeOf(shape, sql`(number * 10)`, impressions)} + if(number % 5 = 0, 61, 1) * ${MINUTE}`,
    CLICK_COLUMNS,
    sql`${uuidOf("outcome", n)}, 'click', ${uuidOf("impression", sql`(number * 10)`)}`,
  );
  for (const [entity, name, updates, key] of [
    ["item", "price", impressions / 2, itemOf(n)],
    ["user", "level", impressions / 5, userOf(n)],
  ] as const) {
    const values = sql`${uuidOf(name, n)}, ${entity}, ${key}, concat(${`{"${name}":`}, toString(number % 1000), '}')`;
    await insert("attribute", numbers(updates), timeOf(shape, n, updates), sql`id, entity, key, values`, values, 1000);
  }
}

async function store(project: Project, write: (insert: Insert) => Promise<void>): Promise<void> {
  await storeAsImport(
    project,
    [],
    (db, source) => write(inserter(db, source)),
    () => {},
  );
  await updateHealth(project);
}

export async function storeHistory(project: Project, shape: Shape, first: number, periods: number): Promise<void> {
  const atOnce = Math.ceil(1_000_000 / shape.impressions);
  for (let done = 0; done < periods; done += atOnce)
    await store(project, (insert) => fill(insert, shape, first + done, Math.min(atOnce, periods - done)));
}

/**
 * Clicks that arrive two days late, for unclicked impressions of the month's last day. Each round picks different ones.
 */
export function storeLateClicks(project: Project, shape: Shape, clicks: number, round: number): Promise<void> {
  const total = shape.impressions * PERIODS_IN_A_MONTH;
  const shown = sql`toUInt64(${total - 10 + 1 + (round % 9)} - number * ${10 * Math.floor(total / 30 / clicks / 10)})`;
  const values = sql`${uuidOf(`late ${round}`, n)}, 'click', ${uuidOf("impression", shown)}`;
  const time = sql`${timeOf(shape, shown, shape.impressions)} + ${MINUTE}`;
  return store(project, (insert) =>
    insert("outcome", relation`SELECT number FROM numbers(${clicks})`, time, CLICK_COLUMNS, values, 2 * DAY),
  );
}

export async function withStore<Result>(
  dataDir: string,
  work: (project: Project) => Promise<Result>,
  config = "",
): Promise<Result> {
  const project = await openProject({
    config: parseConfig({ name: "", text: config }),
    dataDir,
    env: {},
    clock: Date.now,
  });
  return work(project).finally(project.close);
}
