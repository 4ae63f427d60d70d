import { strict as assert } from "node:assert";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { storeAsImport } from "../jobs/settle/imports.ts";
import { putRequestsFirst } from "../lib/clickhouse/priority.ts";
import { sql } from "../lib/clickhouse/sql.ts";
import type { Project } from "../lib/project/project.ts";
import { createRandom } from "../lib/simulation/random.ts";
import { DAY } from "../lib/time/duration.ts";
import { withStore } from "./history.ts";
import { JOINERY, repeat, withServer } from "./processes.ts";
import { atRate, connect, KEY, showLatency } from "./reads.ts";

const EVENTS_PER_SECOND = 2000;
const POSTS_PER_SECOND = 20;
const READS_PER_SECOND = 20;

/** Ten for users and ten for items. */
export const FEATURES = ["user", "item"].flatMap((entity) => {
  const from = { type: "outcome", action: "click" };
  return [
    { attribute: "level" },
    { attribute: "group" },
    { from, aggregate: "count", window: { sliding: "1h" } },
    { from, aggregate: "count", window: { sliding: "1d" } },
    { from, aggregate: "count", window: "all", half_life: "7d" },
    { from, aggregate: "sum", of: "value", window: { fixed: "1d" } },
    { from, aggregate: "avg", of: "value", window: { sliding: "7d" } },
    { from, aggregate: "max", of: "value", window: { sliding: "1d" } },
    { from, aggregate: "last", of: "value", window: { sliding: "1d" } },
    { from: { type: "impression" }, aggregate: "count", window: { sliding: "1h" } },
  ].map((kind, index) => ({
    name: `${entity}_${index}`,
    owner: "bench",
    entity,
    refresh: "streaming",
    freshness: { target: "30d" },
    ...kind,
  }));
});
const CONFIG = JSON.stringify({
  user_ids: "as_sent",
  default_consent: true,
  features: FEATURES,
  feature_groups: { all: FEATURES.map(({ name }) => name) },
});

/** Every entity has both attributes, and one click in the last week. */
async function storeEntities(project: Project, each: number): Promise<void> {
  const [user, item] = ["user", "item"].map((entity) => sql`concat(${`${entity}-`}, toString(intDiv(number, 3)))`);
  const time = sql`toInt64(${Date.now()} - cityHash64(number) % ${7 * DAY})`;
  const rows = (source: string): ReturnType<typeof sql> => sql`
    INSERT INTO inbox (source, offset, file, type, id, schema_version, consent, event_time, received_at, action, user_id, item_id, value, entity, key, values)
    SELECT ${source}, number + 1, 1, if(number % 3 = 2 AS is_click, 'outcome', 'attribute'), toString(generateUUIDv4()), 1, true, ${time}, ${time},
      if(is_click, 'click', ''), if(is_click, ${user ?? ""}, ''), if(is_click, ${item ?? ""}, ''), if(is_click, number % 100, NULL),
      ['user', 'item', ''][number % 3 + 1], [${user ?? ""}, ${item ?? ""}, ''][number % 3 + 1],
      if(is_click, '', concat('{"group":"g', toString(number % 50), '","level":', toString(number % 1000), '}'))
    FROM numbers(${3 * each}) SETTINGS min_insert_block_size_rows = 200000`;
  await storeAsImport(
    project,
    [],
    (db, source) => db.run(rows(source)),
    () => {},
  );
}

/** Reads of 100 entities, and how long until the server has loaded them all. */
export async function openReads(
  url: string,
  each: number,
): Promise<{ any(entity: string): string; entities(): object[]; metrics(): Promise<string>; loadSeconds: number }> {
  // This process shares the cores, and its own garbage collections would count as the server's time.
  putRequestsFirst();
  const [random, start] = [createRandom(1), performance.now()];
  const metrics = async (): Promise<string> => (await fetch(`${url}/metrics`)).text();
  while (((await metrics()).match(/^joinery_feature_behind_seconds\{/gm)?.length ?? 0) < FEATURES.length)
    await sleep(1000);
  const any = (entity: string): string => `${entity}-${random.between(0, each - 1)}`;
  const entities = (): object[] => Array.from({ length: 100 }, () => ({ user_id: any("user"), item_id: any("item") }));
  return { any, entities, metrics, loadSeconds: (performance.now() - start) / 1000 };
}

async function measure(url: string, each: number, seconds: number, runs: number): Promise<void> {
  const [random, { post, close }] = [createRandom(2), connect(url)];
  const { any, entities, metrics, loadSeconds } = await openReads(url, each);
  const read = (): Promise<string> => post("features/read", { features: ["all"], entities: entities() });
  const event = (): object => ({
    ...{ id: randomUUID(), time: Date.now(), user_id: any("user"), item_id: any("item") },
    ...(random.chance(0.1) ? { type: "outcome", action: "click", value: 1 } : { type: "impression", position: 0 }),
  });
  const bytes = Number(/^joinery_online_bytes (\d+)/m.exec(await metrics())?.[1]);
  assert.ok(!(await read()).includes('"stale"'), "Some keys did not fit in memory");

  async function probe(): Promise<number> {
    const user_id = randomUUID();
    await post("events", { ...event(), type: "impression", position: 0, action: undefined, value: undefined, user_id });
    const acknowledged = performance.now();
    while (!(await post("features/read", { features: ["user_9"], entities: [{ user_id }] })).includes('"value":1'))
      await sleep(50);
    return performance.now() - acknowledged;
  }
  const results = await repeat(runs, async () => {
    const [idle, delays] = [await atRate(READS_PER_SECOND, seconds / 3, read), [] as number[]];
    const [busy = []] = await Promise.all([
      atRate(READS_PER_SECOND, seconds, read),
      atRate(POSTS_PER_SECOND, seconds, () =>
        post("events", Array.from({ length: EVENTS_PER_SECOND / POSTS_PER_SECOND }, event)),
      ),
      atRate(3, seconds, async () => delays.push(await probe())),
    ]);
    return { idle, busy, delays };
  });
  const resident = Number(/^process_resident_memory_bytes (\d+)/m.exec(await metrics())?.[1]);
  await close();

  console.log(
    `Features: ${2 * each} entities, ${READS_PER_SECOND} reads a second of 100 entities and ${FEATURES.length} features, for ${seconds} s`,
  );
  console.log(
    `  loaded in ${loadSeconds.toFixed(0)} s, ${(bytes / (2 * each)).toFixed(0)} bytes an entity by its own count, ${(resident / (2 * each)).toFixed(0)} for the whole process`,
  );
  showLatency(
    "read, idle",
    results.map(({ idle }) => idle),
  );
  showLatency(
    `read, ${EVENTS_PER_SECOND} events a second`,
    results.map(({ busy }) => busy),
  );
  showLatency(
    "from acknowledged to readable",
    results.map(({ delays }) => delays),
  );
}

export async function withEntities(folder: string, each: number, work: (url: string) => Promise<void>): Promise<void> {
  const [data, config] = [join(folder, "data"), join(folder, "joinery.yaml")];
  writeFileSync(config, CONFIG);
  await withStore(data, (project) => storeEntities(project, each), CONFIG);
  await withServer(
    [JOINERY, "serve", "--port", "0", "--data", data, "--config", config],
    { JOINERY_ADMIN_KEY: KEY },
    work,
  );
}

export const benchFeatures = (folder: string, entities: number, seconds: number, runs: number): Promise<void> =>
  withEntities(folder, entities / 2, (url) => measure(url, entities / 2, seconds, runs));
