import { expect, test } from "vitest";
import { by, click, DAY, feed, HOUR, impression, LATER, MINUTE, on, prediction, price } from "../../support/events.ts";
import { aggregate, SERVED, valuesOf } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";
import { tablesHolding } from "../../support/person.ts";
import { saveCheckpoints } from "../../support/random-features.ts";

const T = on("10:00");
const BOOK = { item_id: "book", request_id: "r1" };
const ENTITY = { item_id: "book", experiments: { ranker: "b" } };
const scoring = (id, time, fields = {}) =>
  prediction(id, time, [{ item_id: "book", propensity: 0.5 }], {
    ...{ model_version: "m2", experiments: { ranker: "b" }, inputs: { prior: 3 } },
    ...fields,
  });
const shown = (name, where, settings = {}) =>
  aggregate(name, { entity: "item", from: { type: "impression", where }, ...settings });
const NOT_M2 = { model_version: { not: "m2" } };
const FEATURES = [
  shown("by_m2", { model_version: "m2" }),
  shown("by_others", NOT_M2),
  shown("others_position", NOT_M2, { aggregate: "avg", of: "position" }),
  shown("in_arm", {}, { entity: "experiments.ranker" }),
  shown("propensities", {}, { aggregate: "sum", of: "propensity" }),
  aggregate("clicked_prior", { entity: "item", aggregate: "last", of: "inputs.prior", type: "number" }),
];
const NAMES = FEATURES.map(({ name }) => name);
const AS_SENT = { by_m2: 0, by_others: 1, others_position: 4, in_arm: 0, propensities: 0, clicked_prior: null };
const JOINED = { by_m2: 1, by_others: 0, others_position: null, in_arm: 1, propensities: 0.5, clicked_prior: 3 };
const CLICKED = [impression("i", T, { ...BOOK, position: 4 }), click("i", T)];

const start = async () => (await startJoinery(feed({ features: NAMES }, { features: FEATURES }))).at(T).catchUp();
const readAt = async (joinery, time) => valuesOf(await joinery.at(time).catchUp(), NAMES, ENTITY);
async function exampleOf(joinery, id) {
  await joinery.at(LATER).build();
  return (await joinery.examples()).find(({ impression_id }) => impression_id === id);
}

test("an impression with only a request id, and its click, count with the prediction's fields", {
  tags: ["slow"],
}, async () => {
  const joinery = await start();
  await joinery.post([scoring("p", T), ...CLICKED]);
  expect(await readAt(joinery, T + MINUTE)).toEqual(JOINED);
  const { features } = await joinery.call("/v1/features/runs");
  expect(features.find(({ name }) => name === "in_arm").status).toBe("fresh");
  // The next impression also gets its experiment arm only from its prediction.
  const next = { request_id: "r2" };
  await joinery.post([scoring("q", T + MINUTE, next), impression("next", T + MINUTE, { ...BOOK, ...next })]);
  expect(await exampleOf(joinery, "next")).toMatchObject(JOINED);
});

test("a late prediction is served from its arrival on", { tags: ["slow"] }, async () => {
  const joinery = await start();
  await joinery.post(CLICKED);
  expect(await readAt(joinery, T + MINUTE)).toEqual(AS_SENT);
  await joinery.at(T + HOUR).post(scoring("p", T));
  expect(await readAt(joinery, T + HOUR + 1)).toEqual(JOINED);
  const { features } = await joinery.call("/v1/features/runs");
  expect(features.map(({ health }) => health.parity)).toMatchObject(NAMES.map(() => ({ checked: 2, differing: 0 })));
});

test("an imported prediction changes the examples after its arrival, and no others", { tags: ["slow"] }, async () => {
  const joinery = await start();
  const others = [..."abcdefgh"].map((item_id) => impression(item_id, T, { item_id, request_id: "r9" }));
  const later = [2, 4].map((hours) => impression(`at ${hours}`, T + hours * HOUR, { ...ENTITY, position: 4 }));
  await joinery.at(LATER).load([...CLICKED, ...others, ...later]);
  await saveCheckpoints(joinery, T + HOUR);
  expect(await exampleOf(joinery, "at 4")).toMatchObject({ by_m2: 0, by_others: 2, in_arm: 1 });
  await joinery.load([scoring("p", T, { received_at: T + 3 * HOUR })]);
  expect(await exampleOf(joinery, "at 4")).toMatchObject({ by_m2: 1, by_others: 1, in_arm: 2 });
  expect(await exampleOf(joinery, "at 2")).toMatchObject(AS_SENT);
});

