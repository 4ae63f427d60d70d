import { expect, test } from "vitest";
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
  on,
  outcome,
  price,
} from "../../support/events.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const clicks = (fields = {}) => ({
  name: "item_clicks",
  owner: "ranking",
  entity: "item",
  from: { type: "outcome", action: "click" },
  aggregate: "count",
  window: { sliding: "7d" },
  refresh: "streaming",
  freshness: { target: "5m" },
  ...fields,
});
const labelled = (action) => feed({ labels: { clicked: { ...CLICKED, action } } });
const EVENTS = [impression("a", T), click("a", T + 1000), impression("b", T + HOUR)];

async function conflictsWith(joinery, settings) {
  const response = await joinery.app.inject({
    method: "POST",
    url: "/v1/datasets/checks",
    headers: { authorization: `Bearer ${KEYS.reader}` },
    payload: { config: { name: "joinery.yaml", text: JSON.stringify(settings) } },
  });
  return response.json().conflicts;
}

test("a label without positives gets a warning that lists the actions that occur", async () => {
  const labels = { typo: { ...CLICKED, action: "clik" }, strict: { ...CLICKED, where: { value: 9 } }, fine: CLICKED };
  const joinery = await startJoinery(feed({ labels }));
  const others = Array.from({ length: 24 }, (_, n) => outcome(`o${n}`, T, { action: `other${n % 12}` }));
  await joinery.load([...EVENTS, ...others]);
  expect((await joinery.at(LATER).build()).warnings).toEqual([
    expect.stringMatching(/label typo has no positive.*action "clik".*occur are "click", "other0", .* and others/),
    expect.stringMatching(/label strict has no positive.*1 outcome with its action/),
  ]);
});

test("a feature that is null, 0 or empty in every row gets a warning in each build", async () => {
  const features = [
    clicks(),
    clicks({ name: "zero", from: { type: "outcome", action: "clik" } }),
    clicks({ name: "no_list", from: { type: "outcome", action: "clik" }, aggregate: "list", of: "item_id" }),
    { ...feed().features[0], name: "unknown", attribute: "prize" },
  ];
  const joinery = await startJoinery(feed({ features: features.map(({ name }) => name) }, { features }));
  await joinery.load([...EVENTS, price("p", T - HOUR, 5)]);
  const expected = [
    'zero is null or 0 in every row. No outcome has the action "clik". The actions that occur are "click"',
    "no_list is empty",
    "unknown is null or 0",
  ].map((words) => expect.stringContaining(words));
  expect((await joinery.at(LATER).build()).warnings).toEqual(expected);
  expect(await joinery.build()).toMatchObject({ hours: { computed: 0 }, warnings: expected });
});

test("a version that got a warning and was never pulled can be corrected in place, once", async () => {
  const joinery = await startJoinery(labelled("clik"));
  await joinery.load(EVENTS);
  expect(await joinery.build()).toMatchObject({ rows: 0 });
  await joinery.at(LATER).build();

  const corrected = feed({ labels: { tapped: CLICKED } });
  expect(await joinery.build({ settings: corrected })).toMatchObject({
    revision: 3,
    positives: { tapped: 1 },
    warnings: [],
    rebuilt_because: expect.stringContaining("corrected"),
  });
  expect(column(await joinery.examples(), "tapped")).toEqual({ a: 1, b: 0 });
  expect((await joinery.get("/v1/datasets/feed@1/revisions/2/examples")).statusCode).toBe(404);
  await expect(joinery.build({ settings: labelled("click") })).rejects.toThrow("a version never changes");
});

test("a revision that a correction withdraws still says what an erasure took from it", { tags: ["slow"] }, async () => {
  const joinery = await startJoinery(labelled("clik"));
  await joinery.load([...EVENTS, impression("c", T, by("eve"))]);
  await joinery.at(LATER).build();
  await joinery.call("/v1/erasures", { user_ids: ["eve"] });
  await joinery.build({ settings: labelled("click") });
  expect(await joinery.json("/v1/datasets/feed@1/revisions/1")).toMatchObject({
    rows: 2,
    altered: [{ by: "erasure", rows_removed: 1 }],
    expired_at: expect.any(String),
  });
});

test("a version that got a warning can no longer be corrected once it is pulled", async () => {
  const joinery = await startJoinery(labelled("clik"));
  await joinery.load(EVENTS);
  await joinery.at(LATER).build();
  expect(await conflictsWith(joinery, labelled("click"))).toEqual([]);
  await joinery.get("/v1/datasets/feed@1/revisions/1/examples");
  expect(await conflictsWith(joinery, labelled("click"))).toEqual([expect.stringContaining('"clik" -> "click"')]);
  await expect(joinery.build({ settings: labelled("click") })).rejects.toThrow("a version never changes");
});

test("a changed feature, type or list of users conflicts only with a version that is built", async () => {
  const features = [clicks(), feed().features[0]];
  const declare = (changed, dataset = {}) =>
    feed(
      { features: ["item_clicks", "item_price"], where: { user_id: { not: "robot" } }, ...dataset },
      { features: changed },
    );
  const joinery = await startJoinery(declare(features));
  await joinery.load([price("p", T - DAY / 2, 5), ...EVENTS.map((event) => ({ ...event, ...by("ana") }))]);
  await joinery.at(LATER).build();

  const shorter = [clicks({ window: { sliding: "1d" } }), features[1]];
  expect(await conflictsWith(joinery, declare(features))).toEqual([]);
  expect(await conflictsWith(joinery, declare(shorter, { version: 2 }))).toEqual([]);
  for (const [settings, change] of [
    [declare(shorter), 'features.item_clicks.window.sliding: "7d" -> "1d"'],
    [declare([features[0], { ...features[1], type: "text" }]), 'features.item_price.type: "number" -> "text"'],
    [declare(features, { where: { user_id: { not: "ana" } } }), "where.user_id: other users\n"],
  ]) {
    expect(await conflictsWith(joinery, settings)).toEqual([expect.stringContaining(change)]);
  }
});
