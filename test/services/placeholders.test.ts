import { expect, test } from "vitest";
import {
  by,
  CLICKED,
  column,
  feed,
  impression,
  LATER,
  MINUTE,
  on,
  outcome,
  prediction,
  price,
} from "../support/events.ts";
import { aggregate } from "../support/features.ts";
import { KEYS, startJoinery } from "../support/harness.ts";

const T = on("00:00");
const SPELLINGS = [
  ...["NaN", "nan", "None", "null", "NULL", "undefined", "Undefined", "<NA>", "[object Object]", "\\N"],
  "00000000-0000-0000-0000-000000000000",
];

test("strangers who send the user undefined do not label each other's impressions", async () => {
  const bought = { ...CLICKED, action: "purchase", attribution: "last_touch" };
  const joinery = await startJoinery(feed({ labels: { bought } }));
  const purchase = (id, who) => outcome(id, T + MINUTE, { action: "purchase", item_id: "book", ...who });
  await joinery
    .at(T + MINUTE)
    .post(
      [
        ...["s1", "s2", "s3"].map((session) => impression(session, T, by("undefined", session))),
        purchase("stranger", by("undefined", "s4")),
        impression("ana", T, by("ana")),
        purchase("own", by("ana")),
      ],
      { key: KEYS.client },
    );
  await joinery.at(LATER).build();
  const examples = await joinery.examples();
  expect(column(examples, "bought")).toEqual({ s1: 0, s2: 0, s3: 0, ana: 1 });
  expect(column(examples, "user_id")).toMatchObject({ s1: null, s2: null, s3: null });
});

test("a placeholder as a user, session, request or impression id counts as absent", async () => {
  const joinery = await startJoinery();
  const events = SPELLINGS.flatMap((id, index) => [
    impression(index, T, { user_id: id, session_id: id, request_id: id }),
    outcome(index, T, { impression_id: id }),
  ]);
  expect(await joinery.post(events)).toMatchObject({ accepted: events.length });
  expect(
    await joinery.query("SELECT DISTINCT user_id, session_id, request_id, impression_id FROM current_events"),
  ).toEqual([{ user_id: null, session_id: null, request_id: null, impression_id: null }]);
});

test("an id that only resembles a placeholder, and an item or action of that name, stay as they are", async () => {
  const joinery = await startJoinery({ user_ids: "as_sent" });
  const fields = { user_id: "nancy", session_id: "null-1", impression_id: "0", item_id: "None", action: "null" };
  await joinery.post([outcome("N", T, { ...fields, consent: true }), price("p", T, 1, { key: "None" })]);
  expect(await joinery.query("SELECT * FROM outcomes")).toMatchObject([fields]);
  expect(await joinery.query("SELECT key FROM attributes")).toEqual([{ key: "None" }]);
});

test("an event is rejected if an id that it needs is a placeholder", async () => {
  const joinery = await startJoinery({ default_consent: true });
  const reply = await joinery.post([
    impression("undefined", T),
    prediction("p", T, [], { request_id: "None" }),
    price("u", T, 1, { entity: "user", key: "NaN" }),
    price("s", T, 1, { entity: "session", key: "null" }),
  ]);
  expect(reply.rejected).toMatchObject([
    { id: "undefined", field: "id", message: 'id is required, and "undefined" is a placeholder, not an id' },
    { field: "request_id" },
    { field: "key" },
    { field: "key" },
  ]);
});

test("erasing a person does not follow a placeholder to strangers' events or rejections", {
  tags: ["slow"],
}, async () => {
  const joinery = await startJoinery();
  const guest = { session_id: "undefined", consent: true };
  await joinery.post([
    impression("ana", T, by("ana", "undefined")),
    impression("ana-rejected", T, { ...by("ana", "undefined"), position: -1 }),
    impression("own-rejected", T, { ...by("ana", "s1"), position: -1 }),
    impression("own-unnamed", T, { ...by("null", "s1"), position: -1 }),
    impression("guest", T, guest),
    impression("guest-rejected", T, { ...guest, position: -1 }),
  ]);
  await joinery.at(T + MINUTE).call("/v1/erasures", { user_ids: ["ana"], wait: true });
  expect(await joinery.query("SELECT id FROM impressions")).toEqual([{ id: "guest" }]);
  expect(await joinery.query("SELECT event_id FROM quarantine")).toEqual([{ event_id: "guest-rejected" }]);
});

test("a read of features for a placeholder is a read without a user", async () => {
  const joinery = await startJoinery({ features: [aggregate("clicks")] });
  await joinery.post([outcome("a", T, by("undefined")), outcome("b", T, by("ana"))]);
  await joinery.at(T + MINUTE).catchUp();
  const { rows } = await joinery.read(["clicks"], [{ user_id: "undefined" }, {}, { user_id: "ana" }]);
  expect(rows.map(({ clicks }) => clicks.value)).toEqual([null, null, 1]);
});
