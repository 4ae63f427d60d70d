// @module-tag slow

import { expect, test } from "vitest";
import { click, feed, HOUR, impression, LATER, MINUTE, on, outcome } from "../../support/events.ts";
import { aggregate, valuesOf } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const BOOK = { item_id: "book" };

async function start(features) {
  const names = features.map(({ name }) => name);
  const joinery = await (await startJoinery(feed({ features: names }, { features }))).at(T).catchUp();
  return Object.assign(joinery, {
    /** Stores many small clicks on the impression `shown`, a millisecond apart. */
    clicks: (count, session = "") =>
      joinery.run(`
        INSERT INTO inbox (source, offset, type, id, event_time, received_at, consent, action, impression_id, item_id, session_id)
        SELECT 'live-test', number + 1, 'outcome', toString(number), ${T + 1} + number AS time, time, true, 'click', 'shown',
          'book', '${session}'
        FROM numbers(${count})`),
    /** What is served for an entity at a moment, once it has been checked that a dataset has the same. */
    async valuesAt(moment, entity) {
      const served = await valuesOf(await joinery.at(moment).catchUp(), names, entity);
      await joinery.post(impression("next", moment, entity));
      await joinery.at(LATER).build();
      expect((await joinery.examples()).at(-1)).toMatchObject({ impression_id: "next", ...served });
      return served;
    },
  });
}

test("a long list of a hot item is built within the memory limit", async () => {
  const joinery = await start([aggregate("fans", { entity: "item", aggregate: "list", of: "session_id", limit: 200 })]);
  const session = "s".repeat(128);
  await joinery.post(impression("shown", T));
  await joinery.clicks(60_000, session);
  expect(await joinery.valuesAt(T + 5 * MINUTE, BOOK)).toEqual({ fans: Array(200).fill(session) });
});

test("a long text that many outcomes inherit is whole as a key and truncated as a value", async () => {
  const text = (ending) => "😀".repeat(5000) + ending;
  const ofText = { entity: "item", of: "properties.text", type: "text" };
  const joinery = await start([
    aggregate("alike", { entity: "properties.text" }),
    aggregate("kinds", { ...ofText, aggregate: "distinct" }),
    aggregate("final", { ...ofText, aggregate: "last" }),
    aggregate("latest", { ...ofText, aggregate: "list", limit: 2 }),
  ]);
  const [one, other] = ["a", "b"].map((ending) => ({ properties: { text: text(ending) } }));
  await joinery.post([impression("shown", T, one), impression("other", T, other), click("other", T)]);
  await joinery.clicks(20_000);
  expect(await joinery.valuesAt(T + 10 * MINUTE, { ...BOOK, ...one })).toEqual({
    alike: 20_000,
    kinds: 2,
    final: "😀".repeat(1000),
    latest: Array(2).fill("😀".repeat(1000)),
  });
});

test("an extreme number affects only its own key's sum, and only inside its window", async () => {
  const sum = { entity: "item", aggregate: "sum", of: "properties.n", window: { sliding: "1h" } };
  const joinery = await start([aggregate("total", sum), aggregate("mean", { ...sum, aggregate: "avg" })]);
  const post = (item_id, time, n) =>
    joinery.at(time).post(outcome(`${item_id} ${n}`, time, { item_id, properties: { n } }));
  for (const n of [1e20, -1e100, 5e-324]) await post("book", T, n);
  await post("pen", T, 0.25);
  expect(await valuesOf(await joinery.at(T + 1).catchUp(), ["total"], { item_id: "pen" })).toEqual({ total: 0.25 });
  await post("book", T + 30 * MINUTE, 0.5);
  await joinery.post(impression("first", T + 30 * MINUTE));
  expect(await joinery.valuesAt(T + HOUR + 5 * MINUTE, BOOK)).toEqual({ total: 0.5, mean: 0.5 });
});
