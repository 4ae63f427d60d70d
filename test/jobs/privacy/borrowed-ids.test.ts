// @module-tag slow

import { expect, test } from "vitest";
import { by, click, column, DAY, feed, impression, MINUTE, outcome, prediction } from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";
import { erase, failAt, requestErasure, storedIds, T } from "../../support/person.ts";

const PUBLIC = { key: KEYS.client };
const others = [
  impression("bobs", T, { ...by("bob", "bob-session"), request_id: "bob-request" }),
  impression("bobs-before-login", T, by(undefined, "bob-session")),
  prediction("bobs-scores", T - 1, [{ item_id: "book" }], { request_id: "bob-request" }),
  click("bobs", T + MINUTE),
  impression("guests", T, { ...by(undefined, "guest-session"), request_id: "guest-request" }),
  prediction("guests-scores", T - 1, [{ item_id: "book" }], { request_id: "guest-request" }),
  click("guests", T + MINUTE),
  impression("bare", T, { request_id: "bare-request" }),
];
const idsOf = (events) => events.map(({ id }) => id).sort();

/** Events of eve's, or of her session's, that bear the others' ids in every place that takes one. */
const borrowing = (round) =>
  [by("eve"), by(undefined, "eve-session")].flatMap((sender, index) => {
    const id = (name) => `eve-${round}-${index}-${name}`;
    return [
      ...["bobs", "guests", "bare"].flatMap((taken) => [
        impression(taken, T - 1, sender),
        outcome(id(taken), T - 1, { ...sender, action: "hide", impression_id: taken }),
        outcome(`click-${taken}`, T - 1, { ...sender, action: "hide", item_id: "book" }),
      ]),
      ...["bob", "guest", "bare"].flatMap((name) => [
        impression(id(`${name}-request`), T - 1, { ...sender, request_id: `${name}-request` }),
        impression(id(`${name}-rejected`), T - 1, { ...sender, request_id: `${name}-request`, position: -1 }),
      ]),
      impression(id("session"), T - 1, by("eve", "bob-session")),
      impression("guests", T - 1, by("eve", "guest-session")),
    ].filter((event) => event.id !== "click-bare");
  });

async function expectUnharmed(joinery) {
  await joinery.call("/v1/erasures/runs");
  const later = [click("bare", T + 2 * MINUTE), impression("cached", T, { request_id: "guest-request" })];
  await joinery.post(later, PUBLIC);
  expect(await storedIds(joinery)).toEqual(idsOf([...others, ...later]));
  expect(column(await joinery.examples(), "clicked")).toEqual({ bobs: 1, "bobs-before-login": 0, guests: 1, bare: 0 });
}

test.each([
  ["public", KEYS.client],
  ["server", KEYS.server],
])("sending others' ids with an erased person's, under the %s key, removes nothing of those others", async (_, key) => {
  const joinery = (await startJoinery(feed())).at(T + 5 * MINUTE);
  await joinery.post([...others, impression("eves", T, by("eve", "eve-session"))]);
  await joinery.at(T + 2 * DAY).build();
  await erase(joinery, "eve");
  await joinery.at(T + 3 * DAY).post(borrowing("after"), { key });
  await storedIds(joinery);
  await expectUnharmed(joinery);
  expect((await joinery.json("/v1/erasures")).erasures).toHaveLength(1);
});

test("erasing a person who had sent others' ids removes nothing of those others", async () => {
  const joinery = (await startJoinery(feed())).at(T + 5 * MINUTE);
  await joinery.post([...others, impression("eves", T, by("eve", "eve-session"))]);
  await joinery.at(T + 2 * DAY).build();
  await joinery.post(borrowing("before"), PUBLIC);
  await requestErasure(joinery, "eve");
  await joinery.at(T + 3 * DAY).post(impression("meanwhile", T, by("eve", "guest-session")), PUBLIC);
  await expectUnharmed(joinery);
});

test("an id that was sent with an erased person's can still be used by its real owner", async () => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post([impression("eves", T, { ...by("eve"), request_id: "cached" }), click("a", T), click("b", T)]);
  await erase(joinery, "eve");
  await joinery.at(T + MINUTE).post(impression("a", T, by("eve")), PUBLIC);
  await joinery.post(["b", "c"].map((id) => impression(id, T, by("eve"))));
  await storedIds(joinery);

  const owners = [impression("a", T, by("bob")), impression("b", T, by("bob")), impression("c", T), click("c", T)];
  await joinery.post([...owners, impression("shown-again", T + MINUTE, { request_id: "cached" })], PUBLIC);
  await joinery.call("/v1/erasures/runs");
  expect(await storedIds(joinery)).toEqual([...idsOf([...owners, click("a", T), click("b", T)]), "shown-again"]);
});

