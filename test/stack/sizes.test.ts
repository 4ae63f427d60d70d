import { randomUUID } from "node:crypto";
import { copyFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createRandom } from "../../lib/simulation/random.ts";
import { commandIn } from "../support/command.ts";
import { CLICKED, DAY, feed, impression, PRICE } from "../support/events.ts";
import { CLUSTER, eventually } from "./servers/index.ts";
import { priceHistory, visit } from "./support/visits.ts";

const { clickhouse, kafka } = JSON.parse(process.env.STACK);
const KEY = "admin";
const SETTINGS = feed({ labels: { clicked: { ...CLICKED, grace: "0s" } }, features: [PRICE.name] });

const newDatabase = () => `test_${randomUUID().replaceAll("-", "")}`;
const SIZES = {
  embedded: () => ({}),
  server: (name) => ({ CLICKHOUSE_URL: `${clickhouse[0]}/${name}` }),
  shards: (name) => ({
    CLICKHOUSE_URL: clickhouse.map((url) => `${url}/${name}`).join(","),
    CLICKHOUSE_CLUSTER: CLUSTER,
  }),
  kafka: (name) => ({ ...SIZES.shards(name), KAFKA_BROKERS: kafka.brokers, KAFKA_TOPIC_PREFIX: name }),
};

function project(env) {
  const joinery = commandIn(undefined, env);
  writeFileSync(join(joinery.cwd, "joinery.yaml"), JSON.stringify(SETTINGS));
  return joinery;
}

const ask = async (url, query) => (await (await fetch(url, { method: "POST", body: query })).text()).trim();
const random = createRandom(1);
const START = Date.now() - 3 * DAY;
const uploads = Array.from({ length: 300 }, (_, number) => visit(random, number, START));
const prices = priceHistory(random, START);

async function fill(joinery, server, key, some = uploads) {
  writeFileSync(join(joinery.cwd, "prices.ndjson"), prices.map((event) => JSON.stringify(event)).join("\n"));
  await joinery.json("import prices.ndjson");
  const events = some.flatMap(({ earlier, impressions }) => [...earlier, ...impressions]);
  for (const batch of [events, events.slice(0, 100)]) expect((await server.post(key, batch)).status).toBe(200);
}

test("the same events give the same checksum embedded, on a server, on two shards and through Kafka", async () => {
  const database = Object.fromEntries(Object.keys(SIZES).map((size) => [size, newDatabase()]));
  const results = await Promise.all(
    Object.entries(SIZES).map(async ([size, envOf]) => {
      const joinery = project({ ...envOf(database[size]), JOINERY_SECRET: "shared", JOINERY_ADMIN_KEY: KEY });
      await fill(joinery, await joinery.serve(), KEY);
      const { checksum, rows, positives } = await joinery.json("build feed@1");
      return { checksum, rows, positives, totals: (await joinery.json("health")).totals };
    }),
  );
  expect(results[0]).toMatchObject({ rows: 3000, totals: { duplicates: 100 } });
  expect(results).toEqual(results.map(() => results[0]));

  const examples = await ask(
    clickhouse[0],
    `SELECT name FROM system.tables WHERE database = '${database.shards}' AND name LIKE 'examples%local'`,
  );
  for (const url of clickhouse) {
    const share = async (table) => Number(await ask(url, `SELECT count() FROM ${database.shards}.${table}`));
    expect(await share("events_local WHERE type = 'impression'")).toBeGreaterThan(1200);
    expect(await share(examples)).toBeGreaterThan(1200);
  }
  // Each node wrote the slice of its own stretch of hours.
  expect(
    await ask(clickhouse[0], `SELECT uniqExact(_run) FROM ${database.shards}.${examples.replace("_local", "")}`),
  ).toBe("2");
});

test("a serving embedded store moves to shards and Kafka with its secret and keys, and back from there", async () => {
  const laptop = project({});
  const keys = await laptop.json("keys");
  await fill(laptop, await laptop.serve(), keys.server, uploads.slice(0, 200));
  const first = await laptop.json("build feed@1");
  await laptop.json("backup up.tar");
  expect(statSync(join(laptop.cwd, "up.tar")).mode & 0o777).toBe(0o600);

  const cluster = project(SIZES.kafka(newDatabase()));
  copyFileSync(join(laptop.cwd, "up.tar"), join(cluster.cwd, "up.tar"));
  expect(await cluster.json("restore up.tar --without-erasures")).toMatchObject({ revisions: 1 });
  await fill(cluster, await cluster.serve(), keys.server);
  expect((await cluster.json("pull feed@1 -o first.csv")).manifest).toEqual(first);
  const second = await cluster.json("build feed@1");
  await cluster.json("backup down.tar");

  const back = project({});
  await back.json(`restore ${join(cluster.cwd, "down.tar")} --without-erasures`);
  await fill(back, await back.serve(), keys.server);
  expect(await back.json("build feed@1")).toMatchObject({ revision: 3, rows: 3000, checksum: second.checksum });
});

test("a store refuses to work with other nodes, or without its Kafka", async () => {
  const name = newDatabase();
  await project({ ...SIZES.kafka(name), JOINERY_SECRET: "s" }).json("datasets");
  const errorWith = async (env, line = "datasets") => (await project({ ...env, JOINERY_SECRET: "s" }).run(line)).err;
  const reversed = SIZES.shards(name).CLICKHOUSE_URL.split(",").reverse().join(",");
  expect(await errorWith({ ...SIZES.shards(name), CLICKHOUSE_URL: reversed })).toContain("created as node 2 of 2");
  expect(await errorWith(SIZES.server(name))).toContain("created as node 1 of 2");
  expect(await errorWith({ ...SIZES.shards(name), CLICKHOUSE_CLUSTER: "other" })).toContain("has 0 shards");
  expect(await errorWith(SIZES.shards(name), "build feed@1")).toContain("KAFKA_BROKERS");
  expect(await errorWith({}, "serve --role api")).toContain("--role needs CLICKHOUSE_URL");
});

test("one of two runners runs the jobs, and the other takes over when it is killed", async () => {
  const joinery = project({ ...SIZES.server(newDatabase()), JOINERY_ADMIN_KEY: KEY });
  const runners = await Promise.all([1, 2].map(() => joinery.serve("--port 0 --role jobs")));
  const collector = await joinery.serve("--port 0 --role collector");
  const metric = async ({ url }, name) =>
    Number(new RegExp(`^${name} (.*)`, "m").exec(await (await fetch(`${url}/metrics`)).text())?.[1]);
  const leads = await eventually(async () => {
    const found = await Promise.all(runners.map((runner) => metric(runner, "joinery_runs_jobs")));
    expect(found.toSorted()).toEqual([0, 1]);
    return found;
  });
  expect((await runners[0].post(KEY, [])).status).toBe(404);
  expect((await fetch(`${collector.url}/v1/datasets`)).status).toBe(404);

  await runners[leads.indexOf(1)].kill("SIGKILL");
  const other = runners[leads.indexOf(0)];
  await collector.post(KEY, impression("a", START));
  expect(await metric(other, "joinery_unsettled_events")).toBe(1);
  await eventually(async () => expect(await metric(other, "joinery_unsettled_events")).toBe(0), 30);
});
