import { readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { streamBackup } from "../../../jobs/backup/backup.ts";
import { listTables } from "../../../jobs/backup/tables.ts";
import { createRandom } from "../../../lib/simulation/random.ts";
import { feed, impression, LATER, on } from "../../support/events.ts";
import { KEYS, startJoinery, writeTemp } from "../../support/harness.ts";
import { catalog } from "../../support/loads.ts";
import { randomConfig, randomDeliveries } from "../../support/random-traffic.ts";

const T = on("10:00");
const backUp = async ({ project }) => writeTemp("backup.tar", await buffer(await streamBackup(project)));

async function contents(joinery) {
  const sums = {};
  for (const { name } of await joinery.project.store.use("test", listTables)) {
    // Merges add up the rows of health tables, so the test compares health reports instead.
    if (name.startsWith("health_")) continue;
    const own = { records: "FINAL WHERE kind NOT IN ('lease', 'clock')", audit: "WHERE action NOT LIKE 'restore%'" };
    const rows = `SELECT * FROM ${name} ${own[name] ?? ""}`;
    [sums[name]] = await joinery.rows(
      `SELECT count() AS n, toString(sum(sipHash64(toString(tuple(*))))) AS sum FROM (${rows})`,
    );
  }
  return sums;
}

test("a restored store equals the original, also after further work on both", { tags: ["slow"] }, async () => {
  const random = createRandom(3);
  const sources = [catalog("sku,weight\na,1", { columns: { weight: "number" } })];
  const settings = { ...randomConfig(random), sources };
  const deliveries = randomDeliveries(random);
  const first = await startJoinery(settings);
  // The copy that was received first is stored second, so that a row is displaced whatever the random traffic holds.
  const copy = (delay) => impression("twice", T, { received_at: T + delay, score: 0.5 });
  await first.load([...deliveries.slice(0, 100), copy(2)]);
  await first.load([...deliveries.slice(100, 180), copy(1)]);
  await first.at(LATER).post(impression("bad", T, { position: -1 }));
  await first.build();
  await first.get("/v1/datasets/feed@1/revisions/1/examples");
  await first.call("/v1/erasures", { user_ids: ["u1"] });
  await first.build({ sliceRows: 8 });
  await first.call("/v1/alerts/silences", { alert: "job_failed", for: "1d" });
  await first.alerts();
  await first.call("/v1/snapshots/catalog/loads");
  await (await first.catchUp()).read(
    settings.features.map(({ name }) => name),
    [{ item_id: "a" }],
    "r1",
  );
  await first.features.flush();

  const second = (await startJoinery(settings)).at(LATER);
  expect(await second.restore(await backUp(first))).toMatchObject({ revisions: 2 });
  const copied = await contents(second);
  expect(copied).toEqual(await contents(first));
  // Only retention writes to that table, so retention/long.test.ts covers its restore.
  expect(Object.keys(copied).filter((name) => copied[name].n === 0)).toEqual(["remains"]);

  const next = async (joinery) => {
    await joinery.load(deliveries.slice(150));
    const { built_at, ...manifest } = await joinery.build();
    const reports = ["/v1/health?by=app_version", "/v1/health/fields", "/v1/imports"].map(joinery.json);
    return [manifest, await joinery.examples({ revision: 1 }), ...(await Promise.all(reports))];
  };
  expect(await next(second)).toEqual(await next(first));
});

test("a backup that is taken amid posts and builds is the store at one moment", { tags: ["slow"] }, async () => {
  const settings = feed({ labels: { clicked: { action: "click", window: "1s", grace: "0s" } } });
  const first = (await startJoinery(settings)).at(LATER);
  let posted = 0;
  const work = async () => {
    await first.post(impression(`i${posted++}`, T));
    await first.build();
  };
  await work();
  // The backup waits for its reader, so this work happens between its chunks.
  const chunks = [];
  for await (const chunk of await streamBackup(first.project)) if (chunks.push(chunk) % 6 === 0) await work();

  const second = (await startJoinery(settings)).at(LATER);
  const { events, revisions } = await second.restore(writeTemp("backup.tar", Buffer.concat(chunks)));
  expect(events).toBeGreaterThan(0);
  expect(events).toBeLessThan(posted);
  expect(await second.examples()).toHaveLength(revisions);
  await second.post(Array.from({ length: posted }, (_, index) => impression(`i${index}`, T)));
  expect((await second.health()).totals).toMatchObject({ impressions: posted, duplicates: events });
  expect(await second.build()).toMatchObject({ checksum: (await first.build()).checksum });
});

test("a damaged backup leaves a store that keeps collecting and can still be restored", async () => {
  const first = await startJoinery();
  await first.at(T).post([impression("old", T), impression("both", T)]);
  const file = await backUp(first);
  const bytes = readFileSync(file);
  const flipped = Buffer.from(bytes);
  flipped[bytes.indexOf("events/") + 520] ^= 1;

  const second = await startJoinery();
  for (const [damaged, words] of [
    [Buffer.from("id,time\n".repeat(200)), "not a whole Joinery backup"],
    [flipped, "is damaged"],
    [bytes.subarray(0, bytes.indexOf("events/") + 600), "not a whole Joinery backup"],
    [bytes.subarray(0, bytes.indexOf("end.json")), "are missing"],
  ]) {
    await expect(second.restore(writeTemp("damaged.tar", damaged))).rejects.toThrow(words);
  }
  expect(await second.at(LATER).post([impression("both", T), impression("new", T)])).toMatchObject({ status: 200 });
  expect(await second.json("/v1/health")).toMatchObject({ message: expect.stringContaining("has not finished") });
  expect(await second.rows("SELECT id FROM impressions")).toEqual([]);

  await second.restore(file);
  expect((await second.health()).totals).toMatchObject({ impressions: 3, duplicates: 1 });
  await expect(second.restore(file)).rejects.toThrow("already holds events");
});

test("only the admin key gets a backup", async () => {
  const first = await startJoinery();
  expect((await first.get("/v1/backup")).statusCode).toBe(403);
});

test("a backup is restored only into a store with the same secret", async () => {
  const first = await startJoinery();
  const file = writeTemp("backup.tar", (await first.get("/v1/backup", KEYS.admin)).rawPayload);
  await expect((await startJoinery({}, { secret: "other" })).restore(file)).rejects.toThrow("another hashing secret");
  expect(await (await startJoinery()).restore(file)).toMatchObject({ events: 0 });
});
