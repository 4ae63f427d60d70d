// @module-tag slow

import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { click, column, feed, HOUR, impression, LATER, on, prediction, SECOND } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const WITHOUT_M2 = { exclude: [{ where: { model_version: "m2" }, reason: "A broken model" }] };
const shown = (id, fields = {}, time = T) => impression(id, time, { request_id: id, ...fields });
const scored = (id, model_version, fields = {}, candidate = {}) =>
  prediction(id, T - SECOND, [{ item_id: "book", ...candidate }], { request_id: id, model_version, ...fields });
const idsOf = async (joinery, dataset = "feed") =>
  (await joinery.examples({ dataset })).map(({ impression_id }) => impression_id).sort();

test("exclude applies to a model that only the prediction names, in builds, traces and the delay report", async () => {
  const joinery = await startJoinery(feed(WITHOUT_M2));
  await joinery.load([
    ...[shown("byM1"), scored("byM1", "m1")],
    ...[shown("byM2"), scored("byM2", "m2"), click("byM2", T)],
    ...[shown("shadowed"), scored("shadowed", "m2", { shadow: true })],
    ...[shown("named", { model_version: "m1" }), scored("named", "m2")],
  ]);
  expect(await joinery.at(T + HOUR).build()).toMatchObject({ left_out: { excluded: 1, immature: 3 } });
  expect(await joinery.at(LATER).build()).toMatchObject({ left_out: { excluded: 1, immature: 0 } });
  expect(column(await joinery.examples(), "model_version")).toEqual({ byM1: "m1", shadowed: null, named: "m1" });
  expect((await joinery.json("/v1/trace?impression_id=byM2")).datasets).toMatchObject([
    { left_out: "excluded", reason: "The dataset excludes it: A broken model" },
  ]);
  expect(await joinery.json("/v1/datasets/feed@1/delays")).toMatchObject({
    sampled: 3,
    labels: { clicked: { positives: 0 } },
  });
});

test("where reads a field from the impression, else the candidate, else the prediction", async () => {
  const joinery = await startJoinery(feed());
  const shared = { experiments: { ranker: "b" }, inputs: { prior: 1, user: { age: 30 } }, inputs_ref: "s3://a" };
  await joinery.load([
    ...[shown("predicted", { experiments: { layout: "x" } }), scored("predicted", "m1", shared, { propensity: 0.5 })],
    shown("own", { experiments: { ranker: "a" }, propensity: 0.1, inputs: { user: null }, inputs_ref: "s3://b" }),
    scored("own", "m2", shared, { propensity: 0.5, inputs: { prior: 2 } }),
    shown("unscored"),
  ]);
  const cases = [
    [
      { "experiments.ranker": "b", "experiments.layout": "x", propensity: { gt: 0.4 }, inputs_ref: "s3://a" },
      ["predicted"],
    ],
    [{ "inputs.prior": 2, "inputs.user.age": { exists: false }, "experiments.ranker": "a", propensity: 0.1 }, ["own"]],
    [{ "inputs.user.age": { gte: 18 } }, ["predicted"]],
    [{ model_version: { exists: false } }, ["unscored"]],
  ];
  for (const [index, [where, expected]] of cases.entries()) {
    await joinery.at(LATER).build({ settings: feed({ name: `case_${index}`, where }) });
    expect(await idsOf(joinery, `case_${index}`), JSON.stringify(where)).toEqual(expected);
  }
});

test("a late prediction decides anew whether its impression passes where", async () => {
  const joinery = await startJoinery(feed({ where: { model_version: "m1" } }));
  await joinery.load([shown("late"), shown("other", { model_version: "m1" }, T + 5 * HOUR)]);
  expect(await joinery.at(LATER).build()).toMatchObject({ rows: 1, left_out: { where: 1 } });
  await joinery.post(scored("late", "m1"));
  expect(await joinery.build()).toMatchObject({ rows: 2, left_out: { where: 0 }, hours: { computed: 1, shared: 1 } });
  await joinery.post({ ...scored("late", "m2"), id: "rival" });
  expect(await joinery.build()).toMatchObject({ rows: 1, left_out: { where: 1 } });
});

test("a label counts as changed only if its impression passed where in the revision before", async () => {
  const isDropped = (id) => createHash("md5").update(id).digest()[0] >= 128;
  const [early, late] = Array.from({ length: 20 }, (_, index) => `i${index}`).filter(isDropped);
  const joinery = await startJoinery(feed({ where: { model_version: "m1" }, keep_negatives: 0.5 }));
  await joinery.load([shown(early), scored(early, "m1"), shown(late)]);
  expect(await joinery.at(LATER).build()).toMatchObject({ left_out: { where: 1, sampled: 1 } });
  await joinery.at(LATER + HOUR).post([scored(late, "m1"), click(early, T), click(late, T)]);
  expect(await joinery.build()).toMatchObject({ rows: 2, labels_changed: { clicked: 1 } });
});
