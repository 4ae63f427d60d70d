// @module-tag slow

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { by, feed, impression, on } from "../support/events.ts";

const T = on("10:00");
const labelled = (action) => feed({ labels: { clicked: { action, window: "1m" } } });

async function project(events) {
  const joinery = commandIn();
  const write = (name, content) => writeFileSync(join(joinery.cwd, name), content);
  const configure = (settings) => write("joinery.yaml", JSON.stringify(settings));
  configure(labelled("clik"));
  write("events.ndjson", events.map((event) => JSON.stringify(event)).join("\n"));
  await joinery.run("import events.ndjson --complete");
  return { ...joinery, configure, out: async (...words) => (await joinery.run(words)).out };
}

test("spaces around a pasted id are ignored, unless the stored id has them", async () => {
  const users = ["ana", " bo ", "bo", "cy ", "dee"];
  const joinery = await project(users.map((user) => impression(`${user}'s`, T, by(user))));
  expect(await joinery.out("trace", " ana's\n")).toContain("Impression ana's");
  expect(await joinery.out("trace", " bo 's")).toContain("Impression  bo 's");
  for (const [given, owner] of [
    [" ana", "ana"],
    [" bo ", " bo "],
  ]) {
    await joinery.out("access", "--user", given, "-o", "held.ndjson");
    expect(JSON.parse(readFileSync(join(joinery.cwd, "held.ndjson"), "utf8")).id).toBe(`${owner}'s`);
  }
  const receipt = JSON.parse(await joinery.out("erase", "--json", "--user", " ana", "cy ", " null"));
  expect(receipt).toMatchObject({ matched: 2, removed: { events: 2 } });
  expect(await joinery.out("build", " feed@1 ")).toContain("3 examples");
});

test("listings explain what is missing after a correction and an erasure", async () => {
  const joinery = await project([impression("a", T), impression("bad", T, { ...by("ana"), position: -1 })]);
  await joinery.json("build feed@1");
  joinery.configure(labelled("click"));
  await joinery.json("build feed@1");
  expect(await joinery.out("datasets", "feed@1")).toMatch(/^1 .* withdrawn/m);

  const recorded = await joinery.out("erase", "--user", "ana", "--no-wait");
  expect(recorded).toMatch(/`(node \S+joinery\.cjs|npx joinery) erasures apply`/);
  expect(await joinery.out("quarantine")).toMatch(/^No rejected event matches\.\s+Quarantine counts .* erase/);
  expect(await joinery.out("health")).toMatch(/Health counts every rejection.* erase/);
});
