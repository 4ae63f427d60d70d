import { readFileSync } from "node:fs";
import { validate, version } from "uuid";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createLogger } from "../../../sdk/js/core.ts";
import { DAY, HOUR } from "../../support/events.ts";

const VECTORS = JSON.parse(readFileSync("sdk/vectors.json", "utf8"));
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

  test("events are batched for a second, unless a batch is full", async () => {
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

  test("without an answer it backs off to a minute, whatever is logged meanwhile", async () => {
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

  test("a full queue drops impressions before outcomes, without throwing", async () => {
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
