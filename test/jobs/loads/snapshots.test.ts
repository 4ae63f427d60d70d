import { utimesSync, writeFileSync } from "node:fs";
import { Registry } from "prom-client";
import { expect, test } from "vitest";
import { budgetOf } from "../../../jobs/loads/budget.ts";
import { layOut } from "../../../lib/features/online/tables.ts";
import { loadJobs } from "../../../services/server/load-jobs.ts";
import { createScheduler } from "../../../services/server/scheduler.ts";
import { by, column, DAY, feed, HOUR, impression, LATER, MINUTE, on, outcome, price } from "../../support/events.ts";
import { aggregate, valuesOf } from "../../support/features.ts";
import { startJoinery } from "../../support/harness.ts";
import { attribute, catalog, firing, served } from "../../support/loads.ts";
import { propertyTest } from "../../support/seeds.ts";

const T = on("10:00");
const BOTH = ["price", "shelf"];
const csvOf = (rows) => ["sku,price,shelf", ...rows].join("\n");
const many = (size, rowOf) => csvOf(Array.from({ length: size }, (_, key) => `${key},${rowOf(key)}`));

async function start(settings = {}, more = {}) {
  const source = catalog("", settings);
  const config = feed(
    { features: BOTH },
    { sources: [source], features: BOTH.map((name) => attribute(name)), ...more },
  );
  const joinery = (await startJoinery(config)).at(T);
  const loadCsv = (csv, body = {}) => {
    writeFileSync(source.from, csv);
    return joinery.call("/v1/snapshots/catalog/loads", body);
  };
  const prices = async (...items) => (await served(joinery, ["price"], items)).map((row) => row.price.value);
  return Object.assign(joinery, { source, config, loadCsv, prices });
}

propertyTest(
  "loads, rollbacks, history and live events give what whole snapshots would",
  async ({ random }) => {
    const keys = [..."abcdef"];
    const joinery = await start({ max_shrink: 1, lease: "5h" });
    const [versions, live] = [[], []];
    const draw = () =>
      new Map(keys.filter((key) => key === "a" || random.chance(0.8)).map((key) => [key, random.between(1, 2)]));
    const load = (rows, body = {}) =>
      joinery.loadCsv(csvOf([...rows].map(([key, value]) => `${key},${value},s`)), { force: true, ...body });
    const inForce = (moment) => versions.filter(({ at }) => at < moment).sort((a, b) => b.at - a.at)[0];
    function expected(key, moment) {
      const [version, event] = [inForce(moment), live.findLast((one) => one.key === key && one.time < moment)];
      const value = event && event.time > version.asOf ? event.values.price : (version?.rows.get(key) ?? null);
      return [value, value === null ? null : moment - (event && event.time > version.asOf ? event.time : version.asOf)];
    }

    for (let hour = 0; hour < 8; hour++) {
      const [at, before] = [T + hour * HOUR, versions.at(-1)];
      const target = hour % 3 === 2 && random.pick(versions);
      const rows = target ? target.rows : draw();
      joinery.at(at);
      const report = await (target
        ? joinery.call("/v1/snapshots/catalog/rollbacks", { version: target.version })
        : load(rows));
      const changed = [...rows].filter(([key, value]) => before?.rows.get(key) !== value).length;
      const removed = keys.filter((key) => before?.rows.has(key) && !rows.has(key)).length;
      expect(report).toMatchObject({ changed, removed, unchanged: rows.size - changed });
      versions.push({
        at,
        rows,
        version: report.version,
        asOf: target ? target.asOf : at,
      });
      if (hour % 3 === 2) {
        live.push(price(`live-${hour}`, at + MINUTE, 9, { key: "a" }));
        await joinery.at(at + MINUTE).post(live.at(-1));
      }
      const now = joinery.at(at + 5 * MINUTE).project.clock() + 1;
      const found = (await served(joinery, ["price"], keys)).map(({ price }) => [price.value, price.age_ms]);
      expect(found, `online in hour ${hour}`).toEqual(keys.map((key) => expected(key, now)));
    }

    const moments = Array.from(
      { length: 21 },
      (_, step) => T + (step - 4) * 30 * MINUTE + random.pick([0, 1, 20 * MINUTE]),
    );
    const shown = moments.flatMap((time) => keys.map((item_id) => impression(`${item_id} ${time}`, time, { item_id })));
    await joinery.load(shown);
    await joinery.at(LATER).build();
    for (const at of [T + 3.5 * HOUR, T - HOUR, T + 0.5 * HOUR]) {
      const rows = draw();
      expect(await load(rows, { known_at: new Date(at).toISOString() })).toMatchObject({ keys: rows.size });
      versions.push({ at, rows, asOf: at });
    }
    await joinery.build();
    const found = (await joinery.examples()).map((row) => [row.impression_id, [row.price, row.price_age_ms]]);
    expect(Object.fromEntries(found)).toEqual(
      Object.fromEntries(shown.map(({ id, item_id, time }) => [id, expected(item_id, time)])),
    );
  },
  { slow: "all" },
);

