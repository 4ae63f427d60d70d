import { expect, test } from "vitest";
import { by, click, DAY, feed, impression, outcome } from "../../support/events.ts";
import { aggregate, valuesOf } from "../../support/features.ts";
import { KEYS, startJoinery, writeTemp } from "../../support/harness.ts";
import { attribute } from "../../support/loads.ts";
import { erase, eventsOf, failAt, rejectedOf, requestErasure, storedIds, T } from "../../support/person.ts";

const features = [
  attribute("bio", { entity: "user", type: "text" }),
  attribute("mood", { entity: "session", type: "text" }),
  aggregate("fans", { entity: "item", aggregate: "list", of: "user_id" }),
];
const NAMES = features.map(({ name }) => name);
const everythingOf = (user) => ({ user_id: user, session_id: `${user}-session`, item_id: "book" });

test("while an erasure waits, reads by key withhold the person and serve everyone else", {
  tags: ["slow"],
}, async () => {
  const joinery = (await startJoinery({ features })).at(T + DAY);
  await joinery.post(["zelda", "bob"].flatMap((user) => eventsOf(user)));
  await joinery.at(T + DAY + 1).catchUp();
  expect(await valuesOf(joinery, NAMES, everythingOf("zelda"))).toMatchObject({ bio: "zelda-bio", mood: "zelda-mood" });

  const { id } = await requestErasure(joinery, "zelda");
  const fans = [joinery.project.hashUser("bob")];
  expect(await valuesOf(joinery, NAMES, everythingOf("zelda"))).toEqual({ bio: null, mood: null, fans });
  expect(await valuesOf(joinery, NAMES, everythingOf("bob"))).toEqual({ bio: "bob-bio", mood: "bob-mood", fans });
  const moodOf = async (user) => (await valuesOf(joinery, ["mood"], { session_id: `${user}-session` })).mood;
  expect(await moodOf("zelda")).toBeNull();
  await expect.poll(() => moodOf("bob"), { timeout: 60_000 }).toBe("bob-mood");
  expect(await moodOf("zelda")).toBeNull();
  const attributesOf = async (entity, key) => (await joinery.call("/v1/attributes/read", { entity, key })).values;
  expect(await attributesOf("user", "bob")).toEqual({ bio: "bob-bio" });
  expect(await attributesOf("session", "bob-session")).toEqual({ mood: "bob-mood" });
  expect(await joinery.json(`/v1/erasures/${id}`)).toMatchObject({ verified_at: null });

  expect(await attributesOf("session", "zelda-session")).toEqual({});
  expect(await attributesOf("user", "zelda")).toEqual({});
  // What they do afterwards is served again.
  await joinery.at(T + 2 * DAY).post({ ...eventsOf("zelda", T + 2 * DAY)[6], id: "new", values: { bio: "back" } });
  expect(await valuesOf(await joinery.at(T + 3 * DAY).catchUp(), ["bio"], { user_id: "zelda" })).toEqual({
    bio: "back",
  });
});

test("another process withholds the person until its own memory has been loaded again", {
  tags: ["slow"],
}, async () => {
  const settings = { features: features.slice(0, 1) };
  const first = (await startJoinery(settings, { env: { REDIS_URL: "" } })).at(T);
  const second = (await startJoinery(settings, { database: first.database, env: { REDIS_URL: "" } })).at(T);
  await first.post(eventsOf("zelda"));
  await first.query("SELECT 1");
  expect(await valuesOf(await second.at(T + 1).catchUp(), ["bio"], { user_id: "zelda" })).toEqual({ bio: "zelda-bio" });
  await erase(first, "zelda");
  expect(await valuesOf(second.at(T + DAY), ["bio"], { user_id: "zelda" })).toEqual({ bio: null });
});

test("after an erasure has failed halfway, no route gives out rows until it is finished", {
  tags: ["slow"],
}, async () => {
  const joinery = (await startJoinery(feed({}, { retention: { sample: { share: 1, keep: "1825d" } } }))).at(T + DAY);
  await joinery.post(["zelda", "bob"].flatMap((user) => [...eventsOf(user), ...rejectedOf(user)]));
  await joinery.at(T + 3 * DAY).build();
  const examples = "/v1/datasets/feed@1/revisions/1/examples?format=ndjson";
  const listings = [examples, `${examples}&sample=true`, "/v1/tail", "/v1/quarantine"];
  for (const url of listings) expect((await joinery.get(url)).body, url).toContain("zelda");

  const mend = failAt(joinery, "ALTER TABLE `events");
  expect(await erase(joinery, "zelda")).toMatchObject({ error: "failed" });
  mend();
  // Each further try fails at once.
  const mendAgain = failAt(joinery, "INSERT INTO tombstones");
  const trace = "/v1/trace?impression_id=zelda-shown";
  for (const url of [...listings, trace, "/v1/backup", "/v1/datasets/feed@1/revisions/1"])
    expect((await joinery.get(url, KEYS.admin)).statusCode, url).toBe(503);
  expect(await joinery.call("/v1/access", { user_id: "zelda" })).toMatchObject({ error: "unavailable" });
  expect((await joinery.get("/v1/health")).statusCode).toBe(200);

  mendAgain();
  for (const url of listings) {
    const { body } = await joinery.get(url);
    expect([body.includes("zelda"), body.includes("bob")], url).toEqual([false, true]);
  }
  expect((await joinery.get(trace)).statusCode).toBe(404);
});

