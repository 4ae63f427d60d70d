import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { by, outcome } from "../support/events.ts";
import { aggregate } from "../support/features.ts";
import { tempFolder } from "../support/harness.ts";
import { eventually, startRedis } from "./servers/index.ts";

const { clickhouse, kafka } = JSON.parse(process.env.STACK);
const KEY = "admin";

test("features are served from Redis through an outage and the loss of its data", async () => {
  const [redis, name] = [await startRedis(tempFolder()), randomUUID().replaceAll("-", "")];
  onTestFinished(redis.kill);
  const joinery = commandIn(undefined, {
    CLICKHOUSE_URL: `${clickhouse[0]}/test_${name}`,
    KAFKA_BROKERS: kafka.brokers,
    KAFKA_TOPIC_PREFIX: name,
    REDIS_URL: redis.url,
    JOINERY_ADMIN_KEY: KEY,
  });
  const features = [aggregate("clicks", { freshness: { target: "1m", fallback: { constant: -1 } } })];
  writeFileSync(join(joinery.cwd, "joinery.yaml"), JSON.stringify({ features }));
  const [api, rest] = await Promise.all(
    ["api", "collector,sink,jobs"].map((role) => joinery.serve(`--port 0 --role ${role}`)),
  );
  const becomes = (expected) =>
    eventually(async () => {
      const headers = { authorization: `Bearer ${KEY}`, "content-type": "application/json" };
      const body = JSON.stringify({ features: ["clicks"], entities: [{ user_id: "ana" }] });
      const { rows } = await (await fetch(`${api.url}/v1/features/read`, { method: "POST", headers, body })).json();
      expect(rows[0].clicks).toMatchObject(expected);
    }, 60);

  await becomes({ value: 0, status: "fresh" });
  for (const id of ["a", "a", "b"]) await rest.post(KEY, outcome(id, Date.now(), by("ana")));
  await becomes({ value: 2, status: "fresh" });
  await redis.kill();
  await becomes({ value: -1, status: "stale" });
  await rest.post(KEY, outcome("c", Date.now(), by("ana")));
  await redis.start();
  await becomes({ value: 3, status: "fresh" });
});
