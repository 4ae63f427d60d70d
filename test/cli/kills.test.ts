// @module-tag slow

import { cpSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { by, DAY, feed, impression } from "../support/events.ts";
import { KEYS, startJoinery, writeTemp } from "../support/harness.ts";
import { erase, T } from "../support/person.ts";

test("a restore that is killed halfway never serves an erased person", async () => {
  const old = (await startJoinery(feed())).at(T);
  await old.post(["zelda", "bob"].map((user) => impression(user, T, by(user))));
  await old.at(T + 2 * DAY).build();
  const backup = (await old.get("/v1/backup", KEYS.admin)).rawPayload;
  expect(await erase(old, "zelda")).toMatchObject({ removed: { events: 1 } });
  const ledger = (await old.get("/v1/erasures/ledger", KEYS.admin)).rawPayload;

  const joinery = commandIn(undefined, { JOINERY_SECRET: "test secret", JOINERY_ADMIN_KEY: KEYS.admin });
  const server = await joinery.serve();
  const post = (path, type, body) => {
    const headers = { authorization: `Bearer ${KEYS.admin}`, "content-type": type, accept: "application/x-ndjson" };
    return fetch(`${server.url}/v1/${path}`, { method: "POST", headers, body });
  };
  const upload = async (bytes) => (await (await post("uploads", "application/octet-stream", bytes)).json()).upload;
  const request = JSON.stringify({ upload: await upload(backup), erasures: await upload(ledger) });
  let progress = "";
  for await (const chunk of (await post("restores", "application/json", request)).body) {
    progress += Buffer.from(chunk);
    if (progress.includes("Finding what is theirs")) break;
  }
  await server.kill("SIGKILL");
  cpSync(join(joinery.cwd, ".joinery"), join(joinery.cwd, "twin"), { recursive: true });

  const pulled = async (data) => {
    await joinery.json(`pull feed@1 -o feed.ndjson --data ${data}`);
    return readFileSync(join(joinery.cwd, "feed.ndjson"), "utf8").match(/(?<="impression_id":")\w+/g);
  };
  expect(await joinery.json("erasures")).toMatchObject([{ verified_at: null }]);
  expect(await pulled(".joinery")).toEqual(["bob"]);

  const rerun = `restore ${writeTemp("backup.tar", backup)} --erasures ${writeTemp("ledger", ledger)} --data twin`;
  expect(await joinery.json(rerun)).toMatchObject({ events: 1, revisions: 1 });
  expect(await joinery.json("erasures --data twin")).toMatchObject([{ verified_at: expect.any(String) }]);
});

test("a backup removes only the partial files that killed backups left", async () => {
  const joinery = commandIn();
  await joinery.json("erasures");
  const partials = () => readdirSync(joinery.cwd).filter((name) => name.endsWith(".partial"));
  const { child, exited } = joinery.start("backup monday.tar");
  const hasBegun = () => partials().some((name) => statSync(join(joinery.cwd, name)).size > 0);
  await expect.poll(hasBegun, { interval: 1, timeout: 120_000 }).toBe(true);
  child.kill("SIGKILL");
  await exited;
  const left = readFileSync(join(joinery.cwd, partials()[0]));

  // Partial files as format 7 named them: of a dead process, of a live one, and of another program.
  const others = [`friday.tar.${process.pid}.partial`, `video.mkv.${child.pid}.partial`];
  for (const name of [`sunday.tar.${child.pid}.partial`, others[0]]) writeFileSync(join(joinery.cwd, name), left);
  writeFileSync(join(joinery.cwd, others[1]), "half a video");
  await joinery.json("backup tuesday.tar");
  expect(partials().sort()).toEqual(others);
});
