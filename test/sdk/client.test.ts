import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { validate, version } from "uuid";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createClient } from "../../sdk/js/client.ts";
import { createLogger, fetchTransport } from "../../sdk/js/core.ts";
import { DAY, feed, HOUR, LATER, on } from "../support/events.ts";
import { KEYS, startJoinery, tempFolder } from "../support/harness.ts";

const VECTORS = JSON.parse(readFileSync("sdk/vectors.json", "utf8"));
const T = on("10:00");
const receipt = ({ events }) => ({ status: 200, body: JSON.stringify({ accepted: events.length, rejected: [] }) });

/** A logger on a fake clock, with the batches that it sent and the problems that it told. */
function recording(answer = receipt, options = {}) {
  vi.useFakeTimers({ now: VECTORS.now });
  onTestFinished(() => void vi.useRealTimers());
  const [sent, problems] = [[], []];
  const transport = async (body) => answer(sent[sent.push(JSON.parse(body)) - 1]);
  return { ...createLogger({ transport, onProblem: (problem) => problems.push(problem), ...options }), sent, problems };
}

const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
const after = async (ms, promise) => (await pass(ms)) && promise;
const idsIn = (batches) => batches.map(({ events }) => events.map(({ id }) => id));

describe("the core", () => {
  test.each(VECTORS.events)("$name", async ({ logger: options, log, fields, wire }) => {
    const logger = recording(receipt, options);
    expect(logger[log](fields)).toBe(wire.id);
    expect(await logger.flush()).toMatchObject({ ok: true });
    expect(logger.sent).toEqual([{ sent_at: VECTORS.now, events: [wire] }]);
  });

  test.each(VECTORS.answers)("status $status: $do", async (vector) => {
    const logger = recording(() => vector);
    for (const id of ["a", "b"]) logger.outcome({ id, action: "click" });
    const { delivered, rejected, dropped, undelivered } = await after(200, logger.flush(200));
    expect([logger.sent.map(({ events }) => events.length), delivered, rejected, dropped, undelivered.length]).toEqual(
      {
        forget: [[2], vector.delivered, vector.rejected, 0, 0],
        split: [[2, 1, 1], 0, 0, 2, 0],
        retry: [[2], 0, 0, 0, 2],
      }[vector.do],
    );
  });

  test("events wait a second for each other, and a backlog goes out batch after batch", async () => {
    const logger = recording(receipt, { batch: { events: 3, bytes: 1e6 } });
    for (const id of "ab") logger.outcome({ id, action: "click" });
    expect(await after(999, logger.sent)).toEqual([]);
    await pass(1);
    for (const id of "cdefghijk") logger.outcome({ id, action: "click" });
    expect(idsIn(await after(1, logger.sent)).map((ids) => ids.join(""))).toEqual(["ab", "cde", "fgh", "ijk"]);
  });

  test("a retry an hour later, as Retry-After asked, has the same id and time and a new sent_at", async () => {
    const answers = [() => ({ status: 503, body: "", retryAfter: "3600" }), receipt];
    const logger = recording((batch) => answers.shift()(batch));
    expect(version(logger.outcome({ action: "click" }))).toBe(7);
    await pass(1000);
    expect(await after(HOUR - 1, logger.flush(10))).toMatchObject({ ok: false });
    expect(logger.sent).toHaveLength(1);
    const [first, second] = await after(1001, logger.sent);
    expect(second.events).toEqual(first.events);
    expect(second.sent_at - first.sent_at).toBeGreaterThanOrEqual(HOUR);
  });

  test.each([-10 * 60_000, 400 * DAY])("a step of the wall clock by %i ms does not change a pause", async (step) => {
    const answers = [() => ({ status: 429, body: "", retryAfter: "30" }), receipt];
    const logger = recording((batch) => answers.shift()(batch), { lingerMs: 0 });
    await after(1, logger.outcome({ action: "click" }));
    vi.setSystemTime(Date.now() + step);
    logger.sendNow();
    expect(await after(29_000, logger.sent)).toHaveLength(1);
    expect(await after(2001, logger.sent)).toHaveLength(2);
  });

  test("ids are distinct UUIDs, also for an event whose id is null", () => {
    const logger = recording(receipt, { queue: { events: 5000, bytes: 1e7 } });
    const ids = Array.from({ length: 5000 }, () => logger.outcome({ id: null, action: "click" }));
    expect([new Set(ids).size, ids.every(validate)]).toEqual([5000, true]);
  });

  test("without an answer it backs off to a minute, whatever is logged meanwhile, and tells once", async () => {
    const logger = recording(() => Promise.reject(new Error("offline")));
    for (let second = 0; second < 600; second++) await after(1000, logger.outcome({ action: "click" }));
    const waits = logger.sent.slice(1).map(({ sent_at }, index) => sent_at - logger.sent[index].sent_at);
    for (const [index, wait] of waits.entries()) {
      const longest = Math.min(1000 * 2 ** index, 60_000);
      expect([wait >= Math.floor(longest / 2), wait <= longest]).toEqual([true, true]);
    }
    expect(waits.length).toBeGreaterThan(10);
    expect(logger.problems).toMatchObject([{ kind: "retrying" }]);
  });

  test("close waits for a slow collector, or says what it did not deliver", async () => {
    const slow = (batch) => new Promise((resolve) => setTimeout(resolve, 5000, receipt(batch)));
    const [patient, hasty] = [recording(slow), recording(slow)];
    for (const logger of [patient, hasty]) logger.outcome({ id: "a", action: "click" });
    expect(await after(6000, Promise.all([patient.close(), hasty.close(1000)]))).toMatchObject([
      { ok: true, delivered: 1 },
      { ok: false, delivered: 0, undelivered: [{ id: "a" }] },
    ]);
    hasty.outcome({ action: "late" });
    expect(hasty.problems.map(({ kind }) => kind)).toEqual(["undelivered", "dropped"]);
  });

  test("a full queue gives up impressions before outcomes, and nothing is thrown into the app", async () => {
    const logger = recording(receipt, { queue: { events: 2, bytes: 1000 } });
    const circle = { item_id: 1, position: 0, properties: {} };
    circle.properties.self = circle;
    logger.impression({ id: "first", item_id: 1, position: 0 });
    logger.outcome({ id: "click", action: "click" });
    logger.impression({ id: "second", item_id: 1, position: 0 });
    logger.impression({ id: "huge", item_id: "x".repeat(1000), position: 0 });
    logger.impression(circle);
    expect(await logger.flush()).toMatchObject({ ok: false, delivered: 2, dropped: 3 });
    expect(idsIn(logger.sent)).toEqual([["click", "second"]]);
    expect(logger.problems.map(({ events }) => events[0]?.id)).toEqual(["first", "huge", undefined]);
  });

  test("an asynchronous storage, as React Native has, carries events over a restart", async () => {
    const kept = new Map([["damaged", "{"]]);
    const storage = {
      load: async () => [...kept],
      save: async (key, json) => kept.set(key, json),
      remove: async (key) => kept.delete(key),
    };
    const before = recording(() => ({ status: 0, body: "" }), { storage });
    before.outcome({ action: "click" });
    await after(200, before.close(100));
    const restarted = recording(receipt, { storage });
    expect(await restarted.flush()).toMatchObject({ ok: true, delivered: 1 });
    expect([restarted.sent[0].events, kept.size]).toEqual([before.sent[0].events, 0]);
  });
});

describe("the Node client, on a real collector", () => {
  async function serving(settings = {}) {
    const joinery = (await startJoinery(settings)).at(T);
    return Object.assign(joinery, { url: await joinery.app.listen({ host: "127.0.0.1", port: 0 }) });
  }

  test("the collector takes every vector, splits what is over its limit, and its rejections reach the app", async () => {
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

  test("it pulls a revision or a range, and leaves no file when it is refused", async () => {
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

  test("over its bytes a second, and among events past the limits, it delivers every good event once", async () => {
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

  test("a script that just ends delivers", async () => {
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
