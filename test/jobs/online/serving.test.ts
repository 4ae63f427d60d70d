import { expect, test } from "vitest";
import { storeAsImport } from "../../../jobs/settle/imports.ts";
import { sql } from "../../../lib/clickhouse/sql.ts";
import { tableName } from "../../../lib/features/online/tables.ts";
import {
  by,
  CLICKED,
  click,
  DAY,
  feed,
  HOUR,
  impression,
  LATER,
  MINUTE,
  on,
  outcome,
  PRICE,
  price,
  SECOND,
} from "../../support/events.ts";
import { aggregate, valuesOf } from "../../support/features.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const ANA = { user_id: "ana", item_id: "book" };
const withDataset = (features) => feed({ features: features.map(({ name }) => name) }, { features });
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const firing = async (joinery) => {
  await joinery.call("/v1/features/runs");
  return (await joinery.json("/v1/alerts")).alerts.filter(({ status }) => status === "firing");
};

test("a 7-day half-life weighs events by their age, online and in datasets", async () => {
  const joinery = await startJoinery(withDataset([aggregate("recent", { half_life: "7d" })]));
  const days = [0, 1, 7, 14, 30];
  await joinery.load(days.flatMap((age) => [outcome(age, T - age * DAY, by(age)), impression(age, T, by(age))]));
  const { rows } = await (await joinery.catchUp()).read(
    ["recent"],
    days.map((user_id) => ({ user_id })),
  );
  await joinery.at(LATER).build();
  const examples = await joinery.examples();
  for (const values of [
    rows.map(({ recent }) => recent.value),
    days.map((age) => examples.find(({ impression_id }) => impression_id === `${age}`).recent),
  ]) {
    expect(values.map((value) => value.toFixed(3))).toEqual(["0.000", "0.906", "0.500", "0.250", "0.051"]);
  }
  expect(await valuesOf(await joinery.at(T + 1).catchUp(), ["recent"], { user_id: 0 })).toEqual({
    recent: expect.closeTo(1),
  });
});

test("one hot item with 100,000 events and examples is joined within the memory limit", {
  tags: ["slow"],
}, async () => {
  const sliding = { entity: "item", window: { sliding: "10h" } };
  const features = [
    aggregate("best", { ...sliding, aggregate: "max", of: "value" }),
    aggregate("people", { ...sliding, aggregate: "distinct", of: "user_id" }),
    aggregate("sketch", { ...sliding, aggregate: "distinct", of: "user_id", approximate: true }),
  ];
  const joinery = await startJoinery(withDataset(features));
  await joinery.run(`
    INSERT INTO inbox (source, offset, type, id, event_time, received_at, consent, item_id, user_id, action, value)
    SELECT 'live-test', number + 1, if(number % 2, 'impression', 'outcome'), toString(number), ${T} + 100 * number AS time, time,
      true, 'book', toString(number), 'click', number FROM numbers(200000)`);
  const { checksum, rows } = await joinery.at(LATER).build();
  const [last] = await joinery.examples({ range: { from: T + 100 * 199_999 } });
  expect([rows, last.best, last.people, checksum.length]).toEqual([100_000, 199_998, 100_000, 16]);
  expect(Math.abs(last.sketch / 100_000 - 1)).toBeLessThan(3 * 0.023);
  const { best, people, sketch } = last;
  expect(await valuesOf(await joinery.at(T + 100 * 199_999).catchUp(), ["best", "people", "sketch"], ANA)).toEqual({
    best,
    people,
    sketch,
  });
});

