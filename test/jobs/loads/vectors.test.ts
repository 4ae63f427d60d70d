// @module-tag slow

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { watchForNew } from "../../../jobs/loads/vectors.ts";
import { feed, HOUR, impression, LATER, MINUTE, on, outcome, price } from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";
import { firing, served } from "../../support/loads.ts";
import { tablesHolding } from "../../support/person.ts";

const T = on("00:00");

/** The team's endpoint, on loopback. A vector is an item's price and its clicks, unless `faults` has other text for it. */
async function start(vector = {}, refresh = "1h", entity = "item") {
  const team = { model: "v1", asked: [], faults: {}, meanwhile: async () => {} };
  const server = createServer(async (request, response) => {
    const [{ entities }, { model, meanwhile }] = [await json(request), team];
    team.meanwhile = async () => {};
    await meanwhile();
    team.asked.push(...entities.map(({ key }) => key));
    const vectors = entities.map(
      ({ key, attributes, activity }) => team.faults[key] ?? `[${attributes.price},${activity.clicks}]`,
    );
    if (!vectors.includes("hang"))
      response
        .writeHead(vectors.includes("error") ? 500 : 200)
        .end(`{"model_version":"${model}","vectors":[${vectors}]}`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const features = [
    aggregate("clicks", { entity }),
    {
      ...{ name: "vec", owner: "ranking", entity, refresh, freshness: { target: "24h" } },
      vector: { url, dimensions: 2, attributes: ["price"], activity: ["clicks"], rebuild: "1d", ...vector },
    },
  ];
  const joinery = (await startJoinery(feed({ features: ["vec"] }, { features }))).at(T - HOUR);
  const now = joinery.project.clock;
  const post = async (events) => {
    await joinery.post(events);
    joinery.at(now() + MINUTE);
  };
  return Object.assign(joinery, {
    team,
    setPrices: (prices) =>
      post(Object.entries(prices).map(([key, value]) => price(`${key} ${now()}`, now(), value, { key }))),
    show: (...items) =>
      post(items.map((item_id, index) => impression(`${item_id} ${index} ${now()}`, now(), { item_id }))),
    clickOn: (item_id) => post(outcome(`${item_id} ${now()}`, now(), { item_id })),
    compute: (partial = false) => joinery.call("/v1/vectors/vec/runs", { partial }),
    rowsOf: (...items) => served(joinery, ["vec"], items),
    vectors: async (...items) =>
      (await joinery.rowsOf(...items)).map((row) =>
        [row.vec, row.vec_model_version, row.vec_content_only].map(({ value }) => value),
      ),
  });
}

test("partial runs compute new items first, then changed ones by popularity", async () => {
  const joinery = await start({ budget: 1 });
  const lookForNew = watchForNew(joinery.project, joinery.project.config.vectors[0]);
  await joinery.setPrices({ a: 1, b: 2, c: 3 });
  expect(await joinery.at(T).compute()).toMatchObject({ changed: 3, model_version: "v1" });
  await joinery.at(T + HOUR).setPrices({ a: 10, b: 20, c: 3, fresh: 4 });
  await joinery.show("b", "b", "a", "fresh");
  expect([await lookForNew(), await lookForNew()]).toMatchObject([{ changed: 1 }, undefined]);
  expect(await joinery.vectors("fresh")).toEqual([[[4, 0], "v1", true]]);

  expect(await joinery.at(T + 2 * HOUR).compute(true)).toMatchObject({ changed: 1, waiting: 1 });
  const ages = (await joinery.rowsOf("a", "b", "c", "fresh")).map(({ vec }) => [vec.value[0], vec.age_ms - 1]);
  expect(ages).toEqual([
    [1, 2 * HOUR],
    [20, 0],
    [3, 0],
    [4, 0],
  ]);
  await joinery.setPrices({ a: 1, c: null });
  await joinery.clickOn("fresh");
  expect(await joinery.at(T + 3 * HOUR).compute(true)).toMatchObject({ changed: 1, removed: 1, waiting: 0 });
  expect(joinery.team.asked.slice(3)).toEqual(["fresh", "b", "fresh"]);
  await joinery.at(T + 4 * HOUR).show("a", "c", "fresh");

  await joinery.at(LATER).build();
  const examples = (await joinery.examples()).map((row) => [
    row.item_id,
    row.vec,
    row.vec_age_ms / MINUTE,
    row.vec_model_version,
    row.vec_content_only,
  ]);
  expect(examples.toSorted()).toEqual([
    ["a", [1, 0], 60, "v1", true],
    ["a", [1, 0], 61, "v1", true],
    ["b", [2, 0], 61, "v1", true],
    ["b", [2, 0], 61, "v1", true],
    ["c", [], 0, null, null],
    ["fresh", [], 0, null, null],
    ["fresh", [4, 1], 60, "v1", false],
  ]);
});

test("an entity keeps its old vector when the endpoint's answer is unusable", async () => {
  const joinery = await start({ batch: 1, timeout: "500ms" });
  const items = ["slow", "broken", "short", "nan", "sound"];
  const all = (value) => Object.fromEntries(items.map((item) => [item, value]));
  await joinery.setPrices(all(1));
  await joinery.at(T).compute();
  await joinery.setPrices(all(2));
  joinery.team.faults = { slow: "hang", broken: "error", short: "[1]", nan: "[NaN, 1]" };
  await joinery.at(T + 25 * HOUR).show(...items);
  expect(await joinery.compute()).toMatchObject({ changed: 1, failed: 4 });
  expect((await joinery.rowsOf(...items)).map(({ vec }) => `${vec.value} ${vec.status}`)).toEqual([
    ...Array(4).fill("1,0 stale"),
    "2,0 fresh",
  ]);
  const { features } = await joinery.call("/v1/features/runs");
  expect(features).toMatchObject([
    { name: "clicks" },
    { name: "vec", health: { coverage: 0.2, parity: { differing: 0 } } },
  ]);
  expect(await firing(joinery)).toMatchObject([{ rule: "load_failed", owners: ["ranking"] }]);
});

test("an entity that the endpoint rejects does not hold back the vectors of others", async () => {
  const joinery = await start();
  await joinery.setPrices({ a: 1, broken: 1, c: 1, d: 1 });
  joinery.team.faults = { broken: "error" };
  expect(await joinery.at(T).compute()).toMatchObject({ changed: 3, failed: 1 });

  joinery.team.meanwhile = async () => {
    await joinery.at(T + 2 * HOUR).setPrices({ a: 2 });
    await joinery.at(T + 3 * HOUR).compute(true);
    joinery.team.faults = {};
  };
  await joinery.at(T + HOUR).compute();
  const found = (await joinery.at(T + 4 * HOUR).rowsOf("a", "c", "broken")).map(({ vec }) => [
    vec.value[0],
    (vec.age_ms - 1) / HOUR,
  ]);
  expect(found).toEqual([
    [2, 1],
    [1, 1],
    [1, 3],
  ]);
});

test("two models are never served together", async () => {
  const joinery = await start();
  const { team, project } = joinery;
  const lookForNew = watchForNew(project, project.config.vectors[0]);
  const models = async () => (await joinery.vectors("a", "b", "late")).map(([, model]) => model);
  await joinery.setPrices({ a: 1, b: 2 });
  await joinery.at(T).compute();
  await joinery.setPrices({ a: 3 });
  Object.assign(team, { model: "v2", faults: { b: "null" } });
  expect((await joinery.compute(true)).failure).toContain("Only a rebuild changes the model");
  expect((await joinery.compute()).message).toContain("no vector for 1 key");
  expect(await models()).toEqual(["v1", "v1", null]);

  team.faults = {};
  team.meanwhile = async () => {
    team.model = "v1";
    await joinery.at(T + HOUR).setPrices({ b: 5, late: 6 });
    await joinery.compute(true);
    team.seen = [
      await models(),
      (await joinery.json("/v1/loads")).sources[0].runs.filter(({ kind }) => kind === "rebuild")[0].state,
    ];
    team.model = "v2";
    joinery.at(T + 2 * HOUR);
  };
  await joinery.compute();
  expect(team.seen).toEqual([["v1", "v1", "v1"], "interrupted"]);
  expect(await models()).toEqual(["v2", "v2", null]);
  await lookForNew();
  expect(await joinery.vectors("b", "late")).toEqual([
    [[2, 0], "v2", true],
    [[6, 0], "v2", true],
  ]);
  expect(await firing(joinery)).toEqual([]);
});

test.each([
  ["misses a 24-hour target", false, ["fresh", "fresh", "stale"]],
  ["meets it with partial refresh", true, ["fresh", "fresh", "fresh"]],
])("in a day, a daily rebuild that takes two hours %s", async (_, partial, expected) => {
  const joinery = await start({ partial }, partial ? "6h" : "1d");
  const statuses = [];
  async function hoursPass(hours) {
    if (partial) await joinery.at(T + (hours - 1) * HOUR).compute(true);
    const [{ vec }] = await joinery.at(T + hours * HOUR).rowsOf("changing");
    statuses.push(vec.status);
    expect(vec.value).toEqual([partial ? 2 : 1, 0]);
  }
  await joinery.setPrices({ changing: 1, steady: 1 });
  joinery.team.meanwhile = async () => joinery.at(T + 2 * HOUR);
  await joinery.at(T).compute();
  await joinery.at(T + 3 * HOUR).setPrices({ changing: 2 });
  for (const hours of [7, 19]) await hoursPass(hours);
  joinery.team.meanwhile = () => hoursPass(25).finally(() => joinery.at(T + 26 * HOUR));
  await joinery.at(T + 24 * HOUR).compute();
  expect(statuses).toEqual(expected);
  expect(await joinery.rowsOf("changing")).toMatchObject([
    { vec: { value: [2, 0], status: "fresh", age_ms: 2 * HOUR + 1 } },
  ]);
});

test("an erased user's vector stays gone, even if a run had already read their inputs", async () => {
  const joinery = await start({}, "1h", "user");
  await joinery.post(["ana", "bob"].map((key) => price(key, T - HOUR, 1, { entity: "user", key, consent: true })));
  await joinery.at(T).compute();
  joinery.team.meanwhile = () => joinery.call("/v1/erasures", { user_ids: ["ana"] });
  await joinery.at(T + HOUR).compute();
  const { rows } = await (await joinery.at(T + 2 * HOUR).catchUp()).read(
    ["vec"],
    [{ user_id: "ana" }, { user_id: "bob" }],
  );
  expect(rows.map(({ vec }) => vec.value)).toEqual([null, [1, 0]]);
  expect(await tablesHolding(joinery.project, [joinery.project.hashUser("ana")])).toEqual([]);
});
