import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { eventsOf, filesHolding, personalSettings, rejectedOf } from "./person.ts";

export const ADMIN = "admin";
// Ids are stored as sent, and this one does not compress, so that it can be seen in the engine's files.
export const PERSON = "zQ7xK2vW9j";

export const configure = ({ cwd }) =>
  writeFileSync(join(cwd, "joinery.yaml"), JSON.stringify(personalSettings([PERSON, "bob"], { user_ids: "as_sent" })));

/** Plants a person through running servers, erases them with the command, and looks in the files of `folders`. */
export async function plantAndErase(joinery, { api, collector, folders, beforeErasing = async () => {} }) {
  const events = [PERSON, "bob"].flatMap((user) => eventsOf(user));
  const read = async (user_id) => {
    const headers = { authorization: `Bearer ${ADMIN}`, "content-type": "application/json" };
    const body = JSON.stringify({ features: ["bio"], entities: [{ user_id }], request_id: `${user_id}-request` });
    return (await (await fetch(`${api.url}/v1/features/read`, { method: "POST", headers, body })).json()).rows[0].bio
      .value;
  };
  writeFileSync(join(joinery.cwd, "log.ndjson"), events.map((event) => JSON.stringify(event)).join("\n"));
  await joinery.json("import log.ndjson --complete");
  await joinery.json("snapshot load catalog");
  await collector.post(ADMIN, [...events, ...rejectedOf(PERSON)]);
  expect(await joinery.json("build feed@1")).toMatchObject({ rows: 4 });
  await joinery.json("pull feed@1 -o feed.parquet");
  await expect.poll(() => read(PERSON), { timeout: 60_000 }).toBe(`${PERSON}-bio`);
  expect(filesHolding(folders, [PERSON]).length).toBeGreaterThan(3);
  await beforeErasing();

  expect(await joinery.json(`erase --user ${PERSON}`)).toMatchObject({
    removed: { events: 9, copies: 8, quarantine: 5 },
    downloads: [{ dataset: "feed@1", revision: 1 }],
    warnings: [],
  });
  expect(filesHolding(folders, [PERSON])).toEqual([]);
  expect(await read("bob")).toBe("bob-bio");
  expect(await joinery.json("pull feed@1 -o feed.parquet")).toMatchObject({ rows: 2 });
}
