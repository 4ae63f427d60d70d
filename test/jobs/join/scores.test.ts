import { expect, test } from "vitest";
import { by, click, column, feed, impression, LATER, MINUTE, on, prediction } from "../../support/events.ts";
import { aggregate, valuesOf } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const MASK = -Number.MAX_VALUE;
const EVENTS = [
  prediction("p", T, [{ item_id: "book", score: 0.5 }]),
  impression("own", T, { request_id: "r1", score: 0 }),
  impression("predicted", T, { request_id: "r1", score: null }),
  impression("alone", T, { score: 2.25 }),
  impression("masked", T, { score: MASK }),
  impression("unscored", T),
];

test("an example, its conditions and its trace have the impression's score, or else its prediction's", async () => {
  const joinery = await startJoinery(feed());
  await joinery.at(T).post(EVENTS);
  await joinery.at(LATER).build();
  const scores = { own: 0, predicted: 0.5, alone: 2.25, masked: MASK, unscored: null };
  expect(column(await joinery.examples(), "score")).toEqual(scores);
  await joinery.build({ settings: feed({ name: "likely", where: { score: { gt: 0 } } }) });
  expect(column(await joinery.examples({ dataset: "likely" }), "score")).toEqual({ predicted: 0.5, alone: 2.25 });
  expect((await joinery.json("/v1/trace?impression_id=own")).impression.score).toBe(0);
  expect(await joinery.query("SELECT score FROM impressions WHERE id = 'alone'")).toEqual([{ score: 2.25 }]);
});

test("features aggregate scores, except those that mask an item", async () => {
  const features = [
    aggregate("shown", { entity: "item", from: { type: "impression" }, aggregate: "sum", of: "score" }),
    aggregate("clicked", { entity: "item", aggregate: "avg", of: "score" }),
  ];
  const joinery = await (await startJoinery({ features })).at(T).catchUp();
  await joinery.post([...EVENTS, ...["own", "predicted", "masked"].map((id) => click(id, T))]);
  await joinery.at(T + MINUTE).catchUp();
  expect(await valuesOf(joinery, ["shown", "clicked"], { item_id: "book" })).toEqual({ shown: 2.75, clicked: 0.25 });
});

test("a score is part of the content hash only when it is given", async () => {
  const joinery = await startJoinery();
  await joinery.at(T).post([undefined, null, 0, 0, 0.5].map((score) => impression("i", T, { score })));
  await joinery.catchUp();
  const hashes = await joinery.rows("SELECT DISTINCT toString(content) AS content FROM deliveries");
  expect(hashes).toHaveLength(3);
  expect(hashes).toContainEqual({ content: "15163314143552804063" });
});

test("only the score may be any finite number", async () => {
  const joinery = await startJoinery();
  const endless = JSON.stringify(impression("endless", T, { score: 1 })).replace('"score":1', '"score":-1e999');
  const beside = impression("beside", T, { score: MASK, properties: { score: MASK } });
  const replies = [await joinery.post(endless), await joinery.post([beside, impression("text", T, { score: "1" })])];
  expect(replies.flatMap(({ rejected }) => rejected.map(({ field }) => field))).toEqual([
    "score",
    "properties.score",
    "score",
  ]);
});

test("a score is kept without consent, also in quarantine", async () => {
  const joinery = await startJoinery();
  const refused = { ...by("ana"), consent: false, score: 0.25 };
  await joinery.at(T).post([impression("kept", T, refused), impression("bad", T, { ...refused, position: -1 })]);
  await joinery.catchUp();
  expect(await joinery.query("SELECT score FROM impressions")).toEqual([{ score: 0.25 }]);
  const [{ payload }] = await joinery.rows("SELECT payload FROM quarantine");
  expect(JSON.parse(payload).score).toBe(0.25);
});
