import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { setImmediate as nextTurn } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { DAY, impression, on, outcome, prediction, SECOND } from "../support/events.ts";
import { KEYS, startJoinery } from "../support/harness.ts";

const T = on("00:00");
const MIB = 2 ** 20;
const PUBLIC = { key: KEYS.client };
const PUBLIC_GZIP = { ...PUBLIC, headers: { "content-encoding": "gzip" } };

const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const objectOf = (members) => Object.fromEntries(many(members, (index) => [`m${index}`, index]));
const large = (id, bytes) => impression(id, T, { properties: { text: "x".repeat(bytes) } });
const messages = (reply) => reply.rejected.map(({ message }) => message);

async function quarantineOf(joinery) {
  const [sizes] = await joinery.query(`
    SELECT count() AS rows, sum(length(payload)) AS payloads, sum(length(payload) + length(message)) AS bytes,
      countIf(replayable) AS replayable
    FROM quarantine`);
  return sizes;
}

describe("a request costs in proportion to its body", () => {
  test.each([
    ["value", { surface: "x".repeat(900_000) }],
    ["name", { ["x".repeat(900_000)]: 1 }],
    ["list of members", objectOf(50_000)],
  ])("a batch's context with a huge %s is not copied into its events", async (_what, context) => {
    const joinery = await startJoinery();
    const events = many(50, (index) => impression(index, T));
    const reply = await joinery.post({ consent: true, context: { platform: "ios", ...context }, events }, PUBLIC);
    expect([reply.status, reply.rejected.length]).toEqual([422, 50]);
    expect((await quarantineOf(joinery)).bytes).toBeLessThan(50 * 400);
    expect(await joinery.query("SELECT DISTINCT platform FROM quarantine")).toEqual([{ platform: "ios" }]);

    const full = JSON.stringify({ consent: true, context, events: many(5000, (index) => impression(index, T)) });
    expect((await joinery.post(full, PUBLIC)).status).toBe(422);
    expect((await quarantineOf(joinery)).bytes).toBeLessThan(2 * full.length);
  });

  test("a batch's context counts against the limits once for each event", async () => {
    const joinery = await startJoinery();
    const context = { surface: "😀".repeat(128), locale: "😀".repeat(128), region: "😀".repeat(128) };
    const batchOf = (length) => ({ context, events: many(length, (index) => outcome(index, T)) });
    expect(await joinery.post(batchOf(5000), PUBLIC)).toMatchObject({
      status: 413,
      message: expect.stringContaining("context"),
    });
    const statuses = [];
    for (let tries = 0; tries < 3; tries++) statuses.push((await joinery.post(batchOf(2500), PUBLIC)).status);
    expect(statuses).toEqual([200, 200, 429]);
  });

  test("thousands of tiny rejected events keep their reasons, and few of them their payloads", async () => {
    const joinery = await startJoinery();
    const context = { surface: "s".repeat(128), locale: "l".repeat(128), region: "r".repeat(128) };
    const body = JSON.stringify({ consent: true, context, events: many(5000, () => ({})) });
    await joinery.post(body, PUBLIC);
    const { rows, payloads } = await quarantineOf(joinery);
    expect(rows).toBe(5000);
    expect(payloads).toBeGreaterThan(0);
    expect(payloads).toBeLessThan(4 * body.length + 64 * 1024);
  });

  test("events that break a team's long enum get a short message, and all stay replayable", async () => {
    const properties = { properties: { shop: { enum: many(2000, (index) => `shop-${index}`) } } };
    const joinery = await startJoinery({
      schemas: [{ name: "shops", owner: "shop", version: 1, type: "outcome", properties }],
    });
    const events = many(1000, (index) => outcome(index, T, { properties: { shop: "new" } }));
    const reply = await joinery.post({ consent: true, events }, PUBLIC);
    expect(Math.max(...messages(reply).map(({ length }) => length))).toBeLessThan(400);
    expect(await quarantineOf(joinery)).toMatchObject({ replayable: 1000 });
  });
});

