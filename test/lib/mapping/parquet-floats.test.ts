import { expect, test } from "vitest";
import { LATER } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { parquetOf } from "../../support/import.ts";

test.each([
  ["a struct", "CAST((ID, 0.5), 'Tuple(id Nullable(TYPE), score Float64)')", "cell.id"],
  ["a list of structs", "CAST([(ID, nan)], 'Array(Tuple(id TYPE, score Float64))')", "cell.0.id"],
  ["a map", "CAST(map('id', (ID, 0.5)), 'Map(String, Tuple(of TYPE, score Float32))')", "cell.id.of"],
])("a long id in %s of a Parquet file is kept as an integer, and rejected as a float", async (_, cell, item_id) => {
  const joinery = (await startJoinery()).at(LATER);
  const importAs = async (type) => {
    const typed = cell.replace("ID", "1477429123456789123").replace("TYPE", type);
    const file = await parquetOf(joinery, `SELECT '2026-03-01T10:00:00Z' AS ts, ${typed} AS cell`);
    return joinery.importFile("log.parquet", file, {
      events: [{ type: "impression", columns: { time: "ts", item_id } }],
    });
  };
  expect((await importAs("Float64")).rejections).toMatchObject([
    { message: expect.stringContaining("lost its digits") },
  ]);
  await importAs("Int64");
  expect(await joinery.query("SELECT item_id FROM impressions")).toEqual([{ item_id: "1477429123456789123" }]);
});
