import { expect, test } from "vitest";
import { toRow } from "../../../lib/events/row.ts";
import { impression, price } from "../../support/events.ts";

const TIMES = { eventTime: 2, deviceTime: 1, receivedAt: 3, arrivalAssumed: false };
const ARRIVAL = { event_time: 2, device_time: 1, received_at: 3, producer: "app", schema_version: 1 };
const rowOf = (event) => toRow(event, TIMES, "app", (user) => `hash of ${user}`);

test("a row keeps null only for the fields whose null is part of generated ids", () => {
  const measures = { position: null, propensity: null, visible_fraction: null, visible_ms: null };
  const others = { score: null, request_id: null, user_id: null, inputs: null, context: null, schema_version: null };
  expect(rowOf(impression("i", 1, { ...measures, ...others }))).toEqual({
    ...{ type: "impression", id: "i", item_id: "book", consent: true },
    ...ARRIVAL,
    ...measures,
  });
});

test("without consent a row has no user, session, properties or inputs", () => {
  const personal = { user_id: "ana", session_id: "s", properties: { a: 1 }, inputs: { b: 2 }, inputs_ref: "ref" };
  expect(rowOf(impression("i", 1, { ...personal, consent: false, context: { surface: "home" } }))).toEqual({
    ...{ type: "impression", id: "i", item_id: "book", position: 0, surface: "home", consent: false },
    ...ARRIVAL,
  });
});

test.each([
  ["user", true, "hash of k"],
  ["session", true, "k"],
  ["user", false, undefined],
  ["session", false, undefined],
  ["item", false, "k"],
])("an attribute of a %s with consent %s has the key %s", (entity, consent, key) => {
  expect(rowOf(price("p", 1, 5, { entity, key: "k", consent })).key).toBe(key);
});
