import { expect, test } from "vitest";
import { click, feed, impression, MINUTE, on } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const settings = (most) =>
  feed(
    {},
    {
      default_consent: true,
      schemas: [
        {
          ...{ name: "slots", owner: "apps", version: 1, type: "impression" },
          properties: { properties: { slot: { maximum: most }, size: { maximum: 1 } } },
        },
      ],
    },
  );
const shown = (id, time, slot = 11) => impression(id, time, { properties: { slot } });

async function restartFixed(strict, moment) {
  await strict.stop();
  return (await startJoinery(settings(100), { database: strict.database })).at(moment);
}

test("replayed events count as recovered in health and alerts, until the replay is undone", {
  tags: ["slow"],
}, async () => {
  const strict = await startJoinery(settings(10));
  await strict.at(T - 30 * MINUTE).post(many(900, (n) => shown(`good${n}`, T - 30 * MINUTE, 10)));
  for (const minute of [0, 1, 2])
    await strict.at(T + minute * MINUTE).post(many(200, (n) => shown(`${minute}-${n}`, T)));
  const [first] = await strict.alerts();
  expect(first).toMatchObject({ rule: "rejections_rose", status: "firing" });

  const fixed = await restartFixed(strict, T + 3 * MINUTE);
  const { id } = await fixed.call("/v1/quarantine/replays");
  expect((await fixed.health()).totals).toMatchObject({ impressions: 1500, rejected: 0, recovered: 600 });
  expect((await fixed.json("/v1/quarantine")).groups).toMatchObject([{ events: 600, recovered: 600, replayable: 0 }]);
  expect(await fixed.alerts()).toMatchObject([
    { id: first.id, status: "resolved", resolution: expect.stringContaining("recovered"), exclude: null },
  ]);

  await fixed.at(T + 4 * MINUTE).call("/v1/imports/undo", { imports: [String(id)] });
  expect((await fixed.health()).totals).toMatchObject({ impressions: 900, rejected: 600, recovered: 0 });
  expect(await fixed.alerts()).toMatchObject([
    { rule: "rejections_rose", status: "firing" },
    { id: first.id, resolution: expect.stringContaining("undone"), exclude: expect.any(String) },
  ]);

  await fixed.at(T + 5 * MINUTE).call("/v1/quarantine/replays");
  expect((await fixed.alerts()).map(({ status, exclude }) => [status, exclude])).toEqual(
    many(2, () => ["resolved", null]),
  );
});

test("a replay's report counts each event once, however often it was sent", { tags: ["slow"] }, async () => {
  const strict = await startJoinery(settings(10));
  const hopeless = [shown("far", T, 500), impression("big", T, { properties: { size: 2 } })];
  await strict.at(T).post([...many(4, (n) => shown(`${n}`, T)), ...hopeless]);
  await strict.at(T + MINUTE).post([shown("0", T), shown("1", T), hopeless[0]]);

  const fixed = await restartFixed(strict, T + 2 * MINUTE);
  for (const dry_run of [true, false]) {
    expect(await fixed.call("/v1/quarantine/replays", { dry_run })).toMatchObject({
      replayed: 4,
      duplicates: 2,
      still_rejected: 2,
      reasons: [
        { field: "properties.size", events: 1 },
        { field: "properties.slot", events: 1, message: expect.stringContaining("100") },
      ],
    });
  }
  expect(await fixed.call("/v1/quarantine/replays")).toMatchObject({ replayed: 0, already_stored: 4 });
  expect((await fixed.health()).totals).toMatchObject({ impressions: 4, duplicates: 2, rejected: 3 });
});

test("a rejected event is recovered when its sender corrects it, but not by an earlier event with its id", async () => {
  const joinery = await startJoinery(settings(10));
  await joinery.at(T).post([shown("mended", T), click("reused", T)]);
  expect((await joinery.health()).totals).toMatchObject({ rejected: 1, recovered: 0 });
  await joinery.at(T + MINUTE).post([shown("mended", T, 1), click("reused", T, { value: "much" })]);
  expect((await joinery.health()).totals).toMatchObject({ rejected: 1, recovered: 1 });
  expect((await joinery.json("/v1/quarantine")).events.map(({ id, state }) => [id, state])).toEqual([
    ["click-reused", "final"],
    ["mended", "stored"],
  ]);
});

test("a placeholder that format 7 hashed into quarantine is replayed as no user", async () => {
  const strict = await startJoinery(settings(10));
  await strict.at(T).post(["ana", "bob"].map((user_id) => ({ ...shown(user_id, T), user_id })));
  await strict.health();
  const [ana, bob, nobody] = ["ana", "bob", "undefined"].map(strict.project.hashUser);
  await strict.alter(
    `ALTER TABLE quarantine UPDATE payload = replace(payload, '${bob}', '${nobody}') WHERE true SETTINGS mutations_sync = 1`,
  );
  const fixed = await restartFixed(strict, T + MINUTE);
  await fixed.call("/v1/quarantine/replays");
  expect(await fixed.query("SELECT user_id FROM impressions ORDER BY id")).toEqual([
    { user_id: ana },
    { user_id: null },
  ]);
});

test("a reason that quotes one of several values says that it is an example", async () => {
  const strict = await startJoinery(settings(10));
  await strict.at(T).post([shown("a", T, 20), shown("b", T, 50)]);
  const { reasons } = await strict.call("/v1/quarantine/replays");
  expect(reasons).toMatchObject([{ events: 2, message: expect.stringMatching(/^for example, .* got 20/) }]);
});
