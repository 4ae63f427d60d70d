import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { by, click, DAY, impression, on, outcome, prediction, price } from "../support/events.ts";
import { KEYS, startJoinery } from "../support/harness.ts";

const T = on("00:00");
const idsIn = async (joinery, view) => (await joinery.query(`SELECT id FROM ${view} ORDER BY id`)).map(({ id }) => id);

describe("one id, one event", () => {
  test("a copy is recognised across a month's end and a restart, with merges stopped", async () => {
    const [january, february] = [Date.parse("2026-01-31T23:59:00Z"), Date.parse("2026-02-01T00:01:00Z")];
    const before = await startJoinery();
    await before.run("SYSTEM STOP MERGES events");
    await before.at(january).post(impression("a", january));
    await before.project.eventLog.flush();
    await before.stop();

    const after = await startJoinery({}, { database: before.database });
    expect(await after.at(february).post(impression("a", january))).toMatchObject({
      status: 200,
      accepted: 0,
      duplicates: 1,
    });
    expect(await after.query("SELECT received_at FROM impressions")).toEqual([
      { received_at: "2026-01-31T23:59:00.000Z" },
    ]);
    expect((await after.health()).days).toMatchObject([
      { day: "2026-01-31", impressions: 1, duplicates: 0 },
      { day: "2026-02-01", impressions: 0, duplicates: 1, conflicts: 0 },
    ]);
  });

  test("a copy is recognised in one batch, in concurrent requests and at another collector", async () => {
    const one = await startJoinery();
    const other = await startJoinery({}, { database: one.database });
    expect(await one.post([impression("batch", T), impression("batch", T)])).toMatchObject({
      accepted: 1,
      duplicates: 1,
    });

    const postAndLook = async (joinery, id) => {
      const { accepted } = await joinery.post(impression(id, T));
      await joinery.project.kafka?.flush();
      const [{ stored }] = await joinery.rows(`SELECT count() AS stored FROM inbox WHERE id = '${id}'`);
      expect(stored).toBeGreaterThan(0);
      return accepted;
    };
    expect((await Promise.all([postAndLook(one, "requests"), postAndLook(one, "requests")])).sort()).toEqual([0, 1]);
    await Promise.all([postAndLook(one, "collectors"), postAndLook(other, "collectors")]);
    expect(await idsIn(one, "impressions")).toEqual(["batch", "collectors", "requests"]);
    expect((await other.health()).totals).toMatchObject({ impressions: 3, duplicates: 3, conflicts: 0 });
  });

  // On Kafka a collector does not need the store. There, the fault run takes the broker away.
  test.skipIf(process.env.TEST_KAFKA_BROKERS)("a failed write is a 503, and never marks an id as seen", async () => {
    const joinery = await startJoinery();
    await joinery.run("RENAME TABLE inbox TO broken");
    expect(await joinery.post(impression("a", T))).toMatchObject({ status: 503, headers: { "retry-after": "1" } });
    expect((await joinery.get("/readyz")).statusCode).toBe(503);
    await joinery.run("RENAME TABLE broken TO inbox");
    expect(await joinery.post(impression("a", T))).toMatchObject({ status: 200, accepted: 1, duplicates: 0 });
    expect(await idsIn(joinery, "impressions")).toEqual(["a"]);
  });

  test("copies share a type and an id, and conflict only if their content differs", async () => {
    const joinery = await startJoinery();
    const first = impression("x", T, { properties: { a: 1, b: 2 } });
    expect(await joinery.post([first, outcome("x", T), impression(7, T), impression("7", T)])).toMatchObject({
      accepted: 3,
      duplicates: 1,
    });
    await joinery.at(T + DAY).post({
      sent_at: T,
      events: [
        { ...first, properties: { b: 2, a: 1 }, user_id: null },
        { ...first, position: 5 },
      ],
    });
    expect((await joinery.health()).totals).toMatchObject({ impressions: 2, outcomes: 1, duplicates: 3, conflicts: 1 });
    expect(await joinery.query("SELECT position FROM impressions WHERE id = 'x'")).toEqual([{ position: 0 }]);
  });
});

