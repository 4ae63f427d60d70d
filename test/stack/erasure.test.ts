import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { serverEngine } from "../../lib/clickhouse/server.ts";
import { openStore } from "../../lib/clickhouse/store.ts";
import { commandIn } from "../support/command.ts";
import { ADMIN, configure, PERSON, plantAndErase } from "../support/erasure-run.ts";
import { tempFolder } from "../support/harness.ts";
import { eventsOf, tablesHolding } from "../support/person.ts";
import { CLUSTER, kafkaAt, startRedis } from "./servers/index.ts";

const { clickhouse, folders, kafka } = JSON.parse(process.env.STACK);

test("on Kafka, two shards and Redis, an erased person is in no table, file or key, also after a replay", async () => {
  const [redis, name] = [await startRedis(tempFolder()), `test_${randomUUID().replaceAll("-", "")}`];
  const [client, store] = [new Redis(redis.url), await openStore(serverEngine(clickhouse, CLUSTER), name)];
  onTestFinished(() =>
    store
      .close()
      .then(() => client.disconnect())
      .then(redis.kill),
  );
  const joinery = commandIn(undefined, {
    CLICKHOUSE_URL: clickhouse.map((url) => `${url}/${name}`).join(","),
    CLICKHOUSE_CLUSTER: CLUSTER,
    KAFKA_BROKERS: kafka.brokers,
    KAFKA_TOPIC_PREFIX: name,
    REDIS_URL: redis.url,
    JOINERY_ADMIN_KEY: ADMIN,
  });
  configure(joinery);
  const [api, collector] = await Promise.all(
    ["api", "collector,sink,jobs"].map((role) => joinery.serve(`--port 0 --role ${role}`)),
  );
  async function inRedis() {
    const keys = await client.keys("*");
    const texts = await Promise.all(
      keys.map(async (key) => key + (key.includes(":m:") ? await client.zrange(key, 0, -1) : await client.get(key))),
    );
    return texts.filter((text) => text.includes(PERSON));
  }

  await plantAndErase(joinery, {
    api,
    collector,
    folders: [...folders, join(joinery.cwd, ".joinery")],
    beforeErasing: () => expect.poll(async () => (await inRedis()).length, { timeout: 60_000 }).toBeGreaterThan(5),
  });
  expect([await tablesHolding({ store }, [PERSON]), await inRedis()]).toEqual([[], []]);

  const producer = kafkaAt(kafka.brokers).producer();
  await producer.connect();
  const messages = [...eventsOf(PERSON), ...eventsOf("cleo")].map((event) => ({ value: JSON.stringify(event) }));
  await producer.send({ topic: `${name}.input`, messages }).finally(producer.disconnect);
  expect(await joinery.json("build feed@1")).toMatchObject({ rows: 4 });
  await expect.poll(() => tablesHolding({ store }, [PERSON]), { timeout: 30_000 }).toEqual([]);

  // A key that one process adds or revokes holds in the others.
  const { key } = await joinery.json("keys add web --role client");
  await expect.poll(async () => (await collector.post(key, [])).status, { timeout: 30_000 }).toBe(200);
  await joinery.json("keys revoke web");
  await expect.poll(async () => (await collector.post(key, [])).status, { timeout: 30_000 }).toBe(401);
});