test("events that only the backend or a session ties to the person are erased", async () => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post([
    prediction("scores", T, [{ item_id: "book" }], by("eve")),
    outcome("bought", T, { ...by("eve"), impression_id: "led-to-purchase" }),
  ]);
  const sent = [
    impression("scored", T, { ...by(undefined, "unnamed"), request_id: "r1" }),
    impression("led-to-purchase", T),
    impression("before-login", T, by(undefined, "phone")),
    impression("after-login", T, by("eve", "phone")),
  ].flatMap((shown) => [shown, click(shown.id, T)]);
  await joinery.post(sent, PUBLIC);
  await erase(joinery, "eve");
  await joinery.at(T + DAY).post([...sent, impression("offline", T, by("eve")), click("offline", T)], PUBLIC);
  expect(await storedIds(joinery)).toEqual([]);
  expect(await joinery.rows("SELECT id FROM copies")).toEqual([]);
});

test("events that arrive during an erasure neither hold it up nor cost a guest theirs", async () => {
  const joinery = (await startJoinery({ features: [aggregate("clicks")] })).at(T);
  await joinery.post(impression("eves", T, { ...by("eve"), request_id: "cached" }));
  await joinery.catchUp();
  const { store } = joinery.project;
  const [{ use }, guests] = [store, []];
  // Posts just before each deletion, when the erasure has already found the shared request id.
  store.use = async (origin, work, node) => {
    if (origin === "delete") {
      guests.push(impression(`guest-${guests.length}`, T, { request_id: "cached" }));
      await joinery.post([guests.at(-1), outcome(`late-${guests.length}`, T, { impression_id: "eves" })], PUBLIC);
      if (guests.length % 2) await storedIds(joinery);
    }
    return use(origin, work, node);
  };
  expect(await erase(joinery, "eve")).toMatchObject({ verified_at: expect.any(String), removed: { events: 1 } });
  expect(await storedIds(joinery)).toEqual(idsOf(guests));
});

const SESSIONS = Array.from({ length: 21 }, (_, number) => `session-${number}`);
const asGuest = (session, time = T) => impression(`guest-in-${session}`, time, by(undefined, session));
const signedIn = (session, time = T) => impression(`eve-in-${session}`, time, by("eve", session));

/** Gives the guests' events. Eve has also really signed in, a week after she first came. */
async function startWithGuests() {
  const joinery = (await startJoinery(feed())).at(T - 7 * DAY);
  await joinery.post(asGuest("own", T - 7 * DAY), PUBLIC);
  await joinery.at(T - 1).post(signedIn("own", T - 1), PUBLIC);
  const guests = SESSIONS.map((session) => asGuest(session));
  await joinery.at(T).post(guests, PUBLIC);
  return { joinery, guests };
}

test("one request that names a person in many guests' sessions costs the guests nothing, also after a crash", async () => {
  const { joinery, guests } = await startWithGuests();
  const claims = SESSIONS.map((session) => signedIn(session));
  await joinery.at(T + MINUTE).post(claims, PUBLIC);
  await joinery.at(T + 2 * DAY).build();
  const mend = failAt(joinery, "ALTER TABLE `examples");
  expect(await erase(joinery, "eve")).toMatchObject({ error: "failed" });
  mend();
  await joinery.call("/v1/erasures/runs");
  expect(await storedIds(joinery)).toEqual(idsOf(guests));
  expect(Object.keys(column(await joinery.examples(), "clicked")).sort()).toEqual(idsOf(guests));
  const [{ warnings }] = (await joinery.json("/v1/erasures")).erasures;
  expect(warnings).toEqual([expect.stringContaining("21 sessions")]);
});

test("naming a person in many sessions that ended over a day ago costs the guests nothing", async () => {
  const { joinery, guests } = await startWithGuests();
  await joinery.at(T + 2 * DAY).post(asGuest("today", T + 2 * DAY), PUBLIC);
  for (const [number, session] of [...SESSIONS, "today"].entries())
    await joinery.at(T + 2 * DAY + number + 1).post(signedIn(session), PUBLIC);
  await erase(joinery, "eve");
  expect(await storedIds(joinery)).toEqual(idsOf(guests));
});

test.each([
  ["one after the other", SESSIONS.map((session) => [signedIn(session)]), KEYS.client],
  ["as the backend reports at once", [SESSIONS.map((session) => signedIn(session))], KEYS.server],
])("a person who signs in to many sessions, %s, is erased whole", async (_, requests, key) => {
  const { joinery } = await startWithGuests();
  for (const [number, events] of requests.entries()) await joinery.at(T + MINUTE + number).post(events, { key });
  const offline = SESSIONS.flatMap((session) => [asGuest(`offline-${session}`), signedIn(`offline-${session}`)]);
  await joinery.at(T + 3 * DAY).post(offline, PUBLIC);
  expect(await erase(joinery, "eve")).toMatchObject({ warnings: [] });
  expect(await storedIds(joinery)).toEqual([]);
});

test("a guest keeps their outcomes when the person took their impression's id first", async () => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post(impression("taken", T, by("eve")), PUBLIC);
  const guest = by(undefined, "guest-session");
  await joinery.at(T + 1).post([impression("taken", T, guest), click("taken", T, guest)], PUBLIC);
  await erase(joinery, "eve");
  expect(await storedIds(joinery)).toEqual(["click-taken"]);
  expect(await joinery.rows("SELECT session_id FROM copies")).toEqual([{ session_id: "guest-session" }]);
});
