import { once } from "node:events";
import { utimesSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { commandIn } from "../../support/command.ts";
import { DAY, HOUR, MINUTE, on } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { attribute, catalog, iso, served } from "../../support/loads.ts";

const T = on("10:00");
const csvOf = (price) => `sku,price,shelf\na,${price},s`;

async function start(settings = {}) {
  const source = catalog("", settings);
  const features = [attribute("price", { freshness: { target: "30m" } })];
  const joinery = (await startJoinery({ sources: [source], features })).at(T);
  const load = (body = {}) => joinery.call("/v1/snapshots/catalog/loads", body);
  const loadChangedAt = (time, price = 1, body = {}) => {
    writeFileSync(source.from, csvOf(price));
    utimesSync(source.from, time / 1000, time / 1000);
    return load(body);
  };
  const price = async () => (await served(joinery, ["price"], ["a"]))[0].price;
  return Object.assign(joinery, { loadSource: load, loadChangedAt, price });
}

test("a snapshot is as old as its file, however often it is loaded, until the file is written again", async () => {
  const joinery = await start();
  for (const hours of [0, 1]) {
    await joinery.at(T + hours * HOUR).loadChangedAt(T - 30 * DAY);
    expect(await joinery.price()).toMatchObject({ value: 1, status: "stale", age_ms: 30 * DAY + hours * HOUR + 1 });
  }
  await joinery.at(T + 2 * HOUR).loadChangedAt(T + 2 * HOUR - MINUTE);
  expect(await joinery.price()).toMatchObject({ status: "fresh", age_ms: MINUTE + 1 });
});

test("as_of: $loaded dates a snapshot by the load", async () => {
  const joinery = await start({ as_of: "$loaded" });
  await joinery.loadChangedAt(T - 30 * DAY);
  expect(await joinery.price()).toMatchObject({ value: 1, status: "fresh", age_ms: 1 });
});

test("a file's time is used only if it is between the year 2000 and when the snapshot was known", async () => {
  const joinery = await start();
  const reports = [
    await joinery.loadChangedAt(T - 9 * DAY, 1, { known_at: iso(T - 8 * DAY) }),
    await joinery.loadChangedAt(T, 2, { known_at: iso(T - 7 * DAY) }),
    await joinery.loadChangedAt(T + 400 * DAY, 3),
    await joinery.at(T + HOUR).loadChangedAt(1000, 4),
  ];
  expect(reports.map(({ as_of }) => as_of)).toEqual([T - 9 * DAY, T - 7 * DAY, T, T + HOUR].map(iso));
});

test("a file that is older than the current version is accepted only with the same rows", async () => {
  const joinery = await start();
  await joinery.loadChangedAt(T - DAY, 1, { as_of: iso(T) });
  expect(await joinery.at(T + MINUTE).loadChangedAt(T - DAY)).toMatchObject({ as_of: iso(T - DAY), changed: 0 });
  expect(await joinery.price()).toMatchObject({ status: "stale" });
  expect((await joinery.loadChangedAt(T - 2 * DAY, 2)).message).toContain("the version before is of");
});

test("a rollback has the time of the file that it goes back to", async () => {
  const joinery = await start();
  await joinery.loadChangedAt(T - DAY, 1);
  await joinery.at(T + MINUTE).loadChangedAt(T, 2);
  await joinery.at(T + 2 * MINUTE).call("/v1/snapshots/catalog/rollbacks");
  expect(await joinery.price()).toMatchObject({ value: 1, status: "stale", age_ms: DAY + 2 * MINUTE + 1 });
});

test("a URL is dated by its Last-Modified, and by the load if it has none", async () => {
  let headers = { "last-modified": new Date(T - DAY).toUTCString() };
  const server = createServer((_, response) => response.writeHead(200, headers).end(csvOf(1))).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const joinery = await start({ from: `http://127.0.0.1:${server.address().port}/catalog.csv` });
  expect(await joinery.loadSource()).toMatchObject({ as_of: iso(T - DAY) });
  headers = {};
  expect(await joinery.at(T + HOUR).loadSource()).toMatchObject({ as_of: iso(T + HOUR) });
});

test("a file that the command uploads to a running server keeps its time", { tags: ["slow"] }, async () => {
  const joinery = commandIn();
  const file = join(joinery.cwd, "old.csv");
  writeFileSync(join(joinery.cwd, "joinery.yaml"), JSON.stringify({ sources: [catalog("")] }));
  writeFileSync(file, csvOf(1));
  const changed = new Date("2024-05-06T07:08:09Z");
  utimesSync(file, changed, changed);
  await joinery.serve();
  expect(await joinery.json("snapshot load catalog --from old.csv")).toMatchObject({ as_of: changed.toISOString() });
});
