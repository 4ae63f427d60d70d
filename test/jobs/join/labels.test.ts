import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import {
  by,
  CLICKED,
  click,
  column,
  DAY,
  feed,
  HOUR,
  impression,
  LATER,
  MINUTE,
  on,
  outcome,
  prediction,
  SECOND,
} from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

async function examplesOf(events, dataset = {}) {
  const joinery = await startJoinery(feed(dataset));
  await joinery.load(events);
  await joinery.at(LATER).build();
  return joinery.examples();
}

const T = on("10:00");

describe("a fixed window", () => {
  test("two impressions with the same user, item and millisecond stay two examples", async () => {
    const examples = await examplesOf([
      impression("a", T, by("u")),
      impression("b", T, by("u")),
      click("b", T + SECOND),
    ]);
    expect(column(examples, "clicked")).toEqual({ a: 0, b: 1 });
  });

  test("an outcome counts at both ends of the window, also across midnight", async () => {
    const delays = { atEnd: HOUR, afterEnd: HOUR + 1, dayBefore: -DAY, earlier: -DAY - 1 };
    const examples = await examplesOf([
      ...Object.entries(delays).flatMap(([id, delay]) => [impression(id, T), click(id, T + delay)]),
      impression("midnight", on("23:59:59")),
      click("midnight", on("23:59:59") + 5 * SECOND),
    ]);
    expect(examples).toHaveLength(5);
    expect(column(examples, "clicked")).toEqual({ atEnd: 1, afterEnd: 0, dayBefore: 1, earlier: 0, midnight: 1 });
    expect(column(examples, "clicked_delay_ms")).toEqual({
      atEnd: HOUR,
      afterEnd: null,
      dayBefore: 0,
      earlier: null,
      midnight: 5000,
    });
  });

  test("a click counts when it is stored before its impression", async () => {
    const joinery = await startJoinery(feed());
    await joinery.load([click("inFile", T + SECOND)]);
    await joinery.at(T + 2 * SECOND).post(click("inRequest", T + SECOND));
    await joinery.build();
    await joinery.at(T + MINUTE).post([impression("inFile", T), impression("inRequest", T)]);
    await joinery.at(LATER).build();
    expect(column(await joinery.examples(), "clicked")).toEqual({ inFile: 1, inRequest: 1 });
  });

  test("wrong clocks and slow requests do not cost a label", async () => {
    const joinery = await startJoinery(feed());
    const send = (event, sentAt, receivedAt) => joinery.at(receivedAt).post({ sent_at: sentAt, events: [event] });
    await send(impression("fast", T + DAY), T + DAY, T);
    await send(click("fast", T + DAY + 5000), T + DAY + 5000, T + 5000);
    for (const [id, slowness] of Object.entries({ slow: 30 * SECOND, slower: 3 * MINUTE })) {
      await send(click(id, T + 5000), T + 5000, T + 5100);
      await send(impression(id, T), T, T + slowness);
    }
    await joinery.at(LATER).build();

    const examples = await joinery.examples();
    expect(column(examples, "clicked")).toEqual({ fast: 1, slow: 1, slower: 1 });
    expect(column(examples, "clicked_delay_ms")).toEqual({ fast: 5000, slow: 5000, slower: 0 });
    expect(await joinery.query("SELECT device_time, event_time FROM impressions WHERE id = 'fast'")).toEqual([
      { device_time: "2026-03-02T10:00:00.000Z", event_time: "2026-03-01T10:00:00.000Z" },
    ]);
  });
});