describe("what an event may hold", () => {
  test("long names and huge objects are rejected, and those at the limits are stored", async () => {
    const joinery = await startJoinery();
    const withProperties = (properties, index) => impression(index, T, { properties });
    const reply = await joinery.post(
      [
        { ["n".repeat(100_000)]: objectOf(20_000) },
        { list: [{ ["n".repeat(257)]: 1 }] },
        { inner: objectOf(10_001) },
        { ["n".repeat(256)]: objectOf(10_000), embedding: many(20_000, () => 0.5) },
      ].map(withProperties),
      PUBLIC,
    );
    expect(messages(reply)).toEqual([
      "properties has a name longer than the limit of 256 characters",
      "properties has a name longer than the limit of 256 characters",
      "properties has an object with more than the limit of 10000 members",
    ]);
    expect(await joinery.query("SELECT id FROM impressions")).toEqual([{ id: "3" }]);
  });

  test("numbers whose sum could overflow are rejected, with the range", async () => {
    const joinery = await startJoinery();
    const reply = await joinery.post([
      outcome("a", T, { value: 1e308 }),
      outcome("b", T, { value: -2e15 }),
      outcome("c", T, { properties: { seconds: [1, -1e308] } }),
      impression("d", T, { visible_ms: 1e308 }),
      outcome("largest", T, { value: 1e15, properties: { hash: 1.8e19, mask: -3.4e38 } }),
      prediction("masked", T, [{ item_id: "book", score: -Number.MAX_VALUE }]),
    ]);
    expect(messages(reply)).toEqual([
      "value must be a finite number between -1e15 and 1e15",
      "value must be -1000000000000000 or more, got -2000000000000000",
      "properties.seconds.1 must be a finite number between -1e100 and 1e100",
      "visible_ms must be a finite number between -1e100 and 1e100",
    ]);
    expect(reply.accepted).toBe(2);
  });

  test("imports and attribute writes are held to the same limits", async () => {
    const joinery = await startJoinery();
    const long = { ["n".repeat(257)]: 1 };
    const lines = [outcome("a", T, { value: 1e308 }), outcome("b", T, { properties: long })];
    const report = await joinery.importFile("log.ndjson", lines.map((line) => JSON.stringify(line)).join("\n"));
    expect(report.rejections.map(({ field }) => field)).toEqual(["value", "properties"]);
    const write = (values) => joinery.call("/v1/attributes/write", { entity: "item", key: "book", values, version: 0 });
    expect((await write({ price: 1e308 })).message).toContain("1e100");
    expect((await write(long)).message).toContain("256 characters");
  });
});

describe("a key's rate", () => {
  test("a client key is limited in bytes, and holds up no other key", async () => {
    const joinery = await startJoinery();
    const replies = [];
    for (let index = 0; index < 14; index++) replies.push(await joinery.post(large(index, 700_000), PUBLIC));
    expect(replies.map(({ status }) => status)).toEqual([...Array(12).fill(200), 429, 429]);
    expect(replies[13]).toMatchObject({
      headers: { "retry-after": "1" },
      message: expect.stringContaining("8,388,608 bytes a second"),
    });
    expect((await joinery.post(large("server", 700_000))).status).toBe(200);
    expect((await joinery.at(T + SECOND).post(large("later", 700_000), PUBLIC)).status).toBe(200);
  });

  test("requests that begin together do not pass the limit together", async () => {
    const joinery = await startJoinery();
    const replies = await Promise.all(
      many(30, (index) => joinery.post(gzipSync(JSON.stringify(large(index, 700_000))), PUBLIC_GZIP)),
    );
    expect(replies.filter(({ status }) => status === 200)).toHaveLength(12);
  });

  test.each([
    ["is not JSON", Buffer.alloc(4.5 * MIB, "["), 400],
    ["is too large", Buffer.alloc(6 * MIB), 413],
  ])("a body that %s counts against the rate, by its size after decompression", async (_what, body, status) => {
    const joinery = await startJoinery();
    const statuses = [];
    for (let tries = 0; tries < 3; tries++) statuses.push((await joinery.post(gzipSync(body), PUBLIC_GZIP)).status);
    expect(statuses).toEqual([status, status, 429]);
  });

  test("a jump of the wall clock neither lifts a limit nor prolongs it", async () => {
    const joinery = await startJoinery({ limits: { events_per_second: 2 } });
    const post = async () => (await joinery.post([outcome("a", T - DAY), outcome("b", T - DAY)])).status;
    expect([await post(), await post()]).toEqual([200, 429]);
    joinery.stepClock(DAY);
    expect(await post()).toBe(429);
    joinery.stepClock(-2 * DAY).at(T - DAY + SECOND);
    expect(await post()).toBe(200);
  });
});

