import { expect, test } from "vitest";
import { by, click, DAY, feed, HOUR, impression, MINUTE, SECOND } from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";
import { erase, requestErasure, storedIds, T } from "../../support/person.ts";

test("requests that are applied together each get their own findings and cutoff", { tags: ["slow"] }, async () => {
  const joinery = (await startJoinery(feed())).at(T);
  await joinery.post([impression("anas", T, by("ana")), click("anas", T), impression("bobs", T, by("bob"))]);
  await joinery.at(T + 2 * DAY).build();
  await joinery.get("/v1/datasets/feed@1/revisions/1/examples");
  await joinery.get("/v1/backup", KEYS.admin);
  await joinery.post(impression("cleos", T + 2 * DAY, by("cleo")));

  const requests = [await requestErasure(joinery, "anna"), await requestErasure(joinery, "ana")];
  await joinery.at(T + 3 * DAY).post(impression("ana-returns", T + 3 * DAY, by("ana")));
  requests.push(await requestErasure(joinery, joinery.project.hashUser("bob")), await erase(joinery, "cleo", "kleo"));
  const [typo, real, hash, half] = await Promise.all(requests.map(({ id }) => joinery.json(`/v1/erasures/${id}`)));

  expect(real).toMatchObject({
    matched: 1,
    removed: { events: 2 },
    downloads: [{ revision: 1, held_them: true }],
    backups: [{ actor: "admin" }],
    warnings: [],
  });
  for (const { matched, removed, downloads, backups, warnings } of [typo, hash]) {
    expect([matched, removed, downloads, backups]).toEqual([0, {}, [], []]);
    expect(warnings).toEqual([expect.stringMatching(/^Nobody matched\. .*mistyped.*the hash that pulled files/)]);
  }
  expect([half.matched, half.removed, half.downloads]).toEqual([1, { events: 1 }, []]);
  expect(half.warnings[0]).toContain("1 of the 2 ids matched nobody");
  expect((await joinery.json("/v1/datasets/feed@1/revisions/1")).altered).toMatchObject([{ erasure: real.id }]);
  expect(await storedIds(joinery)).toEqual(["ana-returns", "bobs"]);

  expect((await erase(joinery, "cleo")).warnings[0]).toContain("Nobody matched. This id was in an earlier request.");
});

test("a placeholder is refused by erasure and by access", async () => {
  const joinery = await startJoinery();
  for (const answer of [
    await erase(joinery, "ana", "undefined"),
    await joinery.call("/v1/access", { user_id: "None" }),
  ])
    expect(answer).toMatchObject({ error: "invalid", message: expect.stringContaining("placeholder") });
  expect(await joinery.json("/v1/erasures")).toEqual({ erasures: [] });
});

test("an erasure removes only the parity samples that the person contributed to", { tags: ["slow"] }, async () => {
  const features = [aggregate("user_clicks"), aggregate("item_clicks", { entity: "item" })];
  const joinery = (await startJoinery({ features })).at(T + MINUTE);
  const seen = (user, item_id) => [impression(user + item_id, T, { ...by(user), item_id }), click(user + item_id, T)];
  await joinery.post([...seen("ana", "book"), ...seen("bob", "book"), ...seen("bob", "pen"), ...seen("cleo", "cup")]);
  // Only ana's impression says which item this click of bob's is on.
  await joinery.post([impression("lent", T, { ...by("ana"), item_id: "mug" }), click("lent", T, by("dan"))]);
  await joinery.at(T + HOUR).catchUp();
  const entities = [
    ...["book", "pen", "mug"].map((item_id) => ({ user_id: "bob", item_id })),
    { user_id: "cleo", item_id: "cup" },
    { user_id: "ana" },
  ];
  await joinery.read(["user_clicks", "item_clicks"], entities);
  const parity = async () =>
    (await joinery.call("/v1/features/runs")).features.map(({ health: { parity } }) => [
      parity.checked,
      parity.differing,
    ]);
  expect(await parity()).toEqual([
    [3, 0],
    [4, 0],
  ]);

  await erase(joinery.at(T + HOUR + SECOND), "ana");
  expect(await parity()).toEqual([
    [2, 0],
    [2, 0],
  ]);
  await erase(joinery, "cleo");
  expect(await parity()).toEqual([
    [1, 0],
    [1, 0],
  ]);
});