test("only the one live prediction fills in fields, and only those that the impression leaves out", async () => {
  const joinery = await start();
  await joinery.post([
    ...[scoring("p", T), impression("own", T, { ...BOOK, propensity: 0.25, experiments: { ranker: "a" } })],
    scoring("shadow", T, { request_id: "r2", shadow: true }),
    ...["m2", "m3"].map((model_version) => scoring(model_version, T, { request_id: "r3", model_version })),
    ...["r2", "r3"].map((request_id) => impression(request_id, T, { ...BOOK, request_id })),
  ]);
  expect(await readAt(joinery, T + MINUTE)).toMatchObject({ by_m2: 1, by_others: 2, in_arm: 0, propensities: 0.25 });
});

test.each([
  ["prediction", [scoring("p", T, { received_at: T + 10 * DAY })], CLICKED],
  ["click", [click("i", T + 10 * DAY)], [scoring("p", T), CLICKED[0]]],
])(
  "a prediction's fields still count after all events expire, when the %s is stored last",
  { tags: ["slow"] },
  async (_, last, first) => {
    const joinery = await startJoinery({ features: FEATURES });
    await joinery.at(T).load(first);
    await joinery.at(T + 10 * DAY).load(last);
    for (const day of [367, 380]) {
      await joinery.at(T + day * DAY).call("/v1/retention/runs");
      await joinery.call("/v1/features/reloads");
      expect(await readAt(joinery, T + day * DAY)).toEqual(JOINED);
    }
    expect(await joinery.rows("SELECT id FROM events")).toEqual([]);
  },
);

test("erasing a user removes the inputs of their expired predictions", { tags: ["slow"] }, async () => {
  const notes = shown("notes", {}, { aggregate: "list", of: "inputs.note", type: "text" });
  const joinery = await startJoinery({ features: [notes] });
  await joinery.at(T).load([scoring("p", T, { ...by("ana"), inputs: { note: "ana-secret" } }), CLICKED[0]]);
  await joinery.at(T + 367 * DAY).call("/v1/retention/runs");
  expect(await tablesHolding(joinery.project, ["ana-secret"])).toContain("remains");
  await joinery.call("/v1/erasures", { user_ids: ["ana"] });
  expect(await tablesHolding(joinery.project, ["ana-secret"])).toEqual([]);
});

test("thousands of impressions and predictions with one request id fit in memory", { tags: ["slow"] }, async () => {
  const joinery = await startJoinery({ features: [FEATURES[0]] });
  const inputs = { text: "x".repeat(200) };
  const pairs = Array.from({ length: 3000 }, (_, n) => [
    scoring(`p${n}`, T + n, { inputs }),
    impression(`i${n}`, T + n, BOOK),
  ]);
  await joinery.at(LATER).load(pairs.flat());
  expect(await valuesOf(await joinery.catchUp(), ["by_m2"], ENTITY)).toEqual({ by_m2: 3000 });
});

test("a late attribute that is keyed by a prediction's field updates examples already built", {
  tags: ["slow"],
}, async () => {
  const features = [{ name: "size", ...SERVED, entity: "model", key: "model_version", attribute: "size" }];
  const joinery = await startJoinery(feed({ features: ["size"] }, { features }));
  await joinery.at(LATER).load([scoring("p", T), ...CLICKED]);
  expect(await exampleOf(joinery, "i")).toMatchObject({ size: null });
  await joinery.load([price("size", T - MINUTE, 0, { entity: "model", key: "m2", values: { size: 7 } })]);
  expect(await exampleOf(joinery, "i")).toMatchObject({ size: 7 });
});