test("when a source stops, each of its features falls back as declared, online and in datasets", {
  tags: ["slow"],
}, async () => {
  const stale = (name, freshness) => ({ ...PRICE, name, freshness: { target: "30m", ...freshness } });
  const features = [
    stale("kept", {}),
    stale("dropped", { fallback: "drop", variant: "no_price" }),
    stale("fixed", { fallback: { constant: 0 } }),
    stale("coarse", { fallback: { substitute: "usual" } }),
    stale("ruled", { fallback: { rule: "popular" } }),
    aggregate("usual", {
      entity: "item.category",
      from: { type: "attribute", entity: "item" },
      aggregate: "avg",
      of: "values.price",
    }),
    aggregate("popular", { entity: ["context.region", "item"] }),
    aggregate("clicks", { window: { sliding: "1h" }, freshness: { target: "5m", fallback: "drop" } }),
  ];
  const joinery = await startJoinery(withDataset(features));
  const context = { region: "se" };
  const catalog = (time) =>
    many(12, (key) => price(`${key}@${time}`, time, 0, { key, values: { price: key, category: "books" } }));
  await joinery
    .at(T)
    .post([
      ...catalog(T),
      outcome("c", T, { ...by("ana"), item_id: 2, context }),
      ...many(12, (item_id) => impression(item_id, T, { item_id })),
    ]);
  const read = () =>
    joinery.read(
      features.map(({ name }) => name),
      [1, 2, "new"].map((item_id) => ({ ...ANA, item_id, context })),
      "r1",
    );
  await joinery.at(T + 30 * MINUTE).catchUp();
  expect((await read()).rows[0].dropped).toEqual({ value: 1, age_ms: 30 * MINUTE, status: "fresh" });
  expect(await firing(joinery)).toEqual([]);

  const age_ms = 2 * HOUR;
  await joinery.at(T + age_ms).catchUp();
  const { rows, rankings } = await read();
  expect(rows[0]).toMatchObject({
    kept: { value: 1, age_ms, status: "stale", fallback: "keep" },
    dropped: { value: null, age_ms, status: "stale", fallback: "drop", variant: "no_price" },
    fixed: { value: 0, fallback: "constant" },
    coarse: { value: 5.5, fallback: "substitute", substitute: "usual" },
    ruled: { value: null, fallback: "rule", rule: "popular" },
    clicks: { value: 0, age_ms: null, status: "fresh" },
  });
  expect([rows[2].fixed, rankings]).toEqual([
    { value: null, age_ms: null, status: "missing" },
    { popular: [2, 1, "new"] },
  ]);
  const alerts = await firing(joinery);
  expect(alerts.map(({ slice }) => slice.feature).sort()).toEqual(["coarse", "dropped", "fixed", "kept", "ruled"]);
  expect(alerts[0]).toMatchObject({ rule: "feature_stale", owners: ["catalog"], datasets: ["feed@1"], exclude: null });
  expect((await joinery.json("/v1/features")).features[1].health).toMatchObject({
    coverage: 0,
    entities: 12,
    age_ms: { p50: age_ms },
    reads: 3,
    fallback_rate: 2 / 3,
  });
  expect(
    await joinery.rows("SELECT key, request_id, age_ms FROM feature_fallbacks WHERE feature = 'dropped' ORDER BY key"),
  ).toEqual(["1", "2"].map((key) => ({ key, request_id: "r1", age_ms })));

  await joinery.post([impression("served", T + age_ms, { ...by("ana"), item_id: 1, context }), ...catalog(T + age_ms)]);
  expect(await firing(await joinery.at(T + age_ms + 1).catchUp())).toEqual([]);
  await joinery.at(LATER).build();
  const trained = (await joinery.examples()).at(-1);
  expect(trained).toMatchObject(Object.fromEntries(Object.entries(rows[0]).map(([name, { value }]) => [name, value])));
});

test("a feature is fresh only once it is loaded, and while the pipeline keeps up", async () => {
  const before = await startJoinery();
  await before.at(T).post([outcome("a", T, by("ana")), outcome("a", T, by("ana"))]);
  await before.stop();
  const joinery = await startJoinery({ features: [aggregate("clicks")] }, { database: before.database });
  const readAt = async (moment) => (await joinery.at(moment).read(["clicks"], [ANA])).rows[0].clicks;
  expect(await readAt(T + HOUR)).toMatchObject({ value: null, status: "stale" });
  await joinery.catchUp();
  expect(await readAt(T + HOUR + 5 * MINUTE)).toMatchObject({ value: 1, status: "fresh" });
  expect(await readAt(T + HOUR + 5 * MINUTE + 1)).toMatchObject({ value: 1, status: "stale" });
  expect(await firing(joinery)).toMatchObject([{ summary: expect.stringContaining("behind") }]);
});

