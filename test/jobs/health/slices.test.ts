import { expect, test } from "vitest";
import { click, DAY, feed, HOUR, impression, MINUTE, on, prediction } from "../../support/events.ts";
import { KEYS, startJoinery } from "../../support/harness.ts";
import { player, START, steadyTraffic } from "../../support/traffic.ts";

const T = on("10:00");
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const requested = (id, request_id) => impression(id, T, { request_id });
const scored = (request_id, model_version) =>
  prediction(`${request_id} ${model_version}`, T, [{ item_id: "book" }], { request_id, model_version });
const byModel = async (joinery) =>
  Object.fromEntries(
    (await joinery.health({ by: "model_version" })).slices.map(({ value, impressions, duplicates }) => [
      value,
      [impressions, duplicates],
    ]),
  );

test("an impression counts under the model of its prediction, also of one that comes late", {
  tags: ["slow"],
}, async () => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post([scored("r1", "m2"), requested("a", "r1"), requested("b", "r2"), requested("b", "r2")]);
  expect(await byModel(joinery)).toEqual({ m2: [1, 0], null: [1, 1] });
  await joinery.at(T + HOUR).post(scored("r2", "m2"));
  expect(await byModel(joinery)).toEqual({ m2: [2, 1] });
  await joinery.post(scored("r1", "m3"));
  expect(await byModel(joinery)).toEqual({ m2: [1, 1], m3: [0, 0], null: [1, 0] });
});

test("counts that format 7 stored are converted, so that later corrections leave none negative", {
  tags: ["slow"],
}, async () => {
  const joinery = (await startJoinery()).at(T);
  await joinery.post([scored("r1", "m2"), scored("r2", "m2"), requested("a", "r1"), requested("a", "r1")]);
  await joinery.post(impression("c", T, { position: -1 }));
  await joinery.health();
  const { id } = await joinery.load([requested("b", "r2"), impression("c", T)]);
  await joinery.health();
  const [{ position }] = await joinery.rows("SELECT max(position) AS position FROM health_counts");
  const minute = T / MINUTE;
  await joinery.run("TRUNCATE TABLE health_counts");
  await joinery.run(`
    INSERT INTO health_counts (type, minute, model_version, schema_version, producer, position, events, duplicates, rejected)
    VALUES ('cursor', 0, '', 0, '', ${position}, 0, 0, 0), ('prediction', ${minute}, 'm2', 1, 'server', 0, 2, 0, 0),
      ('impression', ${minute}, '', 1, 'server', 0, 1, 1, 0), ('impression', ${minute}, '', 1, 'import', 0, 2, 0, 0),
      ('impression', ${minute}, '', 0, 'server', 0, 0, 0, 1)`);

  expect(await byModel(joinery)).toEqual({ m2: [2, 1], null: [1, 0] });
  expect((await joinery.health()).totals).toMatchObject({ impressions: 3, rejected: 0, recovered: 1 });
  await joinery.call("/v1/imports/undo", { imports: [String(id)] });
  await joinery.post(scored("r1", "m3"));
  expect(await byModel(joinery)).toEqual({ m2: [0, 0], m3: [0, 0], null: [1, 1] });
  expect((await joinery.health()).totals).toMatchObject({ impressions: 1, rejected: 1, recovered: 0 });
});

test("a small slice that is asked for by name is shown, within the other filters", async () => {
  const joinery = (await startJoinery()).at(T);
  const from = (app_version, platform) => ({ context: { app_version, platform } });
  await joinery.post([
    ...many(21, (n) => impression(`${n}`, T, from(`v${n % 7}`, "ios"))),
    ...[impression("small", T, from("z", "ios")), impression("web", T, from("z"))],
    ...[click("small", T, from("z", "ios")), click("web", T, { ...from("z", "ios"), action: "share" })],
  ]);
  const first = async (query) => (await joinery.json(`/v1/health?by=app_version&show=z&${query}`)).slices[0];
  expect(await first("platform=ios&action=click")).toMatchObject({
    value: "z",
    days: [{ impressions: 1, outcomes: 1 }],
  });
  expect(await first("platform=(none)")).toMatchObject({ value: "z", impressions: 1, outcomes: 0 });
});

test("30,000 junk values of each field neither hide a real fault nor flood the alerts", {
  tags: ["slow"],
}, async () => {
  const joinery = await startJoinery(feed());
  const lose = (event, minute) =>
    minute >= 30 && event.type === "outcome" && event.context.app_version === "2"
      ? { ...event, impression_id: null }
      : event;
  await player(joinery, steadyTraffic(60, lose)).until(START + 59 * MINUTE);
  const now = joinery.project.clock();
  for (let batch = 0; batch < 30; batch++) {
    const events = many(1000, (index) => {
      const n = 1000 * batch + index;
      const context = { app_version: `v${n}`, surface: `s${n % 47}`, platform: `p${n % 43}` };
      return click(`lost${n}`, now, { action: `a${n}`, context, schema_version: n % 100 ? 1 : n + 2 });
    });
    expect((await joinery.post(events, { key: KEYS.server })).accepted).toBe(990);
  }
  for (const by of ["action", "app_version"]) {
    const { totals, slices, pooled_values } = await joinery.json(`/v1/health?by=${by}`);
    expect([slices.length, slices.at(-1).value]).toEqual([101, "(other)"]);
    expect(pooled_values).toBeGreaterThan(29_000);
    expect(slices.reduce((sum, { outcomes }) => sum + outcomes, 0)).toBe(totals.outcomes);
  }
  const alerts = await joinery.at(now + MINUTE).alerts();
  expect(alerts.map(({ rule, slice, status }) => [rule, slice, status])).toEqual([
    ["match_rate_fell", { app_version: "2" }, "firing"],
  ]);
  const silent = (await joinery.at(now + DAY).alerts()).filter(({ rule }) => rule === "source_silent");
  expect(silent.map(({ slice }) => slice)).toEqual([{}]);
});

test("events with a placeholder for an id are counted", async () => {
  const joinery = (await startJoinery({ default_consent: true })).at(T);
  await joinery.post([
    impression("a", T, { user_id: "undefined", session_id: "NULL" }),
    impression("b", T, { user_id: "ana" }),
    click("None", T),
  ]);
  expect((await joinery.health()).totals).toMatchObject({ placeholder_ids: 2, outcomes_without_id: 1 });
});
