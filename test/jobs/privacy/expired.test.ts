// @module-tag slow

import { expect, test } from "vitest";
import { by, click, DAY, impression, outcome } from "../../support/events.ts";
import { aggregate, valuesOf } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";
import { erase, T } from "../../support/person.ts";

const features = [aggregate("notes", { entity: "item", aggregate: "list", of: "properties.note", type: "text" })];
const noted = (note) => ({ item_id: "book", properties: { note } });

test.each([
  ["has expired too", 0],
  ["is still kept", 100],
])("erasure removes a person's expired guest events from features, if their sign-in %s", async (_, days) => {
  const joinery = (await startJoinery({ features })).at(T + 10);
  await joinery.post([
    outcome("own", T, { ...by(undefined, "hers"), ...noted("own") }),
    impression("seen", T, by(undefined, "hers")),
    click("seen", T + 1, { consent: true, ...noted("through an impression") }),
    outcome("guest", T + 2, { ...by(undefined, "other"), ...noted("guest") }),
    outcome("shared", T + 3, { ...by(undefined, "kiosk"), ...noted("shared") }),
  ]);
  await joinery.query("SELECT 1");
  const signIn = T + days * DAY + 20;
  await joinery
    .at(signIn)
    .post([
      impression("signed-in", signIn, by("zelda", "hers")),
      ...["zelda", "bob"].map((user) => impression(user, signIn, by(user, "kiosk"))),
    ]);
  await joinery.query("SELECT 1");
  await joinery.at(T + 400 * DAY).call("/v1/retention/runs");
  expect(await joinery.query("SELECT id FROM current_events WHERE type = 'outcome'")).toEqual([]);
  const notes = async () => (await valuesOf(await joinery.catchUp(), ["notes"], { item_id: "book" })).notes.toSorted();
  expect(await notes()).toHaveLength(4);

  await erase(joinery, "zelda");
  expect(await notes()).toEqual(["guest", "shared"]);
});
