import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { streamBackup } from "../../../jobs/backup/backup.ts";
import { expectedDataset } from "../../oracle/dataset.ts";
import { click, column, DAY, feed, HOUR, impression, on, outcome, prediction, price } from "../../support/events.ts";
import { KEYS, startJoinery, writeTemp } from "../../support/harness.ts";
import { catalog } from "../../support/loads.ts";
import { propertyTest } from "../../support/seeds.ts";

const T = on("10:00");
const MONTHS_LATER = T + 150 * DAY;
const WEEK = { labels: { clicked: { action: "click", window: "7d", grace: "0m" } } };
const iso = (time) => new Date(time).toISOString();
const scroll = (time) => outcome(`scroll-${time}`, time, { action: "scroll" });
const daily = (first, days) => Array.from({ length: days }, (_, day) => scroll(first + day * DAY));

/** A log that ends at its only impression. */
async function startCutShort(settings = {}) {
  const joinery = await startJoinery(feed(WEEK, settings));
  await joinery.load([impression("last", T)], {});
  return joinery;
}

const cutShort = async (joinery) => (await joinery.at(MONTHS_LATER).build()).left_out.log_cut_short;

test("snapshots, attributes and predictions do not extend a log", async () => {
  const joinery = await startCutShort({ sources: [catalog("sku,price,shelf\nbook,10,a")] });
  await joinery.load(
    daily(T, 9).flatMap(({ id, time }) => [price(id, time, 1), prediction(id, time, [{ item_id: "book" }])]),
    {},
  );
  expect(await joinery.at(MONTHS_LATER).call("/v1/snapshots/catalog/loads")).not.toHaveProperty("error");
  expect(await cutShort(joinery)).toBe(1);
  expect((await joinery.json("/v1/trace?impression_id=last")).datasets).toMatchObject([{ left_out: "log_cut_short" }]);
});

test("live traffic extends a log until its first gap of more than a day", { tags: ["slow"] }, async () => {
  const joinery = await startCutShort();
  await joinery.at(MONTHS_LATER).post([scroll(T - 30 * DAY), scroll(MONTHS_LATER)]);
  expect(await cutShort(joinery)).toBe(1);
  await joinery.post([...daily(T + DAY, 3), ...daily(T + 5 * DAY, 3)]);
  expect(await cutShort(joinery)).toBe(1);
  await joinery.post(scroll(T + 4 * DAY));
  expect(await cutShort(joinery)).toBe(0);
  expect(column(await joinery.examples(), "clicked")).toEqual({ last: 0 });
  await joinery.post(price("unrelated", MONTHS_LATER, 1));
  expect(await joinery.build()).toMatchObject({ hours: { computed: 0 } });
});

test("events from a public key extend a log only if they are not backdated", { tags: ["slow"] }, async () => {
  const [honest, backdated] = [await startCutShort(), await startCutShort()];
  for (const event of daily(T + DAY, 7)) await honest.at(event.time).post(event, { key: KEYS.client });
  expect(await backdated.at(MONTHS_LATER).post(daily(T + DAY, 7), { key: KEYS.client })).toMatchObject({ accepted: 7 });
  expect([await cutShort(honest), await cutShort(backdated)]).toEqual([0, 1]);
});

test("an import that starts within a day of a log's end extends it, until it is undone", async () => {
  const joinery = await startCutShort();
  await joinery.load([scroll(T + DAY + 1), scroll(T + 30 * DAY)], {});
  expect(await cutShort(joinery)).toBe(1);
  await joinery.load([scroll(T + DAY)], {});
  expect(await cutShort(joinery)).toBe(0);
  await joinery.call("/v1/imports/undo");
  expect(await cutShort(joinery)).toBe(1);
});

test("an import with a gap of months gets a warning", async () => {
  const joinery = await startJoinery(feed(WEEK));
  const { warnings } = await joinery.load([scroll(T), ...daily(T + 90 * DAY, 3)], {});
  expect(warnings).toEqual([expect.stringContaining("no impression or outcome between 2026-03-01 and 2026-05-30")]);
});

test.each([
  ["months", 90, 1],
  ["days, in a busy log,", 10, 300],
])("a stray old row does not make an import that is %s later extend a log", async (_, days, events) => {
  const joinery = await startCutShort();
  const later = Array.from({ length: events }, (_, index) => scroll(T + days * DAY + index));
  await joinery.load([scroll(T - 5 * DAY), ...later], {});
  expect(await cutShort(joinery)).toBe(1);
  await joinery.post(daily(T + DAY, 7));
  expect(await cutShort(joinery)).toBe(0);
});