describe("checks", () => {
  test("each bad event of a batch is rejected by field, without affecting the good ones", async () => {
    const joinery = await startJoinery();
    const bad = [
      [impression("e", T, { position: -1 }), "position", "position must be 0 or more, got -1"],
      [impression("e", T, { position: undefined }), "position", "is required"],
      [impression("e", T, { itemId: 1 }), "itemId", "is not a known field"],
      [impression("e", T, { propensity: 0 }), "propensity", "must be more than 0"],
      [impression("e", T, { item_id: 2 ** 53 }), "item_id", "send it as text"],
      [impression("x".repeat(129), T), "id", "at most 128 characters"],
      [impression("half \ud83d", T), "id", "broken character"],
      [impression("e", T / 1000), "time", "looks like seconds"],
      [impression("e", "2026-03-01T00:00:00"), "time", "with an offset"],
      [impression("e", "2026-02-30T00:00:00Z"), "time", "RFC 3339"],
      [impression("e", T + 2 * DAY + 1), "time", "more than 48 hours"],
      [impression("e", T, { received_at: T }), "received_at", "only an import"],
      [impression("e", T, { user_id: "u" }), "consent", "is required"],
      [impression("e", T, { schema_version: 2 }), "schema_version", "declared under schemas"],
      [price("e", T, 1, { entity: "user" }), "consent", "is required"],
      [prediction("e", T, [{ score: 1 }]), "candidates.0.item_id", "is required"],
      [{ id: "e", type: "view", time: T }, "type", "must be one of"],
      [null, null, "must be a JSON object"],
    ];
    const reply = await joinery.post([
      ...bad.map(([event]) => event),
      impression("ahead", T + 2 * DAY),
      outcome("unnamed", T),
    ]);

    expect(reply).toMatchObject({ status: 200, accepted: 2, duplicates: 0, received_at: "2026-03-01T00:00:00.000Z" });
    expect(reply.rejected).toMatchObject(
      bad.map(([, field, words], index) => ({ index, field, message: expect.stringContaining(words) })),
    );
    expect(await joinery.query("SELECT producer, count() AS events FROM quarantine GROUP BY producer")).toEqual([
      { producer: "server", events: bad.length },
    ]);
    expect(await joinery.query("SELECT event_time FROM impressions")).toEqual([{ event_time: reply.received_at }]);
    expect((await joinery.health()).totals).toMatchObject({
      rejected: bad.length,
      outcomes_unmatched: 1,
      outcomes_without_id: 1,
      outcome_match_rate: 0,
    });
    expect(await joinery.post(bad[0][0])).toMatchObject({
      status: 422,
      accepted: 0,
      rejected: [{ index: 0, id: "e" }],
    });
  });

  test("a title cut in the middle of an emoji is repaired, among good events", async () => {
    const joinery = await startJoinery();
    const reply = await joinery.post([
      impression("a", T),
      impression("b", T, { properties: { title: "Party \ud83c" } }),
      impression("c", T),
    ]);
    expect(reply.accepted).toBe(3);
    expect(await joinery.query("SELECT properties FROM impressions WHERE id = 'b'")).toEqual([
      { properties: '{"title":"Party \ufffd"}' },
    ]);
  });

  test("one batch may span 400 days", async () => {
    const joinery = await startJoinery();
    await joinery.post(Array.from({ length: 400 }, (_, day) => impression(day, T - day * DAY)));
    expect(await joinery.query("SELECT uniqExact(toDate(event_time)) AS days FROM impressions")).toEqual([
      { days: 400 },
    ]);
  });

  test("a team's schema applies to the events and the version that it names", async () => {
    const watch = { name: "watch", owner: "video", type: "outcome", where: { action: "watch" } };
    const joinery = await startJoinery({
      schemas: [
        { ...watch, version: 1, properties: { required: ["seconds"] } },
        { ...watch, version: 2, properties: { required: ["ms"] } },
        {
          name: "catalog",
          owner: "shop",
          version: 1,
          type: "attribute",
          values: { properties: { price: { type: "number", exclusiveMinimum: 0 } } },
        },
      ],
    });
    const reply = await joinery.post([
      outcome("click", T),
      outcome("v2", T, { action: "watch", schema_version: 2, properties: { ms: 1 } }),
      outcome("v1", T, { action: "watch", properties: { ms: 1 } }),
      price("free", T, 0),
    ]);
    expect(reply.rejected.map(({ message }) => message)).toEqual([
      "properties.seconds is required (schema watch@1 of video)",
      "values.price must be more than 0 (schema catalog@1 of shop), got 0",
    ]);
  });
});

