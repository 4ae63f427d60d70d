import { expect, test } from "vitest";
import { embeddedEngine } from "../../lib/clickhouse/embedded.ts";

test("the unit tier cannot load the engine", async () => {
  await expect(embeddedEngine("unused").connect()).rejects.toThrow("A unit test cannot use the engine");
});