test("a backup that is asked for while an erasure waits holds no row of the person", { tags: ["slow"] }, async () => {
  const first = (await startJoinery()).at(T);
  await first.post([impression("hers", T, by("zelda")), click("hers", T), impression("his", T, by("bob"))]);
  await requestErasure(first, "zelda");
  const file = writeTemp("backup.tar", (await first.get("/v1/backup", KEYS.admin)).rawPayload);

  // Without this, the restore would apply a pending request, and hide that the file held them.
  const second = (await startJoinery()).at(T);
  failAt(second, "ALTER TABLE `events");
  await second.restore(file);
  expect(await storedIds(second)).toEqual(["his"]);
});

const COPYING = [
  aggregate("queries", { entity: "item", aggregate: "list", of: "properties.query", type: "text" }),
  aggregate("last_query", { entity: "item", aggregate: "last", of: "impression.properties.query", type: "text" }),
  aggregate("visits", { entity: "item", aggregate: "list", of: "session_id" }),
  aggregate("fans", { entity: "item", aggregate: "list", of: "user_id" }),
  aggregate("stand_in", {
    entity: "item",
    aggregate: "list",
    of: "user_id",
    freshness: { target: "1s", basis: "value", fallback: { substitute: "fans" } },
  }),
  aggregate("in_session", { entity: "session", aggregate: "list", of: "properties.query", type: "text" }),
];
const BOBS_QUERIES = ["bob secret", "bob secret"];
const copiedValues = (joinery) =>
  valuesOf(
    joinery,
    COPYING.map(({ name }) => name),
    { item_id: "book", user_id: "bob", session_id: "kiosk" },
  );

async function startWithCopiedValues() {
  const joinery = (await startJoinery({ features: COPYING })).at(T + DAY);
  const atKiosk = ["bob", "zelda"].map((user) =>
    outcome(`${user}-kiosk`, T, { ...by(user, "kiosk"), item_id: "pen", properties: { query: `${user} here` } }),
  );
  await joinery.post([...eventsOf("bob"), ...eventsOf("zelda", T + 1), ...atKiosk]);
  const values = await copiedValues(await joinery.at(T + DAY + 1).catchUp());
  for (const name of ["queries", "last_query", "visits", "in_session"]) expect(`${values[name]}`).toContain("zelda");
  return joinery;
}

test("while an erasure waits, no list, latest value or substitute gives what the person's events said", {
  tags: ["slow"],
}, async () => {
  const joinery = await startWithCopiedValues();
  const [bob, zelda] = ["bob", "zelda"].map(joinery.project.hashUser);
  await requestErasure(joinery, "zelda");
  const late = click("offline", T, { ...by("zelda"), item_id: "book", properties: { query: "zelda offline" } });
  await expect.poll(async () => (await copiedValues(joinery)).queries, { timeout: 60_000 }).toEqual(BOBS_QUERIES);
  await joinery.at(T + DAY + 2).post(late);
  const values = await copiedValues(await joinery.at(T + DAY + 3).catchUp());
  expect(JSON.stringify(values)).not.toMatch(new RegExp(`zelda|${zelda}`));
  expect(values).toMatchObject({ queries: BOBS_QUERIES, last_query: null, in_session: ["bob here"] });
  for (const name of ["fans", "stand_in"]) expect(values[name]).toContain(bob);
});

test("after an erasure has failed halfway, lists that may hold the person's text are withheld", {
  tags: ["slow"],
}, async () => {
  const joinery = await startWithCopiedValues();
  const mend = failAt(joinery, "ALTER TABLE `quarantine");
  await joinery.post(rejectedOf("zelda"));
  expect(await erase(joinery, "zelda")).toMatchObject({ error: "failed" });
  const values = await copiedValues(joinery);
  expect(JSON.stringify(values)).not.toContain("zelda");
  expect(values.queries).toBeNull();
  mend();
  await joinery.call("/v1/erasures/runs");
  expect(await copiedValues(joinery)).toMatchObject({ queries: BOBS_QUERIES, last_query: "bob secret" });
});

test("while an erasure waits, the attribute of the person's session is not served under another key", async () => {
  const hostMood = attribute("host_mood", {
    entity: "session",
    attribute: "mood",
    key: "properties.host",
    type: "text",
  });
  const joinery = (await startJoinery({ features: [hostMood] })).at(T + DAY);
  await joinery.post(["zelda", "bob"].flatMap((user) => eventsOf(user)));
  await joinery.at(T + DAY + 1).catchUp();
  const moodOf = async (user) =>
    (await valuesOf(joinery, ["host_mood"], { properties: { host: `${user}-session` } })).host_mood;
  expect(await moodOf("zelda")).toBe("zelda-mood");
  await requestErasure(joinery, "zelda");
  expect(await moodOf("zelda")).toBeNull();
  await expect.poll(() => moodOf("bob"), { timeout: 60_000 }).toBe("bob-mood");
  expect(await moodOf("zelda")).toBeNull();
});