describe("maturity", () => {
  test("a clicked impression is no example until its window and grace have passed", async () => {
    const joinery = await startJoinery(feed());
    await joinery.at(T + SECOND).post([impression("a", T), click("a", T + SECOND)]);

    const early = await joinery.at(T + HOUR + DAY - 1).build();
    expect(early).toMatchObject({ rows: 0, left_out: { immature: 1 }, next_matures_at: "2026-03-02T11:00:00.000Z" });
    expect(early.empty_because).toContain("first example matures at 2026-03-02T11:00:00.000Z");
    expect(await joinery.at(T + HOUR + DAY).build()).toMatchObject({
      rows: 1,
      positives: { clicked: 1 },
      empty_because: null,
    });
  });

  test("an export that ends at noon makes no negative of 11:30, until it is declared complete", async () => {
    const joinery = await startJoinery(feed());
    const log = [impression("early", on("10:30")), impression("late", on("11:30")), outcome("last", on("12:00"))];
    await joinery.load(log, { complete: false });
    expect(await joinery.at(LATER).build()).toMatchObject({ rows: 1, left_out: { log_cut_short: 1 } });
    expect(column(await joinery.examples(), "clicked")).toEqual({ early: 0 });

    await joinery.load(log, { complete: true });
    expect(await joinery.build()).toMatchObject({ rows: 2, left_out: { log_cut_short: 0 } });
    expect((await joinery.health()).totals).toMatchObject({ impressions: 2, duplicates: 0 });
  });
});

test("a session window follows the session id, or else the user's activity", async () => {
  const watch = (id, minutes, fields) => click(id, T + minutes * MINUTE, { action: "watch", ...fields });
  const examples = await examplesOf(
    [
      ...[impression("sameSession", T, by("u1", "s")), watch("sameSession", 40, by("u1", "s"))],
      ...[impression("otherSession", T, by("u2", "s")), watch("otherSession", 1, by("u2", "next"))],
      ...[impression("tooLong", T, by("u3", "s")), watch("tooLong", 12 * 60 + 1, by("u3", "s"))],
      ...[impression("idle", T, by("u4")), watch("idle", 40, by("u4"))],
      ...[
        impression("active", T, by("u5")),
        outcome("scroll", T + 30 * MINUTE, by("u5")),
        watch("active", 60, by("u5")),
      ],
    ],
    { labels: { watched: { action: "watch", window: "session" } } },
  );
  expect(column(examples, "watched")).toEqual({ sameSession: 1, otherSession: 0, tooLong: 0, idle: 0, active: 1 });
});

test("last touch goes to the latest visible impression alone, even one that the dataset leaves out", async () => {
  const home = (id, minutes, user, fields) =>
    impression(id, T + minutes * MINUTE, { ...by(user), context: { surface: "home" }, ...fields });
  const purchase = (user) => outcome(user, T + 30 * MINUTE, { ...by(user), action: "purchase", item_id: "book" });
  const examples = await examplesOf(
    [
      ...[
        home("first", 0, "u1"),
        home("latest", 10, "u1"),
        home("unseen", 20, "u1", { visible_ms: 10 }),
        home("after", 40, "u1"),
      ],
      ...[home("beforeSearch", 0, "u2"), home("search", 10, "u2", { context: { surface: "search" } })],
      ...["u1", "u2"].map(purchase),
    ],
    {
      where: { "context.surface": "home" },
      labels: { bought: { action: "purchase", window: "3d", attribution: "last_touch" } },
    },
  );
  expect(column(examples, "bought")).toEqual({ first: 0, latest: 1, after: 0, beforeSearch: 0 });
});

test("each value rule applies to the outcomes without their duplicates", async () => {
  const purchase = (id, seconds, value) =>
    outcome(id, T + seconds * SECOND, { action: "purchase", impression_id: "a", value });
  const rules = ["sum", "max", "min", "first", "last", "count"];
  const [bought, ignored] = await examplesOf(
    [impression("a", T), impression("b", T), purchase("p1", 1, -3), purchase("p2", 2, -1), purchase("p2", 2, -1)],
    { labels: Object.fromEntries(rules.map((value) => [value, { ...CLICKED, action: "purchase", value }])) },
  );
  expect(rules.map((rule) => bought[`${rule}_value`])).toEqual([-4, -1, -3, -3, -1, 2]);
  expect(rules.map((rule) => ignored[`${rule}_value`])).toEqual(rules.map(() => null));
});

