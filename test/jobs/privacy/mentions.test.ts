// @module-tag slow

import { expect, test } from "vitest";
import { by, click, column, DAY, feed, HOUR, impression } from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";
import { erase, failAt, T, tablesHolding } from "../../support/person.ts";

const features = [
  aggregate("fans", { entity: "item", aggregate: "list", of: "user_id" }),
  aggregate("last_visit", { entity: "item", aggregate: "last", of: "session_id" }),
];
const settings = feed({ features: ["fans", "last_visit"] }, { features, user_ids: "as_sent" });

/** Each user sees the item and clicks it, an hour after the one before. */
async function builtWith(users) {
  const joinery = await startJoinery(settings);
  for (const [hours, user] of users.entries()) {
    const [time, sender] = [T + hours * HOUR, by(user, `${user}-session`)];
    await joinery.at(time + 1).post([impression(user, time, sender), click(user, time + 1, sender)]);
  }
  return { joinery, built: await joinery.at(T + 3 * DAY).build() };
}

test("a person's ids leave the features of other people's examples, also after a crash", async () => {
  const { joinery, built } = await builtWith(["ann", "zelda", "bob", "yann", "cy"]);
  expect(column(await joinery.examples(), "last_visit").bob).toBe("zelda-session");
  const mend = failAt(joinery, "UPDATE");
  expect(await erase(joinery, "zelda")).toMatchObject({ error: "failed" });
  mend();
  await joinery.call("/v1/erasures/runs");
  // Bob's and Cy's hours lose no row, and Cy's is rewritten a second time.
  await erase(joinery, "yann");

  const examples = await joinery.examples();
  expect(column(examples, "fans")).toEqual({ ann: [], bob: ["ann"], cy: ["bob", "ann"] });
  expect(column(examples, "last_visit")).toEqual({ ann: null, bob: null, cy: null });
  expect(await tablesHolding(joinery.project, ["zelda", "yann"])).toEqual([]);
  const manifest = await joinery.json("/v1/datasets/feed@1/revisions/1");
  const [table] = await joinery.rows(
    "SELECT name FROM system.tables WHERE database = currentDatabase() AND name LIKE 'examples%' ORDER BY name",
  );
  const names = built.columns.map(({ name }) => name).sort();
  const [{ checksum }] = await joinery.rows(
    `SELECT leftPad(lower(hex(sum(cityHash64(tuple(${names}))))), 16, '0') AS checksum FROM ${table.name}`,
  );
  expect(manifest).toMatchObject({ rows: 3, checksum });
});

test("a revision that only mentions the person counts as holding them", async () => {
  const joinery = await startJoinery(settings);
  await joinery.at(T).post(click("none", T, { ...by("zelda"), impression_id: null, item_id: "book" }));
  await joinery.at(T + HOUR).post(impression("bobs", T + HOUR, by("bob")));
  const built = await joinery.at(T + 3 * DAY).build();
  expect((await joinery.get("/v1/datasets/feed@1/revisions/1/examples?format=ndjson")).body).toContain("zelda");
  expect(await erase(joinery, "zelda")).toMatchObject({ revisions: ["feed@1/1"], downloads: [{ held_them: true }] });
  const manifest = await joinery.json("/v1/datasets/feed@1/revisions/1");
  expect(manifest).toMatchObject({ rows: 1, altered: [{ by: "erasure", rows_removed: 0 }] });
  expect(manifest.checksum).not.toBe(built.checksum);
});
