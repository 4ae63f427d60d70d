import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { createClient } from "../../sdk/js/client.ts";
import { fetchTransport } from "../../sdk/js/core.ts";
import { feed, HOUR, LATER, on } from "../support/events.ts";
import { KEYS, startJoinery, tempFolder } from "../support/harness.ts";

const VECTORS = JSON.parse(readFileSync("sdk/vectors.json", "utf8"));
const T = on("10:00");
describe("the Node client, on a real collector", () => {
  async function serving(settings = {}) {
    const joinery = (await startJoinery(settings)).at(T);
    return Object.assign(joinery, { url: await joinery.app.listen({ host: "127.0.0.1", port: 0 }) });
  }

  test("the collector takes every valid event that the client sends, and rejections reach the app", async () => {
    const joinery = await serving({ limits: { batch_events: 2 } });
    const problems = [];
    const client = createClient({
      url: joinery.url,
      key: KEYS.server,
      clock: () => T,
      onProblem: (problem) => problems.push(problem),
    });
    for (const { log, wire } of VECTORS.events) client[log](wire);
    client.impression({
      id: "big",
      item_id: 2n ** 53n + 1n,
      position: 1n,
      time: new Date(T - 1),
      inputs: { v: Float32Array.of(0.5, Number.NaN) },
    });
    client.impression({ id: "bad", item_id: 1, position: -1 });
    expect(await client.close()).toMatchObject({ ok: false, delivered: 6, rejected: 1, undelivered: [] });
    expect(problems).toMatchObject([
      { kind: "rejected", message: "position must be 0 or more, got -1", events: [{ id: "bad" }] },
    ]);
    expect(await joinery.query("SELECT item_id, event_time, inputs FROM impressions WHERE id = 'big'")).toEqual([
      { item_id: "9007199254740993", event_time: "2026-03-01T09:59:59.999Z", inputs: '{"v":[0.5,null]}' },
    ]);
  });

  test("it pulls a range of a revision, leaving no other file", async () => {
    const joinery = await serving(feed());
    const client = createClient({ url: `${joinery.url}/`, key: KEYS.admin, clock: () => T });
    for (const time of [T - HOUR, T]) client.impression({ item_id: "book", position: 0, time });
    await client.close();
    const manifest = await joinery.at(LATER).build();
    const folder = tempFolder();
    await expect(client.pull("feed", { version: 2, output: join(folder, "no.csv") })).rejects.toMatchObject({
      status: 404,
    });
    expect(await client.pull("feed", { version: 1, from: new Date(T), output: join(folder, "feed.ndjson") })).toEqual({
      rows: 1,
      manifest,
    });
    expect(readdirSync(folder)).toEqual(["feed.ndjson"]);
    expect(JSON.parse(readFileSync(join(folder, "feed.ndjson"), "utf8"))).toMatchObject({
      shown_at: "2026-03-01T10:00:00.000Z",
    });
  });

  test("a pull removes what a killed pull left long ago, and not what another is writing", async () => {
    const joinery = await serving(feed());
    await joinery.at(LATER).build();
    const folder = tempFolder();
    const [killed, running] = [0, 1].map(() => `feed.csv.${randomUUID()}.partial`);
    for (const name of [killed, running, "feed.csv.mine.partial"]) writeFileSync(join(folder, name), "");
    for (const name of [killed, "feed.csv.mine.partial"]) utimesSync(join(folder, name), 1, 1);
    const client = createClient({ url: joinery.url, key: KEYS.reader });
    await client.pull("feed", { version: 1, output: join(folder, "feed.csv") });
    expect(readdirSync(folder).sort()).toEqual(["feed.csv", running, "feed.csv.mine.partial"]);
  });

  test("it delivers every good event once through rate limits and rejections", async () => {
    const joinery = await serving({ limits: { bytes_per_second: 2000 } });
    const statuses = [];
    const post = fetchTransport(joinery.url, KEYS.server);
    const client = createClient({
      url: joinery.url,
      key: KEYS.server,
      clock: () => T,
      onProblem() {},
      batch: { events: 4, bytes: 1e6 },
      async transport(body, signal) {
        const answer = await post(body, signal);
        statuses.push(answer.status);
        if (answer.status === 429) joinery.at(joinery.project.clock() + HOUR);
        return answer;
      },
    });
    const members = Object.fromEntries(Array.from({ length: 10_001 }, (_, index) => [index, 1]));
    for (const bad of [{ value: 1e308 }, { properties: { ["x".repeat(1000)]: 1 } }, { properties: members }]) {
      client.outcome({ action: "buy", ...bad });
      client.outcome({ action: "buy" });
    }
    client.outcome({ action: "buy", properties: { text: "x".repeat(5000) } });
    client.outcome({ action: "buy" });
    client.outcome({ action: "buy" });
    expect(await client.close(60_000)).toMatchObject({ delivered: 6, rejected: 3, dropped: 0, undelivered: [] });
    expect(statuses).toEqual([200, 200, 429, 200]);
    expect((await joinery.health()).totals).toMatchObject({ outcomes: 6, duplicates: 0 });
  });

  test("it reads features", async () => {
    const joinery = await serving(feed());
    const client = createClient({ url: joinery.url, key: KEYS.server, clock: () => T });
    client.attribute({ entity: "item", key: 7, values: { price: 10 } });
    await client.close();
    await joinery.at(T + HOUR).catchUp();
    expect(await client.readFeatures({ features: ["item_price"], entities: [{ item_id: 7n }] }, 30_000)).toEqual({
      rows: [{ item_price: { value: 10, age_ms: HOUR, status: "fresh" } }],
    });
  });

  test("a script that ends without calling close still delivers its events", async () => {
    const joinery = await serving();
    const script = 'import { createClient } from "joinery/client"; createClient().outcome({ action: "click" });';
    await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], {
      env: { JOINERY_URL: joinery.url, JOINERY_KEY: KEYS.server },
    });
    expect((await joinery.health()).totals.outcomes).toBe(1);
  });
});

test("the browser client is at most 6 KB gzipped", () => {
  expect(gzipSync(readFileSync("sdk/js/dist/browser.min.js")).length).toBeLessThanOrEqual(6000);
});