test("a sum of stored values that overflows is missing, and its label stays", async () => {
  const joinery = await startJoinery(feed());
  await joinery.load([impression("a", T), click("a", T, { value: 1 }), click("a", T, { id: "again", value: 1 })]);
  await joinery.alter("ALTER TABLE events UPDATE value = 1e308 WHERE type = 'outcome' SETTINGS mutations_sync = 1");
  await joinery.at(LATER).build();
  const [names, cells] = readFileSync(await joinery.pull({ format: "csv" }), "utf8")
    .split("\n")
    .map((line) => line.split(","));
  expect(["clicked", "clicked_value"].map((name) => cells[names.indexOf(`"${name}"`)])).toEqual(["1", ""]);
});

test("no example is built when the impression or any of its outcomes lacks consent", async () => {
  const examples = await examplesOf([
    impression("given", T, by("u")),
    impression("refused", T, { ...by("u"), consent: false }),
    impression("withdrawn", T, by("u")),
    click("withdrawn", T + 10 * DAY, { action: "share", consent: false }),
  ]);
  expect(examples.map((example) => example.impression_id)).toEqual(["given"]);
});

test("sampling keeps every positive and weighs the negatives that it keeps", async () => {
  const shown = Array.from({ length: 5000 }, (_, index) => impression(`i${index}`, T));
  const clicks = shown.slice(0, 100).map(({ id }) => click(id, T));
  const examples = await examplesOf([...shown, ...clicks], { keep_negatives: 0.1 });
  const weights = (label) => examples.filter(({ clicked }) => clicked === label).map(({ weight }) => weight);
  expect(weights(1)).toEqual(Array(100).fill(1));
  expect(new Set(weights(0))).toEqual(new Set([10]));
  expect(weights(0).length / 4900).toBeCloseTo(0.1, 1.5);
});

describe("predictions", () => {
  test("200 scored and 10 shown give 10 examples, with the live model's scores", async () => {
    const candidates = (base) => Array.from({ length: 200 }, (_, index) => ({ item_id: index, score: base + index }));
    const examples = await examplesOf([
      prediction("live", T - 2000, candidates(0)),
      prediction("shadow", T - 1000, candidates(1000), { model_version: "m2", shadow: true }),
      ...Array.from({ length: 10 }, (_, index) => impression(`i${index}`, T, { item_id: index, request_id: "r1" })),
    ]);
    expect(examples.map(({ score, model_version }) => [score, model_version])).toEqual(
      Array.from({ length: 10 }, (_, index) => [index, "m1"]),
    );
  });

  test("a request id that thousands of models share joins only the impressions that name theirs", async () => {
    const scored = Array.from({ length: 10_000 }, (_, index) => [
      prediction(`p${index}`, T, [{ item_id: "book", score: index }], { model_version: `m${index}` }),
      impression(`i${index}`, T, { request_id: "r1", model_version: index === 7 ? "m7" : undefined }),
    ]);
    const examples = await examplesOf(scored.flat());
    expect(examples).toHaveLength(10_000);
    expect(examples.filter(({ score }) => score !== null)).toMatchObject([{ impression_id: "i7", score: 7 }]);
  });

  test("the inputs of the prediction, the candidate and the impression are merged, the last winning", async () => {
    const [example] = await examplesOf(
      [
        prediction("p", T, [{ item_id: "book", propensity: 0.5, inputs: { prior: 0.2, rank: 2, warm: "yes" } }], {
          inputs: { prior: 0.1, hour: 10, nested: { a: [1, "x/y"] } },
          experiments: { ranker: "a", layout: "old" },
          inputs_ref: "s3://inputs/1",
        }),
        impression("a", T, {
          request_id: "r1",
          propensity: 0.25,
          inputs: { rank: 3 },
          experiments: { layout: "new" },
          properties: { slot: 7, row: 1 },
        }),
      ],
      { inputs: { prior: "number", warm: "boolean", absent: "text" }, properties: { slot: "text" } },
    );
    expect(example).toMatchObject({
      propensity: 0.25,
      inputs_ref: "s3://inputs/1",
      experiments: '{"layout":"new","ranker":"a"}',
      input_prior: 0.2,
      input_warm: null,
      input_absent: null,
      inputs: '{"hour":10,"nested":{"a":[1,"x/y"]},"rank":3,"warm":"yes"}',
      property_slot: "7",
      properties: '{"row":1}',
    });
  });
});
