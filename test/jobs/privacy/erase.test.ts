import { existsSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { streamBackup } from "../../../jobs/backup/backup.ts";
import { by, click, column, DAY, feed, HOUR, impression, prediction } from "../../support/events.ts";
import { valuesOf } from "../../support/features.ts";
import { KEYS, startJoinery, writeTemp } from "../../support/harness.ts";
import { erase, eventsOf, personalSettings, rejectedOf, storedIds, T, tablesHolding } from "../../support/person.ts";

const manifestOf = (joinery, revision) => joinery.json(`/v1/datasets/feed@1/revisions/${revision}`);
const later = impression("later", T + 3 * HOUR, by("bob"));

async function populate(joinery, users) {
  await joinery.at(T - DAY).call("/v1/snapshots/catalog/loads");
  await joinery.load([...users.flatMap((user) => eventsOf(user)), later]);
  await joinery.at(T + DAY).post(users.flatMap((user) => [...rejectedOf(user), ...eventsOf(user)]));
  await joinery.build({ sliceRows: 2 });
  await joinery.catchUp();
  for (const user of users)
    await joinery.read(["bio", "searches"], [{ user_id: user, session_id: `${user}-session` }], `${user}-request`);
  await joinery.features.flush();
}

test("after an erasure the store is as if the person had never come", { tags: ["slow"] }, async () => {
  const joinery = await startJoinery(personalSettings(["zelda", "bob"]));
  const traces = ["zelda", joinery.project.hashUser("zelda")];
  await populate(joinery, ["zelda", "bob"]);
  await joinery.get("/v1/datasets/feed@1/revisions/1/examples");
  const [before, built, leftOver] = [await joinery.examples(), await manifestOf(joinery, 1), await joinery.pull()];
  expect(await tablesHolding(joinery.project, traces)).toEqual(
    expect.arrayContaining([
      "baseline_values",
      "copies",
      "events",
      "examples_feed",
      "feature_fallbacks",
      "feature_requests",
      "feature_samples",
      "quarantine",
    ]),
  );

  const headers = { authorization: `Bearer ${KEYS.admin}` };
  const { body } = await joinery.app.inject({
    method: "POST",
    url: "/v1/access",
    headers,
    payload: { user_id: "zelda" },
  });
  const receipt = await erase(joinery, "zelda");
  expect(receipt).toMatchObject({
    verified_at: "2026-03-02T10:00:00.000Z",
    removed: { events: 9, copies: 8, quarantine: 5 },
    downloads: [{ dataset: "feed@1", revision: 1, pulled_by: ["reader"], held_them: true }],
  });
  // Two rejected events are not certainly the person's, so erasure removes them but the access export leaves them out.
  expect(body.trim().split("\n")).toHaveLength(Object.values(receipt.removed).reduce((a, b) => a + b) - 2);
  expect([body.includes("zelda secret"), body.includes("bob")]).toEqual([true, false]);
  expect(await tablesHolding(joinery.project, traces)).toEqual([]);
  expect(await tablesHolding(joinery.project, ["bob-usr"])).toEqual(["quarantine"]);
  expect(traces.filter((text) => JSON.stringify([receipt, joinery.logged]).includes(text))).toEqual([]);
  expect(existsSync(leftOver)).toBe(false);
  expect(
    await valuesOf(joinery, ["bio", "segment", "searches", "item_fans"], { user_id: "zelda", item_id: "book" }),
  ).toEqual({
    bio: null,
    segment: null,
    searches: [],
    item_fans: 1,
  });

  expect(await joinery.examples()).toEqual(before.filter(({ impression_id }) => !impression_id.includes("zelda")));
  const amended = await manifestOf(joinery, 1);
  expect(amended).toMatchObject({
    rows: 3,
    positives: { clicked: 2 },
    altered: [{ by: "erasure", rows_removed: 2 }],
  });
  expect(amended.checksum).not.toBe(built.checksum);

  const without = await startJoinery(personalSettings(["bob"]));
  await populate(without, ["bob"]);
  expect(await joinery.build()).toMatchObject({ checksum: (await manifestOf(without, 1)).checksum, altered: [] });
  expect(column(await joinery.examples(), "item_clicks").later).toBe(column(before, "item_clicks").later / 2);

  // Nothing brings them back: a retry, a late click, a file, or the warehouse's next snapshot.
  await joinery
    .at(T + 2 * DAY)
    .post([...eventsOf("zelda"), ...rejectedOf("zelda"), click("zelda-shown", T + 2 * DAY, { id: "zelda-late" })]);
  expect(await joinery.load(eventsOf("zelda"))).toMatchObject({
    stored: 0,
    warnings: [expect.stringContaining("8 events")],
  });
  expect(await joinery.call("/v1/snapshots/catalog/loads")).toMatchObject({ keys: 1, changed: 0 });
  await joinery.query("SELECT 1");
  expect((await tablesHolding(joinery.project, traces)).filter((table) => table !== "inbox")).toEqual([]);
});

test("an erasure covers exactly the person's own events from before the request", async () => {
  const joinery = await startJoinery(feed());
  await joinery
    .at(T)
    .post([
      prediction("cached", T, [{ item_id: "book" }]),
      ...["ana", "bob", "eve"].map((user) => impression(user, T, { ...by(user, "family-tv"), request_id: "r1" })),
      impression("guest", T, by(undefined, "family-tv")),
      click("ana", T, by("bob")),
      ...["eve", undefined].map((user) =>
        impression(`home-${user}`, T, { ...by(user, `phone-${user}`), request_id: "r2" }),
      ),
    ]);
  const pending = await joinery.call("/v1/erasures", { user_ids: ["eve"], wait: false });
  expect(pending.verified_at).toBeNull();
  const receipt = await erase(joinery, "ana", "nobody");
  expect(await joinery.json(`/v1/erasures/${pending.id}`)).toMatchObject({
    verified_at: receipt.verified_at,
    removed: { events: 2 },
  });

  await joinery
    .at(T + DAY)
    .post([impression("offline", T - 1, by("ana")), click("offline", T), impression("back", T + 1, by("ana"))]);
  await joinery.post(impression("ana", T + DAY, by("ana")));
  const kept = ["back", "bob", "cached", "click-ana", "guest", "home-undefined"];
  expect(await storedIds(joinery)).toEqual(kept);

  // A click that came before its impression, and a later erasure of events that are not settled yet.
  await joinery.post(click("slow", T));
  await storedIds(joinery);
  await joinery.post([impression("slow", T, by("ana")), ...eventsOf("zelda")]);
  await joinery.call("/v1/erasures", { user_ids: ["zelda"], wait: false });
  await joinery.at(T + 2 * DAY).post(impression("session-goes-on", T + 2 * DAY, by(undefined, "zelda-session")));
  await joinery.call("/v1/erasures/runs");
  await joinery.call("/v1/erasures/runs");
  expect(await storedIds(joinery)).toEqual([...kept, "session-goes-on"]);
});

test("a restore applies the erasures made since its backup, unless it is told not to", { tags: ["slow"] }, async () => {
  const first = await startJoinery(feed());
  await first.load([...eventsOf("zelda"), ...eventsOf("bob")]);
  await first.at(T + 2 * DAY).build();
  const backup = writeTemp("backup.tar", await buffer(await streamBackup(first.project)));
  await first.post(eventsOf("zelda", T + DAY).map((event) => ({ ...event, id: `${event.id}-2` })));
  await erase(first, "zelda");
  await first.call("/v1/keys/client/revocation");
  const erasures = join(first.project.dataDir, "erasures.ndjson");
  const saved = (await first.get("/v1/erasures/ledger", KEYS.admin)).body;

  const second = (await startJoinery(feed())).at(T + 3 * DAY);
  await expect(second.restore(backup, {})).rejects.toThrow("--without-erasures");
  for (const damaged of [saved.replace(/.*\n$/, ""), saved.slice(0, -9), "id\n1", ""])
    await expect(second.restore(backup, { erasures: writeTemp("ledger", damaged) })).rejects.toThrow(
      "not a whole erasure ledger",
    );
  expect(await second.restore(backup, { erasures })).toMatchObject({ events: 8 });
  await second.post(eventsOf("zelda"));
  expect(await storedIds(second)).toEqual(await storedIds(first));
  expect(await second.examples()).toEqual(await first.examples());
  await second.get("/v1/keys", KEYS.admin);
  expect(await second.post([], { key: KEYS.client })).toMatchObject({ status: 401 });
});