describe("people", () => {
  const everythingStored = async (joinery) =>
    JSON.stringify([
      await joinery.query("SELECT * FROM events"),
      await joinery.query("SELECT * FROM quarantine"),
      await joinery.query("SELECT * FROM inbox"),
      joinery.logged,
    ]);

  test("a user id is stored only as its hash, also in quarantine", async () => {
    const joinery = await startJoinery({ default_consent: true });
    await joinery.post([
      impression("a", T, { user_id: "ana@example.com" }),
      price("b", T, 1, { entity: "user", key: "ana@example.com" }),
      impression("c", T, { user_id: "ana@example.com", position: -1 }),
      impression("d", T, { userId: "ana@example.com" }),
      { events: [impression("e", T, { user_id: "ana@example.com" })] },
      price("f", T, 1, { entity: "Users", key: "ana@example.com" }),
    ]);
    const stored = await everythingStored(joinery);
    expect(stored).not.toContain("ana@example.com");
    expect(stored.split(joinery.project.hashUser("ana@example.com"))).toHaveLength(2 * 6 + 1);
  });

  test("nothing personal is stored without consent, accepted or not", async () => {
    const joinery = await startJoinery({ user_ids: "as_sent" });
    const personal = { user_id: "private", session_id: "private", properties: { a: "private" } };
    const reply = await joinery.post({
      consent: false,
      events: [
        impression("a", T, { ...personal, inputs: { a: "private" }, inputs_ref: "private" }),
        prediction("b", T, [{ item_id: "book", inputs: { a: "private" } }], personal),
        price("c", T, "private", { entity: "user", key: "private" }),
        impression("d", T, { ...personal, position: -1 }),
        impression("e", T, { email: "private" }),
      ],
    });
    await joinery.post(impression("undeclared", T, personal));
    expect(reply.accepted).toBe(3);
    expect(await everythingStored(joinery)).not.toContain("private");
    expect((await joinery.health()).totals).toMatchObject({ impressions: 1, predictions: 1, rejected: 3 });
  });

  test("a store refuses another secret or way of storing user ids", async () => {
    const { database } = await startJoinery();
    await expect(startJoinery({}, { database, secret: "another" })).rejects.toThrow("JOINERY_SECRET");
    await expect(startJoinery({ user_ids: "as_sent" }, { database })).rejects.toThrow("user_ids: hashed");
  });
});