describe("senders that share a key", () => {
  const LIMITS = { events_per_second: 100 };
  const [GREEDY, PROXY] = ["192.0.2.1", "10.0.0.1"];
  const honest = (index) => `198.51.100.${index}`;
  const direct = (remoteAddress) => ({ remoteAddress });
  const forwarded = (address) => ({ remoteAddress: PROXY, headers: { "x-forwarded-for": address } });

  /** Gives how many of the events were taken. */
  async function send(joinery, events, { remoteAddress, headers = {} }) {
    const { statusCode } = await joinery.app.inject({
      method: "POST",
      url: `/v1/events?key=${KEYS.client}`,
      remoteAddress,
      headers,
      payload: many(events, (index) => impression(index, T)),
    });
    return statusCode === 200 ? events : 0;
  }

  /** For five seconds, one sender offers five times the key's rate, and just after it the others a tenth of the rate. */
  async function compete(settings, greedyAt, honestAt) {
    const joinery = await startJoinery({ limits: LIMITS, ...settings });
    const taken = { greedy: 0, honest: 0 };
    for (let turn = 0; turn < 10; turn++, joinery.pass(SECOND / 2)) {
      for (let tries = 0; tries < 5; tries++) taken.greedy += await send(joinery, 50, greedyAt(5 * turn + tries));
      taken.honest += await send(joinery, 5, honestAt(turn % 3));
    }
    return taken;
  }

  test.each([
    ["by its address", {}, () => direct(GREEDY), (index) => direct(honest(index))],
    [
      "by its IPv6 network",
      {},
      (index) => direct(`2001:db8::${index}:1`),
      (index) => direct(`2001:db8:0:${index + 1}::1`),
    ],
    [
      "by what a trusted proxy says, and not by what it says itself",
      { trusted_proxies: ["10.0.0.0/8"] },
      (index) => forwarded(`203.0.113.${index}, ${GREEDY}`),
      (index) => forwarded(honest(index)),
    ],
  ])("only the greedy sender is refused, known %s", async (_how, settings, greedyAt, honestAt) => {
    expect(await compete(settings, greedyAt, honestAt)).toEqual({ greedy: 550, honest: 50 });
  });

  test("behind a proxy that is not trusted they are one sender, with the key's whole allowance", async () => {
    const { greedy, honest: others } = await compete(
      {},
      (index) => forwarded(`203.0.113.${index}`),
      (index) => forwarded(honest(index)),
    );
    expect(greedy + others).toBe(550);
  });

  test("a new address for each request gains one second's worth, and no higher rate", async () => {
    const { greedy, honest: others } = await compete(
      {},
      (index) => direct(`203.0.113.${index}`),
      (index) => direct(honest(index)),
    );
    expect(greedy + others).toBeLessThanOrEqual(550 + 100 + 50);
  });
});

