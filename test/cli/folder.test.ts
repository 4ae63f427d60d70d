// @module-tag slow

import { existsSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { click, feed, HOUR, impression, on } from "../support/events.ts";

const T = on("10:00");

const counting = (sliding) =>
  feed(
    { features: ["clicks"] },
    {
      features: [
        {
          name: "clicks",
          owner: "ranking",
          entity: "item",
          from: { type: "outcome", action: "click" },
          aggregate: "count",
          window: { sliding },
          refresh: "streaming",
          freshness: { target: "5m" },
        },
      ],
    },
  );

test("check and serve refuse a configuration that changes a built version's feature", async () => {
  const joinery = commandIn();
  const write = (name, content) => writeFileSync(join(joinery.cwd, name), JSON.stringify(content));
  write("joinery.yaml", counting("7d"));
  await joinery.json("check");
  expect(existsSync(join(joinery.cwd, ".joinery"))).toBe(false);
  const events = [impression("a", T), click("a", T + 1000), impression("b", T + HOUR)];
  writeFileSync(join(joinery.cwd, "log.ndjson"), events.map((event) => JSON.stringify(event)).join("\n"));
  await joinery.json("import log.ndjson --complete");
  await joinery.json("build feed@1");

  write("joinery.yaml", counting("1d"));
  const change = 'features.clicks.window.sliding: "7d" -> "1d"';
  expect(await joinery.run("check")).toMatchObject({ code: 1, out: expect.stringContaining(change) });
  await expect(joinery.serve()).rejects.toThrow(change);
});

test("keys prints a revoked key's replacement, and never the revoked key", async () => {
  const joinery = commandIn();
  await joinery.json("keys revoke client");
  expect(await joinery.run("keys client")).toMatchObject({ code: 1, out: "", err: expect.stringContaining("revoked") });
  expect(await joinery.json("keys")).toMatchObject({ client: null, server: expect.stringMatching(/^jk_server/) });
  expect(await joinery.json("keys client", { JOINERY_CLIENT_KEY: "another" })).toBe("another");
});

test("a suggested command carries the --data of the command that printed it", async () => {
  const joinery = commandIn();
  await joinery.json("alerts silence rejections_rose --data other");
  const [, line] = /To lift it: (.*)/.exec((await joinery.run("alerts list --data other")).out);
  expect(line).toMatch(/alerts silence \S+ --for 0s --data other$/);
});

test("commands that start together on one folder wait for each other", async () => {
  const joinery = commandIn();
  const results = await Promise.all(Array.from({ length: 8 }, () => joinery.run("datasets")));
  expect(results.filter(({ code }) => code !== 0)).toEqual([]);
});

test("a command waits for a process that has the store's lock and is not named in its status file", async () => {
  const joinery = commandIn();
  const server = await joinery.serve();
  // As in the moment between taking the lock and writing the file.
  writeFileSync(join(joinery.cwd, ".joinery/clickhouse/status"), "");
  writeFileSync(join(joinery.cwd, ".joinery/server.json"), "");
  const { child, exited } = joinery.start("datasets");
  child.stderr.once("data", () => server.kill("SIGKILL"));
  expect(await exited).toBe(0);
});

test("a status file from before the last boot blocks no command, even if its process id is in use", async () => {
  const joinery = commandIn();
  await joinery.json("datasets");
  const status = join(joinery.cwd, ".joinery/clickhouse/status");
  writeFileSync(status, `PID: ${process.pid}\n`);
  utimesSync(status, 0, 0);
  expect(await joinery.json("datasets")).toEqual([]);
});
