import { expect, test } from "vitest";
import { idOf } from "../../../lib/features/definition.ts";
import { by, click, DAY, feed, impression, LATER, MINUTE, on, outcome } from "../../support/events.ts";
import { aggregate, valuesOf } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";
import { tablesHolding } from "../../support/person.ts";

const T = on("10:00");
const HOME = { item_id: "book", position: 3, context: { surface: "home" } };
const ON_SURFACE = aggregate("on_surface", { entity: ["item", "context.surface"] });

/** Posts the events, and gives what is then served for an entity, once it has checked that a dataset has the same. */
async function servedAndTrained(features, events, entity) {
  const names = features.map(({ name }) => name);
  const joinery = await (await startJoinery(feed({ features: names }, { features }))).at(T).catchUp();
  await joinery.post(events);
  const served = await valuesOf(await joinery.at(T + MINUTE).catchUp(), names, entity);
  await joinery.post(impression("next", T + MINUTE, { ...entity, consent: true }));
  await joinery.at(LATER).build();
  expect((await joinery.examples()).find(({ impression_id }) => impression_id === "next")).toMatchObject(served);
  return served;
}

test("a click with only an impression id inherits its impression's fields as keys, conditions and values", {
  tags: ["slow"],
}, async () => {
  const features = [
    ON_SURFACE,
    aggregate("in_session", { entity: "session" }),
    aggregate("at_position", { entity: ["item", "position"] }),
    aggregate("on_ios", { from: { type: "outcome", where: { "context.platform": "ios" } } }),
    aggregate("elsewhere", { from: { type: "outcome", where: { "context.platform": { not: "ios" } } } }),
    aggregate("spent", { aggregate: "sum", of: "properties.price" }),
  ];
  const shown = {
    ...HOME,
    ...by("ana", "s1"),
    context: { surface: "home", platform: "ios" },
    properties: { price: 7 },
  };
  const events = [impression("i", T, shown), click("i", T)];
  expect(await servedAndTrained(features, events, { ...HOME, user_id: "ana", session_id: "s1" })).toEqual({
    on_surface: 1,
    in_session: 1,
    at_position: 1,
    on_ios: 1,
    elsewhere: 0,
    spent: 7,
  });
});

test("an outcome's own field wins over its impression's, unless the feature says impression.<field>", {
  tags: ["slow"],
}, async () => {
  const ofItem = (name, settings) => aggregate(name, { entity: "item", ...settings });
  const features = [
    ON_SURFACE,
    aggregate("shown_on", { entity: ["item", "impression.context.surface"] }),
    ofItem("from_home", { from: { type: "outcome", where: { "impression.context.surface": "home" } } }),
    ofItem("surfaces", { aggregate: "list", of: "impression.context.surface" }),
  ];
  const context = { surface: "checkout" };
  const events = [
    impression("i", T, HOME),
    click("i", T, { context }),
    outcome("loose", T, { item_id: "book", context }),
  ];
  expect(await servedAndTrained(features, events, HOME)).toEqual({
    on_surface: 0,
    shown_on: 1,
    from_home: 1,
    surfaces: ["home"],
  });
});

test("a click that arrives before its impression counts from when both are known", async () => {
  const joinery = await (await startJoinery({ features: [ON_SURFACE] })).at(T).catchUp();
  const readAt = async (minute) => valuesOf(await joinery.at(T + minute * MINUTE).catchUp(), ["on_surface"], HOME);
  await joinery.post(click("i", T, { item_id: "book" }));
  expect(await readAt(1)).toEqual({ on_surface: 0 });
  await joinery.post(impression("i", T, HOME));
  expect(await readAt(2)).toEqual({ on_surface: 1 });
  expect((await joinery.call("/v1/features/runs")).features[0].health.parity).toMatchObject({
    checked: 2,
    differing: 0,
  });
});

test("an inherited field outlasts the impression's expiry, until its user is erased", { tags: ["slow"] }, async () => {
  const features = [ON_SURFACE, aggregate("by_viewer", { entity: "impression.user" })];
  const joinery = await startJoinery({ features, user_ids: "as_sent" });
  await joinery.at(T).load([impression("i", T, { ...HOME, ...by("ana-viewer") })]);
  await joinery.at(T + 10 * DAY).load([click("i", T + 10 * DAY, { item_id: "book", ...by("ben") })]);
  const read = async () =>
    valuesOf(await joinery.catchUp(), ["on_surface", "by_viewer"], { ...HOME, user_id: "ana-viewer" });
  for (const day of [367, 380]) {
    await joinery.at(T + day * DAY).call("/v1/retention/runs");
    await joinery.call("/v1/features/reloads");
    expect(await read()).toEqual({ on_surface: 1, by_viewer: 1 });
  }
  expect(await tablesHolding(joinery.project, ["ana-viewer"])).toContain("remains");
  await joinery.call("/v1/erasures", { user_ids: ["ana-viewer"] });
  expect(await tablesHolding(joinery.project, ["ana-viewer"])).toEqual([]);
});

test("checkpoints and online tables that format 7 made without inherited fields are not used", async () => {
  const joinery = await startJoinery({ features: [ON_SURFACE] });
  const { online, config } = joinery.project;
  await joinery.load([impression("i", T, HOME), click("i", T)]);
  // An empty checkpoint and an empty online table under their format 7 names. Using either would give a count of 0.
  const [{ source }] = config.features;
  await joinery.run(`
    INSERT INTO baselines (source, baseline, cut, position, rows) VALUES ('${idOf(source)}', '1:old', ${T + MINUTE}, 1, 0)`);
  const reach = { position: 1, knownBefore: T + DAY, wholeUpTo: T + DAY, movedAt: T };
  const cursor = { version: 1, served: { generation: 1, step: 0, epoch: 0, ...reach } };
  await online.commit({ table: idOf({ source, delay: 0 }), cursor, generation: 1, writes: [], moment: T });
  expect(await valuesOf(await joinery.at(T + DAY).catchUp(), ["on_surface"], HOME)).toEqual({ on_surface: 1 });
});