test("a bad or shrunken load is refused whole, with an alert to its owner", { tags: ["slow"] }, async () => {
  const joinery = await start({ schedule: "15m" });
  const good = csvOf(["a,1.5,s", "b,2,s", "007,3,s", "d,,s"]);
  await joinery.loadCsv(good);
  for (const [csv, message] of [
    [csvOf(["a,9,s", "b,cheap,s", ",1,s"]), /2 bad rows.\n.*:3: price must be a number.*cheap.*\n.*:4: sku is empty/],
    [csvOf(["a,9,s", "a,8,s", "b,2,s"]), /key "a" has several rows/],
    [csvOf(["a,9,s"]), /1 key, and the version before has 4/],
    [csvOf(["a,9,s", "b,,s", "007,,s"]), /1 value for price/],
    [csvOf([]), /no rows/],
    ["sku,cost,shelf\na,9,s", /no column price/],
  ])
    expect((await joinery.loadCsv(csv)).message).toMatch(message);
  expect(await joinery.prices("a", "007", "d")).toEqual([1.5, 3, null]);
  expect(await firing(joinery)).toMatchObject([{ rule: "load_failed", owners: ["catalog-team"], exclude: null }]);

  const saved = "\ufeffCatalog\r\n\r\n SKU ;Price;Shelf\r\na;1,5;s\r\nb;2;s\r\n;;\r\nb;2;s\r\n007;3;s\r\nd;;s\r\n";
  expect(await joinery.loadCsv(saved)).toMatchObject({ changed: 0, unchanged: 4, removed: 0 });
  expect(await firing(joinery)).toEqual([]);
});

test("a rollback restores the version before, and the schedule does not load the bad one again", {
  tags: ["slow"],
}, async () => {
  const joinery = await start({ schedule: "15m" });
  await joinery.loadCsv(csvOf(["a,1.5,s", "b,2,s", "007,3,s", "d,,s"]));
  await joinery.at(T + MINUTE).loadCsv(csvOf(["a,100,s"]), { force: true });
  expect(await joinery.prices("a", "b")).toEqual([100, null]);
  await joinery.at(T + 2 * MINUTE).loadCsv(csvOf(["a,100,s"]));
  await joinery.at(T + 3 * MINUTE).call("/v1/snapshots/catalog/rollbacks");
  expect(await joinery.prices("a", "b")).toEqual([1.5, 2]);

  const tick = createScheduler(await loadJobs(joinery.project), joinery.project.clock, joinery.log, new Registry());
  const onSchedule = async (minutes, csv) => {
    writeFileSync(joinery.source.from, csv);
    joinery.at(T + minutes * MINUTE);
    await tick();
    return joinery.prices("a");
  };
  const wrong = csvOf(["a,7,s", "b,2,s", "007,3,s"]);
  expect([await onSchedule(14, wrong), await onSchedule(15, wrong)]).toEqual([[1.5], [7]]);
  await joinery.at(T + 16 * MINUTE).call("/v1/snapshots/catalog/rollbacks");
  expect(await onSchedule(30, wrong)).toEqual([1.5]);
  const [{ runs, versions }] = (await joinery.json("/v1/loads")).sources;
  expect([runs[0], versions[0]]).toMatchObject([
    { state: "refused", message: expect.stringContaining("rolled back") },
    { kind: "rollback" },
  ]);
  for (const csv of [wrong, wrong.replace("7,s", "8,s")]) await joinery.loadCsv(csv, { force: true });
  await joinery.call("/v1/snapshots/catalog/rollbacks");
  expect(await joinery.at(T + HOUR).prices("a")).toEqual([7]);
});