describe("bodies that stall", () => {
  /** Sends `bytes` and then nothing, until `stream` is ended. */
  async function stall(joinery, bytes, headers = {}, remoteAddress = undefined) {
    const stream = new PassThrough();
    const reply = joinery.app.inject({
      method: "POST",
      url: "/v1/events",
      headers: { authorization: `Bearer ${KEYS.client}`, ...headers },
      payload: stream,
      remoteAddress,
    });
    stream.write(bytes);
    const answered = reply.then(({ statusCode }) => statusCode);
    while (stream.readableLength + stream.writableLength > 0) await nextTurn();
    await nextTurn();
    return { stream, answered };
  }

  test("a stalled body gives way to other requests when memory is short", async () => {
    const joinery = await startJoinery({ limits: { pending_bytes: 10_000 } });
    const { stream, answered } = await stall(joinery, Buffer.alloc(9990, " "));
    expect((await joinery.post(impression("a", T))).status).toBe(429);
    const { status } = await joinery.at(T + 2 * SECOND).post(impression("a", T));
    stream.end();
    expect([status, await answered]).toEqual([200, 429]);
  });

  test("the sender that holds the most memory gives way first", async () => {
    const joinery = await startJoinery({ limits: { pending_bytes: 10_000 } });
    const body = (bytes) => JSON.stringify(impression(bytes, T)).padEnd(bytes);
    const slow = await stall(joinery, body(1000), {}, "198.51.100.1");
    const greedy = [];
    joinery.pass(2 * SECOND);
    for (const bytes of [4500, 4490, 900]) greedy.push(await stall(joinery, body(bytes), {}, "192.0.2.1"));
    const { status } = await joinery.post(impression("a", T), PUBLIC);
    const answers = [slow, ...greedy].map(({ stream, answered }) => stream.end() && answered);
    expect([status, ...(await Promise.all(answers))]).toEqual([200, 200, 429, 200, 429]);
  });

  test("a stalled body holds only the bytes that were sent, however far they would inflate", async () => {
    const joinery = await startJoinery({ limits: { pending_bytes: 10_000 } });
    const { stream, answered } = await stall(joinery, gzipSync(Buffer.alloc(MIB, " ")), PUBLIC_GZIP.headers);
    const statuses = [];
    for (const id of ["a", "b", "c"]) statuses.push((await joinery.post(impression(id, T))).status);
    stream.end();
    expect([statuses, await answered]).toEqual([[200, 200, 200], 400]);
  });
});

test("over a real connection, a body that is cut off or too large frees its memory", async () => {
  const joinery = await startJoinery({ limits: { pending_bytes: 10_000, body_bytes: 100_000 } });
  const url = `${await joinery.app.listen({ host: "127.0.0.1", port: 0 })}/v1/events`;
  const options = { method: "POST", headers: { authorization: `Bearer ${KEYS.server}` } };
  const post = async (body) => (await fetch(url, { ...options, body: JSON.stringify(body) })).status;

  const cutOff = request(url, options).on("error", () => {});
  const arrived = once(joinery.app.server, "request");
  cutOff.write(" ".repeat(9990));
  await arrived;
  await expect.poll(() => post(impression("a", T)), { timeout: 30_000 }).toBe(429);
  cutOff.destroy();
  await expect.poll(() => post(impression("a", T)), { timeout: 30_000 }).toBe(200);
  expect([await post(large("b", 3 * MIB)), await post(impression("c", T))]).toEqual([413, 200]);
  joinery.app.server.closeAllConnections();
});

test.each([
  [429, KEYS.client],
  [413, KEYS.server],
  [401, "unknown-key"],
])("a sender that closes its connection can write its whole body, and then reads the %i", async (status, key) => {
  const joinery = await startJoinery({ limits: { events_per_second: 1 } });
  await joinery.post(impression("a", T), PUBLIC);
  const { port } = new URL(await joinery.app.listen({ host: "127.0.0.1", port: 0 }));
  // More than the buffers of both sockets hold.
  const body = Buffer.alloc(32 * MIB, " ");
  const head = [`Authorization: Bearer ${key}`, "Host: joinery", "Connection: close", `Content-Length: ${body.length}`];
  const socket = connect(Number(port), "127.0.0.1");
  socket.write(`POST /v1/events HTTP/1.1\r\n${head.join("\r\n")}\r\n\r\n`);
  if (!socket.write(body)) await once(socket, "drain");
  expect(await text(socket)).toContain(`HTTP/1.1 ${status} `);
});
