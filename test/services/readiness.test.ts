import { expect, test } from "vitest";
import { feed, impression, on } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";

const statusOf = async (joinery, query = "") => (await joinery.get(`/readyz${query}`)).statusCode;

test("until its features are loaded, a process is ready to collect but not to serve", async () => {
  const joinery = await startJoinery(feed());
  expect((await joinery.json("/readyz")).message).toBe("The online features are not loaded yet");
  expect([await statusOf(joinery, "?role=api"), await statusOf(joinery, "?role=collector")]).toEqual([503, 200]);
  expect(await joinery.post(impression("a", on("00:00")))).toMatchObject({ accepted: 1 });
  await joinery.catchUp();
  expect([await statusOf(joinery), await statusOf(joinery, "?role=api")]).toEqual([200, 200]);
});

test("a process is not ready in a role that it does not have, or that does not exist", async () => {
  const joinery = await startJoinery();
  expect([await statusOf(joinery, "?role=sink"), await statusOf(joinery, "?role=colector")]).toEqual([503, 400]);
});
