import { describe, expect, test } from "vitest";
import { parseConfig } from "../../../../lib/config/config.ts";
import { admit } from "../../../../lib/events/admit.ts";
import { sentence } from "../../../../lib/json/schema-errors.ts";
import { EVENT_TYPES } from "../../../../schemas/index.ts";
import { by, DAY, HOUR, impression, MINUTE, on, prediction, price } from "../../../support/events.ts";

const NOW = on("10:00");
const LIVE = { now: NOW, producer: "test", allowedTypes: EVENT_TYPES, correction: 0, bytes: Infinity, imported: false };

function admitted(event, delivery = {}, settings = {}) {
  const config = parseConfig({ name: "joinery.yaml", text: JSON.stringify(settings) });
  const { row, rejection } = admit(event, { ...LIVE, ...delivery }, { config, hashUser: (id) => `hash of ${id}` });
  return row ?? { code: rejection.code, message: sentence(rejection) };
}

describe("clock correction", () => {
  const shown = NOW - HOUR;

  test.each([
    ["ahead", DAY],
    ["behind", -DAY],
  ])("sent_at corrects a device whose clock is a day %s", (_, error) => {
    expect(admitted(impression("a", shown + error, { sent_at: NOW + error }))).toMatchObject({
      device_time: shown + error,
      event_time: shown,
      received_at: NOW,
    });
  });

  test.each([
    [2 * MINUTE, 0],
    [2 * MINUTE + 1, 2 * MINUTE + 1],
  ])("only more than two minutes in transit count as a wrong clock: %i ms", (transit, correction) => {
    expect(admitted(impression("a", shown, { sent_at: NOW - transit })).event_time).toBe(shown + correction);
  });

  test("clock_offset_ms wins over sent_at", () => {
    expect(admitted(impression("a", shown, { clock_offset_ms: -HOUR, sent_at: NOW + DAY })).event_time).toBe(
      shown - HOUR,
    );
  });

  test("a batch's correction applies only to events without a hint of their own", () => {
    const timeOf = (fields) => admitted(impression("a", shown, fields), { correction: -DAY }).event_time;
    expect([timeOf({}), timeOf({ sent_at: NOW })]).toEqual([shown - DAY, shown]);
  });

  test("a time up to 48 hours ahead becomes the time of arrival", () => {
    expect(admitted(impression("a", NOW + 2 * DAY))).toMatchObject({ device_time: NOW + 2 * DAY, event_time: NOW });
  });

  test("an import uses sent_at only together with received_at", () => {
    const timeOf = (fields) =>
      admitted(impression("a", shown, { sent_at: shown, ...fields }), { imported: true }).event_time;
    expect([timeOf({}), timeOf({ received_at: shown + 10 * MINUTE })]).toEqual([shown, shown + 10 * MINUTE]);
  });

  test("an imported event without received_at counts as received when it happened", () => {
    expect(admitted(impression("a", shown), { imported: true }).received_at).toBe(shown);
  });

  test.each([
    ["is more than 48 hours after it was received", { time: NOW + 2 * DAY + 1 }],
    ["looks like seconds", { time: NOW / 1000 }],
    ["if it is in microseconds", { time: NOW * 1000 }],
    ["once the device's clock is corrected", { clock_offset_ms: -30 * 365 * DAY }],
  ])("a time is rejected with the words %j", (words, fields) => {
    expect(admitted(impression("a", NOW, fields))).toEqual({ code: "time", message: expect.stringContaining(words) });
  });
});

describe("consent", () => {
  test.each([
    ["the event", { consent: true }, { consent: false }, false],
    ["its batch", {}, { consent: true }, false],
    ["default_consent", {}, {}, true],
  ])("a user's id is kept, hashed, when the nearest answer is a yes from %s", (_, own, batch, default_consent) => {
    expect(admitted(impression("a", NOW, { user_id: "ana", ...own }), batch, { default_consent }).user_id).toBe(
      "hash of ana",
    );
  });

  test("an event with a user and no answer is rejected", () => {
    expect(admitted(impression("a", NOW, { user_id: "ana" })).code).toBe("consent");
  });

  test("without consent a row holds nothing personal", () => {
    const row = admitted(
      impression("a", NOW, { ...by("private", "private"), consent: false, properties: { a: "private" } }),
    );
    expect(row).toMatchObject({ id: "a", consent: false });
    expect(JSON.stringify(row)).not.toContain("private");
  });
});

test("an event's context is laid over its batch's", () => {
  const batch = { context: { platform: "ios", surface: "home" } };
  expect(admitted(impression("a", NOW, { context: { surface: "search", platform: null } }), batch)).toMatchObject({
    platform: "ios",
    surface: "search",
  });
});

test("a type that the key may not send is rejected", () => {
  expect(admitted(prediction("p", NOW, []), { allowedTypes: ["impression", "outcome"] }).code).toBe("not_allowed");
});

test("a missing field is reported with its likely misspelling", () => {
  const { item_id, ...rest } = impression("a", NOW);
  expect(admitted({ ...rest, itemId: item_id }).message).toBe(
    'item_id is required (and "itemId" is not a known field)',
  );
});

test.each(["User", "users", "user_id"])(
  "the entity %s is rejected, since its key would be stored unhashed",
  (entity) => {
    expect(admitted(price("p", NOW, 1, { entity }))).toMatchObject({
      code: "schema",
      message: expect.stringMatching(/^entity must be/),
    });
  },
);
