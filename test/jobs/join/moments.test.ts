// @module-tag slow

import { expect, test } from "vitest";
import {
  by,
  click,
  column,
  DAY,
  feed,
  HOUR,
  impression,
  LATER,
  MINUTE,
  on,
  prediction,
  price,
  SECOND,
} from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const HISTORY = aggregate("history", { aggregate: "list", of: "item_id", limit: 5 });
const withHistory = (settings = {}) => feed({ features: ["history"] }, { features: [HISTORY], ...settings });
const shown = (id, time, fields = {}) => impression(id, time, { ...by("u"), item_id: id, request_id: "r1", ...fields });
const historiesOf = async (joinery) => column(await joinery.examples(), "history");

test("a click on a request's first item is not in the features of its later ones", async () => {
  const joinery = await startJoinery(withHistory());
  await joinery.load([
    ...[shown("a", T), click("a", T + 5 * SECOND), shown("b", T + 30 * SECOND)],
    ...[shown("lastOfSession", T + 12 * HOUR), shown("tooLate", T + 24 * HOUR + 1)],
    shown("otherRequest", T + 30 * SECOND, { request_id: "r2" }),
    shown("noRequest", T + 30 * SECOND, { request_id: undefined }),
    shown("otherUser", T - HOUR, by("v")),
    ...[shown("rescored", T + MINUTE), prediction("p", T + 50 * SECOND, [{ item_id: "rescored" }])],
  ]);
  await joinery.at(LATER).build();
  expect(await historiesOf(joinery)).toEqual({
    ...{ a: [], b: [], lastOfSession: [], otherUser: [] },
    ...{ tooLate: ["a"], otherRequest: ["a"], noRequest: ["a"], rescored: ["a"] },
  });
  expect((await joinery.json("/v1/trace?impression_id=b")).datasets).toMatchObject([
    { moment: "2026-03-01T10:00:00.000Z", features: { history: { value: [] } } },
  ]);
});

test("examples are rebuilt when the first impression of their request changes", async () => {
  const settings = withHistory();
  const joinery = await startJoinery(settings);
  const first = shown("first", T - HOUR, { visible_ms: 10 });
  await joinery.load([shown("a", T, { request_id: "r0" }), click("a", T), shown("b", T + 3 * HOUR)]);
  async function historyOfB(options = {}) {
    await joinery.at(LATER).build(options);
    return (await historiesOf(joinery)).b;
  }
  expect(await historyOfB()).toEqual(["a"]);
  await joinery.load([first]);
  expect(await historyOfB()).toEqual([]);
  expect(await historyOfB({ settings: withHistory({ session_max: "3h" }) })).toEqual(["a"]);
  expect(await historyOfB()).toEqual([]);
  await joinery.call("/v1/imports/undo");
  expect(await historyOfB()).toEqual(["a"]);
});

test("an erased impression no longer sets the feature time of guests who share its request", async () => {
  const joinery = await startJoinery(feed({ features: ["item_price"] }));
  const guest = (id, time, session) => impression(id, time, { ...by(undefined, session), request_id: "cached" });
  await joinery.load([
    ...[price("old", T - HOUR, 10), price("new", T + HOUR, 20)],
    ...[guest("beforeLogin", T, "eves"), impression("afterLogin", T + MINUTE, by("eve", "eves"))],
    ...[guest("stranger", T + 3 * HOUR, "second"), guest("another", T + 3 * HOUR, "third")],
  ]);
  await joinery.at(LATER).build();
  expect(column(await joinery.examples(), "item_price")).toMatchObject({ stranger: 10 });
  await joinery.call("/v1/erasures", { user_ids: ["eve"] });
  await joinery.build();
  expect(column(await joinery.examples(), "item_price")).toEqual({ stranger: 20, another: 20 });
});

test("an example whose request began among expired events is left out", async () => {
  const joinery = await startJoinery(withHistory());
  const midnight = on("00:00") + DAY;
  await joinery.load([shown("old", T, { request_id: "r0" }), shown("a", midnight - MINUTE), click("a", midnight - 1)]);
  await joinery.load([shown("b", midnight + MINUTE), shown("next", midnight + MINUTE, { request_id: "r2" })]);
  await joinery.at(midnight + 365 * DAY + HOUR).call("/v1/retention/runs");
  await joinery.build();
  expect(await historiesOf(joinery)).toEqual({ next: ["a"] });
});