test("a reader sees one whole version, even if a load or an online update dies halfway", {
  tags: ["slow"],
}, async () => {
  const joinery = await start();
  const { online, store } = joinery.project;
  const items = Array.from({ length: 600 }, (_, key) => ({ item_id: String(key) }));
  const seen = [];
  async function look() {
    const { rows } = await joinery.read(BOTH, items);
    const versions = [...new Set(rows.flatMap(({ price, shelf }) => [String(price.value), shelf.value]))].join();
    if (seen.at(-1) !== versions) seen.push(versions);
  }
  const loadVersion = (version) => joinery.at(T + version * MINUTE).loadCsv(many(600, () => `${version},${version}`));
  await loadVersion(1);
  await joinery.prices("0");
  const { commit } = online;
  let commitsLeft = Infinity;
  online.commit = async (change) => {
    if (--commitsLeft < 0) throw new Error("killed");
    return commit(change).finally(look);
  };
  await look();

  await joinery.alter("ALTER TABLE loads ADD CONSTRAINT dies CHECK false");
  expect(await loadVersion(2)).toMatchObject({ error: "failed" });
  await joinery.alter("ALTER TABLE loads DROP CONSTRAINT dies");
  expect(
    await store.use("test", (db) => db.rows({ text: "SELECT 1 FROM events WHERE values LIKE '%2%'" })),
  ).toHaveLength(600);
  await joinery.prices("0");

  expect(await loadVersion(3)).toMatchObject({ changed: 600 });
  commitsLeft = 4;
  await expect(joinery.prices("0")).rejects.toThrow("killed");
  expect(seen).toEqual(["1"]);
  commitsLeft = Infinity;
  await joinery.prices("0");
  await loadVersion(4);
  await joinery.call("/v1/features/reloads");
  await joinery.prices("0");
  expect(seen).toEqual(["1", "3", "4"]);
});

test("unchanged keys are rewritten once a lease, which repairs a damaged online store", {
  tags: ["slow"],
}, async () => {
  const joinery = await start({ lease: "5d", schedule: "1d" });
  const { online, config } = joinery.project;
  const keys = Array.from({ length: 400 }, (_, key) => String(key));
  const csv = many(400, () => "1,s");
  await joinery.loadCsv(csv);
  await joinery.prices("0");
  const { groupName, prefix } = layOut(config).tableOf(config.features[0].source);
  const [{ cursor }] = await online.read([{ table: groupName, keys: [] }]);
  const writes = keys.map((key) => ({ key: prefix + key, entry: "[0]" }));
  await online.commit({
    table: groupName,
    cursor: { ...cursor, version: cursor.version + 1 },
    generation: cursor.served.generation,
    writes,
    moment: T,
  });

  let healed = 0;
  for (const day of [1, 2, 3, 4]) {
    const { changed, renewed } = await joinery.at(T + day * DAY).loadCsv(csv);
    expect([changed, Math.round(renewed / 100)]).toEqual([0, 1]);
    healed += renewed;
    expect((await joinery.prices(...keys)).filter(Boolean)).toHaveLength(healed);
  }
  expect(await joinery.rows("SELECT count() AS written FROM attributes")).toEqual([{ written: 800 }]);
});

test("a column that moves to another source keeps no value that only the first had", async () => {
  const features = [attribute("price")];
  const [prices, shelves] = [
    catalog("sku,price\na,1\nb,1", { name: "prices", columns: { price: "number" } }),
    catalog(csvOf(["a,2,s"]), { columns: { shelf: "text" } }),
  ];
  const before = await startJoinery({ sources: [prices, shelves], features });
  for (const [index, name] of ["prices", "catalog"].entries())
    await before.at(T + index).call(`/v1/snapshots/${name}/loads`);
  const after = await startJoinery({ sources: [catalog(csvOf(["a,2,s"]))], features }, { database: before.database });
  await after.at(T + 2).call("/v1/snapshots/catalog/loads");
  expect((await served(after, ["price"], ["a", "b"])).map(({ price }) => price.value)).toEqual([2, null]);
});

test("with as_of, an export that has stopped goes stale", async () => {
  const joinery = await start({ as_of: "$modified" });
  writeFileSync(joinery.source.from, csvOf(["a,1,s"]));
  utimesSync(joinery.source.from, T / 1000, T / 1000);
  for (const [hours, status] of [
    [0.5, "fresh"],
    [2, "stale"],
  ]) {
    await joinery.at(T + hours * HOUR).call("/v1/snapshots/catalog/loads");
    expect(await served(joinery, ["price"], ["a"])).toMatchObject([{ price: { status, age_ms: hours * HOUR + 1 } }]);
  }
});