test.each([
  ["at its end", 0],
  ["after live traffic", 2],
])("an import that continues a log %s extends it only up to a gap", async (_, liveDays) => {
  const joinery = await startCutShort();
  if (liveDays) await joinery.at(MONTHS_LATER).post(daily(T + DAY, liveDays));
  await joinery.load([...daily(T + liveDays * DAY + HOUR, 2), scroll(T + 90 * DAY)], {});
  expect(await cutShort(joinery)).toBe(1);
  await joinery.post(daily(T + (liveDays + 2) * DAY, 7));
  expect(await cutShort(joinery)).toBe(0);
});

test("an impression with a click flag waits for a label whose outcomes come from another log", {
  tags: ["slow"],
}, async () => {
  const labels = { ...WEEK.labels, bought: { action: "purchase", window: "2d", grace: "0m" } };
  const joinery = (await startJoinery(feed({ labels }))).at(MONTHS_LATER);
  const events = [
    { type: "impression", columns: { id: "id", time: "at", item_id: "id" } },
    { type: "outcome", when: "clicked", columns: { time: "at" }, constants: { action: "click" } },
  ];
  const rows = `id,at,clicked\nearly,${iso(T)},0\nlate,${iso(T + 3 * DAY)},0`;
  await joinery.importFile("views.csv", rows, { events });
  expect(await cutShort(joinery)).toBe(0);
  await joinery.load([outcome("order", T + HOUR, { action: "purchase", impression_id: "early" })], {});
  expect(await cutShort(joinery)).toBe(1);
  expect(column(await joinery.examples(), "bought")).toEqual({ early: 1 });
  await joinery.importFile("views.csv", rows, { events }, { complete: true });
  expect(await cutShort(joinery)).toBe(0);
});

test("a log's stated end counts in place of its latest event, also in a restored store", {
  tags: ["slow"],
}, async () => {
  const joinery = (await startJoinery(feed(WEEK))).at(MONTHS_LATER);
  const log = [impression("early", T), impression("late", T + 1), scroll(T + 20 * DAY)];
  const report = await joinery.load(log, { ends_at: iso(T + 7 * DAY) });
  expect(await cutShort(joinery)).toBe(1);
  expect(report).toMatchObject({ ends_at: iso(T + 7 * DAY), warnings: [expect.stringContaining("has events up to")] });
  expect((await joinery.json("/v1/imports")).imports).toMatchObject([{ ends_at: iso(T + 7 * DAY) }]);

  const restored = await startJoinery(feed(WEEK));
  await restored.at(MONTHS_LATER).restore(writeTemp("backup.tar", await buffer(await streamBackup(joinery.project))));
  expect(await cutShort(restored)).toBe(1);
  expect(await restored.load(log, { ends_at: "2026-04-01" })).toMatchObject({ stored: 0, warnings: [] });
  expect(await cutShort(restored)).toBe(0);
});

test("over HTTP, ends_at sets the end, and is refused if it is unreadable or in the future", async () => {
  const joinery = (await startJoinery(feed(WEEK))).at(MONTHS_LATER);
  async function importEndingAt(ends_at) {
    const uploaded = await joinery.app.inject({
      method: "POST",
      url: "/v1/uploads",
      headers: { authorization: `Bearer ${KEYS.admin}`, "content-type": "application/octet-stream" },
      payload: JSON.stringify(impression("last", T)),
    });
    return joinery.call("/v1/imports", { files: [{ name: "log.ndjson", ...uploaded.json() }], ends_at });
  }
  expect((await importEndingAt("2026-03-08 10:00")).message).toContain("ends_at must be a date");
  expect((await importEndingAt(iso(MONTHS_LATER + 1))).message).toContain("is in the future");
  expect(await importEndingAt("2026-03-08T11:00:00+01:00")).toMatchObject({ stored: 1 });
  expect(await cutShort(joinery)).toBe(0);
});

