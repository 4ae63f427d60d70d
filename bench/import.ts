import { strict as assert } from "node:assert";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sql } from "../lib/clickhouse/sql.ts";
import { START, uuidOf, withStore } from "./history.ts";
import { JOINERY, measure, peakOf, repeat, showRatio, showSeconds } from "./processes.ts";

const FIELDS = [
  "id",
  "time",
  "user_id",
  "request_id",
  "item_id",
  "position",
  "context.app_version",
  "context.platform",
  "properties.slot",
];
const columns = Object.fromEntries(FIELDS.map((field) => [field, field.replace(/.*\./, "")]));

/** The file has the fields of the events that `ingest` posts, at `ingestRate` a second. */
export async function benchImport(folder: string, rows: number, runs: number, ingestRate: number): Promise<void> {
  const [file, mapping, data] = ["log.csv", "mapping.yaml", "data"].map((name) => join(folder, name)) as [
    string,
    string,
    string,
  ];
  writeFileSync(mapping, JSON.stringify({ consent: true, events: [{ type: "impression", columns }] }));
  const visit = sql`intDiv(number, 10)`;
  const log = sql`
    SELECT ${uuidOf("impression", sql`number`)} AS id, fromUnixTimestamp64Milli(toInt64(${START} + number * 200), 'UTC') AS time,
      concat('user-', toString(cityHash64(${visit}) % 1000000)) AS user_id, ${uuidOf("request", visit)} AS request_id,
      concat('item-', toString(cityHash64(number) % 100000)) AS item_id, number % 10 AS position, '5.1.0' AS app_version,
      'ios' AS platform, 'feed' AS slot
    FROM numbers(${rows})`;
  await withStore(data, ({ store }) => store.use("bench", (db) => db.exportTo(file, log, "CSVWithNames")));
  const results = await repeat(runs, async () => {
    rmSync(data, { recursive: true });
    const finished = await measure([JOINERY, "import", file, "--mapping", mapping, "--data", data, "--json"]);
    assert.equal(JSON.parse(finished.output).stored, rows);
    return finished;
  });
  console.log(`Import: ${rows} rows of CSV`);
  const rate =
    rows /
    showSeconds(
      "the command",
      results.map(({ seconds }) => seconds),
      peakOf(results),
    );
  showRatio(`${Math.round(rate)} rows/s, times ingest's`, rate / ingestRate, { least: 1 });
}
