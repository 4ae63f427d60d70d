// @module-tag slow

import { expect, test } from "vitest";
import { by, click, DAY, HOUR, impression, MINUTE } from "../../support/events.ts";
import { KEYS, startJoinery, writeTemp } from "../../support/harness.ts";
import { erase, requestErasure, storedIds, T, tablesHolding } from "../../support/person.ts";

const visit = (name, time) => [
  impression(`${name}-guest`, time, by(undefined, `${name}-session`)),
  impression(name, time, by("ana", `${name}-session`)),
  click(name, time),
];

test("an erasure after the clock has stepped back removes all that was stored, also from a backup", async () => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post([...visit("settled", T), impression("bobs", T, by("bob"))]);
  const backup = writeTemp("backup.tar", (await joinery.get("/v1/backup", KEYS.admin)).rawPayload);
  await joinery.post(visit("unsettled", T));
  await requestErasure(joinery.stepClock(-10 * MINUTE), "ana");
  await joinery.pass(MINUTE).post(impression("afterwards", T - 9 * MINUTE, by("ana")));
  await joinery.call("/v1/erasures/runs");
  await joinery.post(visit("settled", T));
  expect(await storedIds(joinery)).toEqual(["afterwards", "bobs"]);

  const restored = (await startJoinery()).at(T + DAY);
  const erasures = writeTemp("ledger", (await joinery.get("/v1/erasures/ledger", KEYS.admin)).body);
  await restored.restore(backup, { erasures });
  expect(await storedIds(restored)).toEqual(["bobs"]);
});

test("an erasure removes what was received while the clock was ahead", async () => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post(impression("bobs", T, by("bob")));
  await storedIds(joinery);
  await joinery
    .stepClock(400 * DAY)
    .pass(6 * MINUTE)
    .post(visit("ahead", T + 400 * DAY));
  await storedIds(joinery);
  await erase(joinery.stepClock(-400 * DAY).pass(MINUTE), "ana");
  expect(await storedIds(joinery)).toEqual(["bobs"]);
  expect(await tablesHolding(joinery.project, ["ahead"])).toEqual([]);
});

test.each([
  ["applied", erase],
  ["only recorded", requestErasure],
])("an erasure %s while the clock was ahead covers the person's past, and not their new events", async (_, ask) => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post(visit("old", T));
  await storedIds(joinery);
  await ask(joinery.stepClock(400 * DAY).pass(6 * MINUTE), "ana");
  joinery.stepClock(-400 * DAY).at(T + HOUR);
  await joinery.post([
    ...visit("old", T),
    impression("offline", T - HOUR, by("ana")),
    impression("new", T + HOUR - MINUTE, by("ana")),
    impression("session-goes-on", T + HOUR - MINUTE, by(undefined, "old-session")),
  ]);
  await joinery.call("/v1/erasures/runs");
  expect(await storedIds(joinery)).toEqual(["new", "session-goes-on"]);
});