test("an impression skips the wait for its log only if its outcomes are flags that share its time", async () => {
  const joinery = (await startJoinery(feed(WEEK))).at(MONTHS_LATER);
  const view = { type: "impression", columns: { time: "at", item_id: "item" } };
  const acted = (time, fields) => ({ type: "outcome", columns: { time }, constants: { action: "click" }, ...fields });
  const step = (kind) => ({ each: "steps", when: { "$value.kind": kind } });
  const mappings = {
    flag: [view, acted("At", { when: "clicked" })],
    ownTime: [view, acted("clicked_at", { when: "clicked_at" })],
    both: [view, acted("at", { when: "clicked" }), acted("clicked_at", { when: "clicked_at" })],
    elements: [
      { type: "impression", columns: { time: "$value.at", item_id: "item" }, ...step("view") },
      acted("$value.at", step("click")),
    ],
  };
  for (const [item, events] of Object.entries(mappings)) {
    const row = { item, at: iso(T), clicked: 0, clicked_at: null, steps: [{ kind: "view", at: iso(T) }] };
    expect(await joinery.importFile("log.ndjson", JSON.stringify(row), { events })).toMatchObject({ stored: 1 });
  }
  expect(await cutShort(joinery)).toBe(3);
  expect(await joinery.examples()).toMatchObject([{ item_id: "flag", clicked: 0 }]);
});

test("an import from before ends were recorded ends at its latest impression or outcome", async () => {
  const joinery = await startJoinery(feed(WEEK));
  await joinery.load([impression("early", T), impression("late", T + 1), scroll(T + 7 * DAY)], {});
  await joinery.load([price("unrelated", T, 1), price("later", T + 30 * DAY, 1)], {});
  await joinery.run(`
    ALTER TABLE ledger UPDATE value = '{"files":["log.ndjson"],"at":0,"events":3}' WHERE kind = 'import'
    SETTINGS mutations_sync = 1`);
  expect(await cutShort(joinery)).toBe(1);
  expect(column(await joinery.examples(), "clicked")).toEqual({ early: 0 });
});

test("a log whose outcomes have expired does not extend one that is imported afterwards", async () => {
  const joinery = await startJoinery(feed(WEEK));
  await joinery.load([click("last", T), scroll(T + 8 * DAY)], {});
  await joinery.at(T + 400 * DAY).call("/v1/retention/runs");
  await joinery.load([impression("last", T)], {});
  expect(await joinery.build()).toMatchObject({ rows: 0, left_out: { log_cut_short: 1 } });
});

test("the delay report measures a window only on impressions whose log covers it", async () => {
  const joinery = await startJoinery(feed(WEEK));
  await joinery.load([impression("a", T), click("a", T + HOUR)], {});
  await joinery.at(T + 40 * DAY).post(scroll(T + 40 * DAY));
  const { labels } = await joinery.json("/v1/datasets/feed@1/delays");
  expect(labels.clicked.curve.at(-1)).toEqual({ window: "1h", share: 1 });
});

propertyTest(
  "logs that come and go over weeks end where the oracle says",
  async ({ random, isFixed }) => {
    const labels = { clicked: { action: "click", window: "2d", grace: "0m" } };
    const settings = { ...feed({ labels }), features: [], session_max: "12h" };
    const joinery = (await startJoinery(settings)).at(MONTHS_LATER);
    const after = (time, halfDays) => time + random.between(0, halfDays) * 12 * HOUR + random.pick([0, 0, 1]);
    const [imports, live, counts] = [[], [], new Set()];

    for (let step = 0; step < 12; step++) {
      const start = after(T, 24);
      const times = [start, after(start, 5), after(start, 5)];
      if (step % 3 === 1) {
        const events = times.map((time, index) => ({ ...scroll(time), id: `${step}-${index}` }));
        await joinery.post(events);
        live.push(...events.map((event) => ({ ...event, received_at: MONTHS_LATER })));
      } else if (step % 6 === 5) {
        const [{ id }] = imports.splice(random.between(0, imports.length - 1), 1);
        await joinery.call("/v1/imports/undo", { imports: [String(id)] });
      } else {
        // A stray old row gives this log a long gap, inside which earlier logs end.
        if (random.chance(0.4)) times.push(after(start - 52 * DAY, 24));
        const deliveries = times.map((time, index) => impression(`${step}-${index}`, time, { received_at: time }));
        const ends_at = random.chance(0.3) ? iso(after(Math.max(...times), 4)) : undefined;
        imports.push({ deliveries, ends_at, id: (await joinery.load(deliveries, { ends_at })).id });
      }
      const imported = imports.flatMap(({ deliveries }) => deliveries.map((event) => ({ ...event, open_ended: true })));
      const { examples, leftOut } = expectedDataset([...imported, ...live], settings, MONTHS_LATER, imports);
      expect(await joinery.build()).toMatchObject({ rows: examples.length, left_out: leftOut });
      counts.add(leftOut.log_cut_short);
    }
    if (isFixed) expect(counts.size).toBeGreaterThan(1);
  },
  { slow: "all" },
);
