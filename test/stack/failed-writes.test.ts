import { randomBytes, randomUUID } from "node:crypto";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { impression } from "../support/events.ts";

// A limit on a file's size fails a write halfway, as a disk does that fills after the engine has looked for room.

const [KEY, BATCH] = ["admin", 200];

function prepare() {
  const free = commandIn(undefined, { JOINERY_ADMIN_KEY: KEY });
  const labels = { clicked: { action: "click", window: "1ms", grace: "0s" } };
  writeFileSync(
    join(free.cwd, "joinery.yaml"),
    JSON.stringify({ datasets: [{ name: "feed", version: 1, owner: "us", labels }] }),
  );
  return { free, limited: commandIn(free.cwd, { JOINERY_ADMIN_KEY: KEY }, ["prlimit", "--fsize=300000"]) };
}

const eventsOf = (count) =>
  Array.from({ length: count }, () =>
    impression(randomUUID(), Date.now(), { properties: { noise: randomBytes(300).toString("base64") } }),
  );

const statusOf = (server, events) =>
  server.post(KEY, events).then(
    ({ status }) => status,
    () => "no answer",
  );

test("after a merge that was cut short the server stops, and starts again with every acknowledged event", async () => {
  const { free, limited } = prepare();
  const server = await limited.serve();
  let acknowledged = 0;
  for (let status = 200; status !== "no answer"; ) {
    expect(acknowledged).toBeLessThan(100 * BATCH);
    status = await statusOf(server, eventsOf(BATCH));
    if (status === 200) acknowledged += BATCH;
    await fetch(`${server.url}/v1/health`, { headers: { authorization: `Bearer ${KEY}` } }).catch(() => {});
  }
  expect(await server.errors).toContain("A write to the table events failed");
  expect((await free.json("build feed@1")).rows).toBeGreaterThanOrEqual(acknowledged);

  const pull = await limited.run("pull feed@1 -o feed.csv");
  expect(pull).toMatchObject({ code: 1, err: expect.stringContaining("Is its disk full?") });
  expect(existsSync(join(free.cwd, "feed.csv"))).toBe(false);
});

test("an insert that was cut short is not acknowledged", async () => {
  const { free, limited } = prepare();
  const server = await limited.serve();
  expect([await statusOf(server, eventsOf(BATCH)), await statusOf(server, eventsOf(10 * BATCH))]).toEqual([
    200,
    "no answer",
  ]);
  await server.errors;
  expect(await free.json("build feed@1")).toMatchObject({ rows: BATCH });
});
