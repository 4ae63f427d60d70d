import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { click, feed, impression, MINUTE, on } from "../support/events.ts";

const T = on("10:00");
const lines = (events) => events.map((event) => JSON.stringify(event)).join("\n");

function project(settings = feed()) {
  const joinery = commandIn();
  const write = (name, content) => writeFileSync(join(joinery.cwd, name), content);
  write("joinery.yaml", JSON.stringify(settings));
  write("events.ndjson", lines([impression("a", T), impression("b", T), click("a", T + 5000)]));
  return { ...joinery, write, read: (name) => readFileSync(join(joinery.cwd, name), "utf8") };
}

async function importBuildAndPull(joinery, env = {}) {
  expect(await joinery.json("import events.ndjson --complete", env)).toMatchObject({ stored: 3 });
  const manifest = await joinery.json("build feed@1", env);
  expect(manifest).toMatchObject({ revision: 1, rows: 2, positives: { clicked: 1 } });
  expect(await joinery.json("pull feed@1 -o out/feed.ndjson", env)).toMatchObject({ rows: 2, manifest });
  expect(JSON.parse(joinery.read("out/feed.ndjson").split("\n")[0])).toMatchObject({ clicked_delay_ms: 5000 });
  expect((await joinery.json("health", env)).totals).toMatchObject({ impressions: 2, outcome_match_rate: 1 });
  expect(await joinery.json("datasets", env)).toMatchObject([{ name: "feed", latest: { revision: 1 } }]);
}

test("init writes a configuration that check accepts, and never overwrites it", { tags: ["slow"] }, async () => {
  const joinery = commandIn();
  await joinery.json("init");
  expect(await joinery.json("check")).toMatchObject({ datasets: ["quickstart@1", "feed@1"] });
  expect(await joinery.run("init")).toMatchObject({ code: 1, err: expect.stringContaining("exists already") });
});

test("generated keys stay the same, in a file that only their owner can read", { tags: ["slow"] }, async () => {
  const joinery = commandIn();
  const keys = await joinery.json("keys");
  expect(await joinery.json("keys", { JOINERY_READER_KEY: "mine" })).toEqual({ ...keys, reader: "mine" });
  expect(statSync(join(joinery.cwd, ".joinery/keys.json")).mode & 0o077).toBe(0);
});

test("commands work on a folder with no server", () => importBuildAndPull(project()));

test("commands go through the folder's server, which uses the configuration as it is now", {
  tags: ["slow"],
}, async () => {
  const joinery = project({});
  await joinery.serve();
  joinery.write("joinery.yaml", JSON.stringify(feed()));
  await importBuildAndPull(joinery);
  expect((await joinery.run("serve --port 0")).err).toContain("already running");
});

test("commands reach a remote server, and leave no data folder behind", { tags: ["slow"] }, async () => {
  const { url } = await project().serve("--port 0", { JOINERY_ADMIN_KEY: "admin", JOINERY_READER_KEY: "reader" });
  const laptop = project({});
  await importBuildAndPull(laptop, { JOINERY_URL: url, JOINERY_KEY: "admin" });
  expect((await laptop.run("build feed@1", { JOINERY_URL: url, JOINERY_KEY: "reader" })).err).toContain("admin key");
  expect(existsSync(join(laptop.cwd, ".joinery"))).toBe(false);
});

test("a mistake gets a message that says what to do, a failing status and no file", { tags: ["slow"] }, async () => {
  const joinery = project();
  joinery.write("bad.ndjson", lines([impression("a", T), impression("b", T, { position: -1 })]));
  for (const [line, message] of [
    ["pull feed@1 -o feed.csv", " build feed@1"],
    ["pull feed@1 -o feed.xls", "must end in .parquet"],
    ["pull feed@1 -o /dev/stdout --format csv", "not a regular file"],
    ["build fed@1", "There is: feed@1"],
    ["build feed@1 --as-of yesterday", "as_of must be a date"],
    ["import bad.ndjson", "bad.ndjson:2: position must be 0 or more, got -1"],
    ["health --config other.yaml", "other.yaml does not exist"],
  ]) {
    const { code, err } = await joinery.run(line);
    expect({ code, err }).toEqual({ code: 1, err: expect.stringContaining(message) });
    expect(err).not.toContain("    at ");
  }
  expect(readdirSync(joinery.cwd).filter((name) => name.startsWith("feed"))).toEqual([]);
});

test("the demo builds a dataset that shows its broken release", { tags: ["slow"] }, async () => {
  const joinery = project();
  const { manifest, health, file } = await joinery.json("demo --exit");
  expect(manifest.positives.bought).toBeGreaterThan(100);
  expect(health.slices.find(({ value }) => value === "5.2.0").outcome_match_rate).toBe(0);
  expect(joinery.read(file).slice(0, 4)).toBe("PAR1");
});

test("the demo keeps out of a folder that is in use", async () => {
  const joinery = project();
  expect((await joinery.run("demo --exit --data .")).err).toContain("not empty");
});

test("the commands of an incident lead from a firing alert to undoing its import", { tags: ["slow"] }, async () => {
  const joinery = project(feed({ labels: { clicked: { action: "click", window: "1m", grace: "0s" } } }));
  const start = Date.now() - 40 * MINUTE;
  const events = Array.from({ length: 390 }, (_, n) => {
    const [time, isBroken] = [start + n * 6000, n >= 250];
    const context = { app_version: isBroken ? "2.10" : "2.9" };
    return [
      impression(`i${n}`, time, { context }),
      click(`i${n}`, time, { context, ...(isBroken && { impression_id: null }) }),
    ];
  });
  joinery.write("events.ndjson", lines([...events.flat(), impression("bad", start, { position: -1 })]));
  await joinery.run("import events.ndjson");
  await joinery.serve();

  expect(await joinery.run("health --check")).toMatchObject({
    code: 1,
    out: expect.stringContaining('context.app_version: "2.10"'),
  });
  const [{ id }] = await joinery.json("alerts");
  expect((await joinery.run(`alerts silence ${id}`)).out).toContain("app_version 2.10 is silenced");
  await joinery.json("build feed@1");
  expect((await joinery.run("pull feed@1 -o feed.csv")).err).toContain(`spans alert ${id}`);
  for (const [line, words] of [
    ["trace i300", "clicked = 0. No click names it."],
    ["quarantine --reason schema", "position must be 0 or more"],
    ["health --fields --by app_version", "impression_id"],
    ["health --delays feed@1", "250 eventual positives"],
    ["import --undo", "Withdrew import"],
    ["import --list", "(undone)"],
  ]) {
    expect((await joinery.run(line)).out).toContain(words);
  }
  expect((await joinery.run("health --check")).code).toBe(0);
});
