import { expect, test } from "vitest";
import { by, feed, impression, LATER, on } from "../support/events.ts";
import { KEYS, startJoinery } from "../support/harness.ts";
import { tablesHolding } from "../support/person.ts";

const T = on("10:00");

test("dropped properties, addresses, raw user ids and keys reach no table and no log", async () => {
  const joinery = await startJoinery(feed({}, { drop_properties: ["email", "home.street"] }));
  const properties = { email: "private@x", home: { street: "private road", city: "Oslo" } };
  const { key } = await joinery.call("/v1/keys/web", { role: "client" });
  const events = [
    impression("good", T, { ...by("raw-user"), properties }),
    impression("bad", T, { ...by("raw-user"), properties, position: -1 }),
    impression("typo", T, { usr: "raw-user", consent: true, propertes: properties }),
  ];
  await joinery.at(T).post(events, { key, headers: { "x-forwarded-for": "203.0.113.9" } });
  await joinery.post(events, { key: `${key}x` });
  await joinery.at(LATER).call("/v1/datasets/feed@1/revisions");
  await joinery.get("/v1/tail?user_id=raw-user", KEYS.admin);
  await joinery.call("/v1/erasures", { user_ids: ["raw-user-2"], wait: false });

  expect(await joinery.examples()).toMatchObject([{ properties: '{"home":{"city":"Oslo"}}' }]);
  const secrets = ["private", "raw-user", "203.0.113.9", "127.0.0.1", key, ...Object.values(KEYS)];
  expect(await tablesHolding(joinery.project, secrets)).toEqual([]);
  expect(secrets.filter((secret) => joinery.logged.join().includes(secret))).toEqual([]);
  expect(await joinery.rows("SELECT DISTINCT producer FROM quarantine")).toEqual([{ producer: "web" }]);
});

test("a key's life from creation to revocation is audited by name, and survives a restart", async () => {
  const joinery = await startJoinery(feed());
  const { key } = await joinery.call("/v1/keys/notebook", { role: "reader" });
  for (const name of ["notebook", "admin", "import"])
    expect(await joinery.call(`/v1/keys/${name}`, { role: "reader" })).toMatchObject({ error: "conflict" });
  await joinery.at(T).build();
  const revision = "/v1/datasets/feed@1/revisions/1";
  expect((await joinery.get("/v1/audit", key)).statusCode).toBe(403);
  const headers = { authorization: `Bearer ${key}` };
  const { ticket } = (await joinery.app.inject({ method: "POST", url: `${revision}/tickets`, headers })).json();
  expect((await joinery.app.inject(`${revision}/examples?ticket=${ticket}`)).statusCode).toBe(200);
  await joinery.at(T + 1).call("/v1/keys/notebook/revocation");
  await joinery.at(T + 2).call("/v1/keys/client/revocation");
  expect((await joinery.get(revision, key)).statusCode).toBe(401);
  expect(
    (await joinery.at(T + 3).get("/v1/audit?limit=4", KEYS.admin))
      .json()
      .entries.map(({ actor, action }) => `${actor}: ${action}`),
  ).toEqual([
    "admin: GET /v1/audit",
    "admin: POST /v1/keys/client/revocation",
    "admin: POST /v1/keys/notebook/revocation",
    "notebook: pull feed@1 revision 1",
  ]);

  await joinery.stop();
  const restarted = await startJoinery(feed(), { database: joinery.database });
  expect(await restarted.post(impression("a", T), { key: KEYS.client })).toMatchObject({ status: 401 });
  const { keys } = (await restarted.get("/v1/keys", KEYS.admin)).json();
  expect(keys.filter(({ revoked_at }) => revoked_at).map(({ name }) => name)).toEqual(["client", "notebook"]);
});