test("a baseline replaces the events before its time, online and in datasets", { tags: ["slow"] }, async () => {
  const source = catalog("", {
    entity: "user",
    key: "user",
    columns: { clicks: "number" },
    as_of: "cut",
    consent: "agreed",
  });
  const features = [aggregate("clicks", { baseline: { source: "catalog", column: "clicks" } })];
  const joinery = await startJoinery(feed({ features: ["clicks"] }, { sources: [source], features }));
  const totals = (cut, clicks) => () => {
    writeFileSync(
      source.from,
      `user,clicks,cut,agreed\nana,${clicks},2026-03-01T${cut}Z,yes\nbo,5,2026-03-01T${cut}Z,no`.replaceAll(
        "Z",
        ":00Z",
      ),
    );
    return joinery.call("/v1/snapshots/catalog/loads");
  };
  const clickAt = (time) => () => joinery.post(outcome(time, on(time), by("ana")));
  const steps = [
    ["09:30", clickAt("09:30"), 1],
    ["10:00", clickAt("10:00"), 2],
    ["10:30", totals("10:00", 100), 101],
    ["10:40", clickAt("09:50"), 101],
    ["10:50", clickAt("10:45"), 102],
    ["11:30", totals("11:00", 100), 100],
    ["11:40", clickAt("11:10"), 101],
    ["11:50", () => joinery.call("/v1/snapshots/catalog/rollbacks", { version: versions[0] }), 103],
  ];
  const versions = [];
  for (const [time, step, clicks] of steps) {
    joinery.at(on(time));
    versions.push(...[(await step()).version].filter(Boolean));
    await joinery.at(on(time) + MINUTE).post(impression(time, on(time) + MINUTE, by("ana")));
    expect(await valuesOf(await joinery.catchUp(), ["clicks"], { user_id: "ana" }), time).toEqual({ clicks });
  }
  writeFileSync(source.from, "ana,1,2026-03-01T11:00:00Z,yes");
  expect((await joinery.call("/v1/snapshots/catalog/loads")).message).toMatch(
    /has no column user, clicks, agreed, cut\.$/,
  );
  expect(await valuesOf(joinery, ["clicks"], { user_id: "bo" })).toEqual({ clicks: 0 });
  await joinery.at(LATER).build();
  expect(column(await joinery.examples(), "clicks")).toEqual(
    Object.fromEntries(steps.map(([time, , clicks]) => [time, clicks])),
  );
});

test("loads share a rate and a number of slots", async () => {
  const joinery = await start({}, { limits: { load_rows_per_second: 100, load_jobs: 1 } });
  joinery.whileWaiting = async (ms) => void joinery.at(joinery.project.clock() + ms);
  const budget = budgetOf(joinery.project);
  const other = {};
  const held = budget.inSlot(() => new Promise((resolve) => Object.assign(other, { resolve })));
  const loading = joinery.loadCsv(many(300, () => "1,s"));
  await expect.poll(() => budget.inSlot.pendingCount).toBe(1);
  await budget.take(200);
  other.resolve();
  await held;
  expect(Date.parse((await loading).known_at) - T).toBeCloseTo(5000, -2);
});

test("a key over its rate is refused until it has room", async () => {
  const joinery = await start({}, { limits: { events_per_second: 10 } });
  const burst = Array.from({ length: 15 }, (_, index) => impression(`i${index}`, T));
  const statuses = [
    await joinery.post(burst),
    await joinery.post(burst),
    await joinery.post(burst, { key: "client-key" }),
  ];
  expect([...statuses, await joinery.at(T + 600).post(price("p", T, 1))].map(({ status }) => status)).toEqual([
    200, 429, 200, 200,
  ]);
});

test("of two attribute writes from one version, exactly one wins", async () => {
  const joinery = await start();
  await joinery.at(T + 600).post(price("p", T, 1));
  const book = { entity: "item", key: "book" };
  const write = (value, version, id = `swap-${value}`) =>
    joinery.call("/v1/attributes/write", { ...book, values: { price: value }, version, id });
  expect(await joinery.call("/v1/attributes/read", book)).toEqual({ values: { price: 1 }, version: 1 });
  const raced = await Promise.all([write(2, 1), write(3, 1)]);
  expect(raced.map(({ version, error }) => version ?? error).sort()).toEqual([2, "conflict"]);
  const winner = raced[0].error ? 3 : 2;
  expect([await write(winner, 1), await write("x", 2, "$load:1")]).toMatchObject([
    { version: 2 },
    { error: "invalid" },
  ]);
  expect(await joinery.at(T + MINUTE).prices("book")).toEqual([winner]);
});