test("the parity check reports a corrupted online value, and not events that are still on their way", {
  tags: ["slow"],
}, async () => {
  const joinery = await startJoinery({ features: [aggregate("clicks", { entity: "item" })] });
  const { online, config } = joinery.project;
  const items = many(10, (item_id) => ({ item_id }));
  const parityAfterRead = async (second) => {
    await joinery.at(T + second * SECOND).catchUp();
    // Received before the read, and not yet in the online store.
    await joinery.at(T).post(outcome(`late-${second}`, T, items[0]));
    await joinery.at(T + second * SECOND).read(["clicks"], items);
    return (await joinery.call("/v1/features/runs")).features[0].health.parity;
  };
  await joinery.at(T).post(items.map((item, id) => outcome(id, T, item)));
  await parityAfterRead(10);
  expect(await parityAfterRead(20)).toMatchObject({ checked: 20, differing: 0, shift: 0 });

  const table = tableName(config.features[0].source);
  const [{ cursor }] = await online.read([{ table, keys: [] }]);
  const writes = [{ key: "7", entry: JSON.stringify([0, [T, 4, 4]]) }];
  await online.commit({
    table,
    cursor: { ...cursor, version: cursor.version + 1 },
    generation: cursor.served.generation,
    writes,
    moment: T,
  });
  expect(await parityAfterRead(30)).toMatchObject({
    checked: 30,
    differing: 1,
    largest_difference: 3,
    example: { key: "7", served: 4, offline: 1 },
  });
  expect(await firing(joinery)).toMatchObject([{ rule: "parity_broken", owners: ["ranking"] }]);

  await joinery.call("/v1/features/reloads");
  expect(await parityAfterRead(40)).toMatchObject({ checked: 10, differing: 0 });
  expect(await firing(joinery)).toEqual([]);
});

test("an online update that is interrupted, or that two writers make at once, counts each event once", async () => {
  const features = [
    aggregate("clicks", { entity: "item" }),
    aggregate("people", { entity: "item", aggregate: "distinct", of: "user_id" }),
  ];
  const joinery = await (await startJoinery({ features })).at(T).catchUp();
  const { online } = joinery.project;
  await joinery.post(many(2500, (item_id) => outcome(item_id, T, { ...by("ana"), item_id })));
  const { commit } = online;
  let commits = 0;
  online.commit = (change) => (++commits === 2 ? Promise.reject(new Error("power cut")) : commit(change));
  await expect(joinery.at(T + 1).catchUp()).rejects.toThrow("power cut");

  await joinery.post(outcome("later", T, { ...by("ben"), item_id: 0 }));
  for (const _ of [1, 2]) await Promise.all([1, 2].map(() => joinery.at(T + 2).catchUp()));
  const { rows } = await joinery.read(
    ["clicks", "people"],
    many(1000, (index) => ({ item_id: Math.floor(2.5 * index) })),
  );
  expect(rows.map(({ clicks, people }) => `${clicks.value} ${people.value}`)).toEqual([
    "2 2",
    ...Array(999).fill("1 1"),
  ]);
});

test("a feature is stale until a large backlog has been applied to its end", async () => {
  const joinery = await (await startJoinery({ features: [aggregate("clicks", { entity: "item" })] })).at(T).catchUp();
  for (const batch of ["a", "b"]) {
    const fill = (db, source) =>
      db.run(sql`
        INSERT INTO inbox (source, offset, file, type, id, consent, event_time, received_at, action, item_id)
        SELECT ${source}, number + 1, 1, 'outcome', concat(${batch}, number), true, ${T}, ${T}, 'click', 'book' FROM numbers(51000)`);
    await storeAsImport(joinery.project, [], fill, () => {});
  }
  const read = async () =>
    (await (await joinery.at(T + HOUR).catchUp()).read(["clicks"], [{ item_id: "book" }])).rows[0].clicks;
  expect([await read(), await read()]).toMatchObject([
    { value: 51_000, status: "stale" },
    { value: 102_000, status: "fresh" },
  ]);
});

