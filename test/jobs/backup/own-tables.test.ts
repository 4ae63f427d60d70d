import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { streamBackup } from "../../../jobs/backup/backup.ts";
import { impression, on } from "../../support/events.ts";
import { startJoinery, writeTemp } from "../../support/harness.ts";

const createTable = (joinery, name) =>
  joinery.run(`CREATE TABLE ${name} ENGINE = MergeTree ORDER BY n AS SELECT 1 AS n`);

test("a backup and a restore leave users' own tables alone", async () => {
  const [first, second] = [await startJoinery(), await startJoinery()];
  await first.load([impression("a", on("10:00"))]);
  await createTable(first, "only_in_first");
  await createTable(second, "only_in_second");
  const file = writeTemp("backup.tar", await buffer(await streamBackup(first.project)));
  expect(await second.restore(file)).toMatchObject({ events: 1 });
  expect(await second.rows("SELECT n FROM only_in_second")).toEqual([{ n: 1 }]);
});