describe("requests", () => {
  test("an event, a list, a batch and NDJSON are read, plain or gzipped, under any content type", async () => {
    const joinery = await startJoinery();
    const lines = `${JSON.stringify(impression("line", T))}\r\n\n{broken\n`;
    const replies = [
      await joinery.post(impression("form", T), { headers: { "content-type": "application/x-www-form-urlencoded" } }),
      await joinery.post([impression("text", T)], { headers: { "content-type": "text/plain;charset=UTF-8" } }),
      await joinery.post(impression("odd", T), { headers: { "content-type": "json" } }),
      await joinery.post(gzipSync(JSON.stringify([impression("gzip", T)])), {
        headers: { "content-encoding": "gzip" },
      }),
      await joinery.post(lines, { headers: { "content-type": "application/x-ndjson" } }),
      await joinery.post({
        clock_offset_ms: DAY,
        consent: true,
        context: { platform: "ios", surface: "home" },
        events: [impression("batch", T - DAY - 5, { user_id: "u", context: { surface: "search" } })],
      }),
    ];
    expect(replies.map(({ status, accepted }) => [status, accepted])).toEqual(replies.map(() => [200, 1]));
    expect(replies[4].rejected).toEqual([{ index: 1, id: null, field: null, message: "the line is not JSON" }]);
    expect(await joinery.query("SELECT event_time, platform, surface FROM impressions WHERE id = 'batch'")).toEqual([
      { event_time: "2026-02-28T23:59:59.995Z", platform: "ios", surface: "search" },
    ]);
  });

  test("an unreadable or oversized body gets an error that names the cause", async () => {
    const joinery = await startJoinery();
    const gzip = { headers: { "content-encoding": "gzip" } };
    const nested = `{"type":"outcome","id":"deep","time":${T},"action":"a","properties":${'{"a":'.repeat(100_000)}1${"}".repeat(100_001)}`;
    const refusals = [
      [await joinery.post("{"), 400, "not JSON"],
      [await joinery.post(""), 400, "not JSON"],
      [await joinery.post({ events: 1 }), 400, "a list under"],
      [await joinery.post("plain", gzip), 400, "Cannot read the body"],
      [await joinery.post(" ".repeat(5 * 2 ** 20 + 1)), 413, "5242880 bytes"],
      [await joinery.post(gzipSync(Buffer.alloc(100 * 2 ** 20)), gzip), 413, "5242880 bytes"],
      [await joinery.post(Array(5001).fill({})), 413, "the limit is 5000"],
      [await joinery.post(impression("big", T, { properties: { text: "x".repeat(2 ** 20) } })), 413, "1048576 bytes"],
      [await joinery.post(nested), 413, "32 levels"],
      [
        await joinery.post({ sentAt: T, events: [impression("a", T)] }),
        422,
        "sentAt of the batch is not a known field",
      ],
    ];
    for (const [reply, status, words] of refusals) {
      expect([reply.status, reply.message ?? reply.rejected[0].message]).toEqual([
        status,
        expect.stringContaining(words),
      ]);
    }
    expect(await idsIn(joinery, "current_events")).toEqual([]);
  });

  test("each key may do what its role allows, and no more", async () => {
    const joinery = await startJoinery();
    const events = [impression("a", T), click("a", T), prediction("p", T, []), price("v", T, 1)];
    expect(await joinery.post(events, { key: "wrong" })).toMatchObject({ status: 401 });
    expect(await joinery.post(events, { key: KEYS.reader })).toMatchObject({ status: 403 });
    expect(await joinery.post(events, { key: KEYS.client })).toMatchObject({
      accepted: 2,
      rejected: [{ index: 2 }, { index: 3 }],
    });
    expect(await joinery.post(events, { key: KEYS.admin })).toMatchObject({ accepted: 2, duplicates: 2 });

    const statuses = (method, url) =>
      Promise.all(
        Object.values(KEYS).map(
          async (key) =>
            (await joinery.app.inject({ method, url, headers: { authorization: `Bearer ${key}` } })).statusCode,
        ),
      );
    expect(await statuses("GET", "/v1/health")).toEqual([403, 403, 200, 200]);
    expect(await statuses("GET", "/v1/datasets")).toEqual([403, 403, 200, 200]);
    expect(await statuses("GET", "/v1/datasets/feed@1/revisions/1/examples")).toEqual([403, 403, 404, 404]);
    expect(await statuses("POST", "/v1/datasets/feed@1/revisions")).toEqual([403, 403, 403, 404]);
    expect(await statuses("POST", "/v1/imports")).toEqual([403, 403, 403, 400]);
  });

  test("a beacon from an allowed origin may carry only the client key in its URL", async () => {
    const joinery = await startJoinery({ cors_origins: ["https://shop.example"] });
    const beacon = (key, origin) =>
      joinery.app.inject({
        method: "POST",
        url: `/v1/events?key=${key}`,
        headers: { origin, "content-type": "text/plain" },
        payload: JSON.stringify(impression("a", T, by("u"))),
      });
    expect(await beacon(KEYS.client, "https://shop.example")).toMatchObject({
      statusCode: 200,
      headers: { "access-control-allow-origin": "https://shop.example" },
    });
    expect((await beacon(KEYS.client, "https://other.example")).headers).not.toHaveProperty(
      "access-control-allow-origin",
    );
    expect((await beacon(KEYS.server, "https://shop.example")).statusCode).toBe(403);

    const headers = {
      origin: "https://shop.example",
      "access-control-request-method": "POST",
      "access-control-request-headers": "authorization",
    };
    expect(await joinery.app.inject({ method: "OPTIONS", url: "/v1/events", headers })).toMatchObject({
      statusCode: 204,
      headers: { "access-control-allow-headers": "authorization" },
    });
    expect(joinery.logged.join()).not.toContain(KEYS.client);
  });

  test("over its memory budget the collector answers 429, and takes the events when they come again", async () => {
    const joinery = await startJoinery({ limits: { pending_bytes: 100 } });
    const replies = await Promise.all(["a", "b", "c"].map((id) => joinery.post(impression(id, T))));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 429, 429]);
    expect(replies.find(({ status }) => status === 429).headers["retry-after"]).toBe("1");
    expect(await joinery.post(["a", "b", "c"].map((id) => impression(id, T)))).toMatchObject({
      accepted: 2,
      duplicates: 1,
    });
  });

  test("OpenAPI is made of the event schemas", async () => {
    const joinery = await startJoinery();
    const { paths } = (await joinery.get("/openapi.json")).json();
    const [events] = paths["/v1/events"].post.requestBody.content["application/json"].schema.oneOf;
    expect(events.oneOf.map((schema) => [schema.title, schema["x-owner"], schema["x-version"]])).toEqual(
      ["Impression", "Prediction", "Outcome", "Attribute"].map((title) => [title, "joinery", 1]),
    );
  });

  test("metrics count events by their result", async () => {
    const joinery = await startJoinery();
    await joinery.post([impression("a", T), impression("a", T)]);
    expect((await joinery.get("/metrics")).body).toContain('joinery_events_total{result="duplicate"} 1');
  });
});