test("online loads and logged reads are retried until the store works again", async () => {
  const joinery = (await startJoinery({ features: [aggregate("clicks")] })).at(T);
  const renameAll = (from, to) =>
    Promise.all(
      ["loads", "feature_fallbacks"].map((name) => joinery.run(`RENAME TABLE ${name}${from} TO ${name}${to}`)),
    );
  await joinery.post(outcome("one", T, by("ana")));
  await renameAll("", "_gone");
  await expect(joinery.at(T + 1).catchUp()).rejects.toThrow("loads");
  await expect(joinery.features.updater.update()).rejects.toThrow("loads");
  await joinery.read(["clicks"], [{ user_id: "ana" }]);
  await expect(joinery.features.flush()).rejects.toThrow("feature_fallbacks");
  expect(joinery.project.online.bytes()).toBe(0);

  await renameAll("_gone", "");
  await joinery
    .at(T + MINUTE)
    .features.updater.update()
    .catch(joinery.features.updater.loaded);
  await joinery.features.flush();
  expect(await valuesOf(await joinery.catchUp(), ["clicks"], { user_id: "ana" })).toEqual({ clicks: 1 });
  expect(await joinery.rows("SELECT feature FROM feature_fallbacks")).toEqual([{ feature: "clicks" }]);
});

test.skipIf(process.env.TEST_REDIS_URL)(
  "a key that is evicted for memory is served as stale until it has been loaded again",
  async () => {
    const joinery = await startJoinery({
      features: [aggregate("clicks", { entity: "item" })],
      limits: { online_bytes: 2000 },
    });
    await joinery.at(T).post(many(100, (item_id) => outcome(item_id, T, { item_id })));
    await joinery.at(T + 1).catchUp();
    await joinery.post(outcome("again", T, { item_id: 0 }));
    const read = async () =>
      (await (await joinery.at(T + 2).catchUp()).read(["clicks"], [{ item_id: 0 }])).rows[0].clicks;
    expect([await read(), await read()]).toMatchObject([
      { value: null, status: "stale" },
      { value: 2, status: "fresh" },
    ]);
  },
);

test("the impact of staleness compares requests that fell back with similar fresh ones", async () => {
  const joinery = await startJoinery(feed({ labels: { clicked: CLICKED } }));
  await joinery.at(T).post(price("p", T, 10));
  // Position 0 is always clicked. Fresh requests show more of position 1, and only they get clicks there.
  for (const [request_id, moment, positions, clicked] of [
    ["fresh", T + 1, [0, 1, 1, 1, 1], 3],
    ["stale", T + 2 * DAY, [0, 1], 1],
  ]) {
    await (await joinery.at(moment).catchUp()).read(["item_price"], [ANA], request_id);
    const shown = positions.map((position, index) =>
      impression(`${request_id}${index}`, moment, { request_id, position }),
    );
    await joinery.post([...shown, ...shown.slice(0, clicked).map(({ id }) => click(id, moment))]);
  }
  await joinery.features.flush();
  await joinery.at(LATER).build();
  expect((await joinery.json("/v1/features/worth?dataset=feed@1")).comparisons).toEqual([
    { feature: "item_price", label: "clicked", examples: 2, rate: 0.5, comparable_examples: 5, comparable_rate: 0.75 },
  ]);
});

test("a bad read gets an error that names the cause", async () => {
  const joinery = await startJoinery(feed());
  const answerTo = async (payload, key = KEYS.server) => {
    const reply = await joinery.app.inject({
      method: "POST",
      url: "/v1/features/read",
      payload,
      headers: { authorization: `Bearer ${key}` },
    });
    return `${reply.statusCode} ${reply.json().message}`;
  };
  const features = ["item_price"];
  expect(await answerTo({ features: ["__proto__"], entities: [] })).toMatch(/^404 .*"__proto__" \(known: item_price\)/);
  expect(await answerTo({ features, entities: [{ item_id: 1.5 }] })).toMatch(/^400 entities.0.item_id must be/);
  expect(await answerTo({ features, entities: [{ itemId: 1 }] })).toMatch(
    /^400 entities.0.itemId is not a known field/,
  );
  expect(await answerTo({ features, entities: Array(1001).fill({}) })).toMatch(/^413 .*the limit is 1000/);
  expect(await answerTo({ features, entities: [] }, KEYS.client)).toMatch(/^403/);
});
