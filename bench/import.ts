import { strict as assert } from "node:assert";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Sql, sql } from "../lib/clickhouse/sql.ts";
import type { Db } from "../lib/clickhouse/store.ts";
import { START, uuidOf, withStore } from "./history.ts";
import { type Finished, JOINERY, measure, peakOf, repeat, showRatio, showSeconds } from "./processes.ts";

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

const { id: _, ...withoutId } = columns;
const MAPPINGS = {
  ids: [{ type: "impression", columns }],
  flags: [
    { type: "impression", columns: withoutId },
    { type: "outcome", when: "clicked", columns: { time: "time", user_id: "user_id" }, constants: { action: "click" } },
  ],
};
const FORMATS = { csv: "CSVWithNames", ndjson: "JSONEachRow", parquet: "Parquet" } as const;
const CLICK_EVERY = 20;
const TINY_FILE_ROWS = 10;

interface Case {
  name: string;
  files: string[];
  mapping: keyof typeof MAPPINGS;
  rows: number;
}

/** The fields of the events that `ingest` posts, and a click flag. */
function logOf(rows: number, first = 0): Sql {
  const visit = sql`intDiv(number, 10)`;
  return sql`
    SELECT ${uuidOf("impression", sql`number`)} AS id, fromUnixTimestamp64Milli(toInt64(${START} + number * 200), 'UTC') AS time,
      concat('user-', toString(cityHash64(${visit}) % 1000000)) AS user_id, ${uuidOf("request", visit)} AS request_id,
      concat('item-', toString(cityHash64(number) % 100000)) AS item_id, number % 10 AS position, '5.1.0' AS app_version,
      'ios' AS platform, 'feed' AS slot, toInt8(number % ${CLICK_EVERY} = 0) AS clicked
    FROM numbers(${first}, ${rows})`;
}

async function writeCases(db: Db, folder: string, rows: number): Promise<Case[]> {
  const cases: Case[] = [];
  for (const [extension, format] of Object.entries(FORMATS)) {
    const file = join(folder, `log.${extension}`);
    await db.exportTo(file, logOf(rows), format);
    cases.push({ name: `${rows} rows of ${extension}`, files: [file], mapping: "ids", rows });
  }
  cases.push({
    name: `${rows} rows of csv, with click flags and no ids`,
    files: [join(folder, "log.csv")],
    mapping: "flags",
    rows,
  });
  const count = Math.min(2000, Math.ceil(rows / 500));
  for (const extension of ["csv", "parquet"] as const) {
    const parts = join(folder, extension);
    mkdirSync(parts);
    for (let part = 0; part < count; part++)
      await db.exportTo(
        join(parts, `${part}.${extension}`),
        logOf(TINY_FILE_ROWS, part * TINY_FILE_ROWS),
        FORMATS[extension],
      );
    const files = readdirSync(parts).map((name) => join(parts, name));
    cases.push({ name: `${count} tiny files of ${extension}`, files, mapping: "ids", rows: count * TINY_FILE_ROWS });
  }
  return cases;
}

/** Times the command on each case. `other` is the command of another build, whose runs then alternate with this one's. */
export async function benchImport(folder: string, rows: number, runs: number, other?: string): Promise<void> {
  const [mappingFile, data] = [join(folder, "mapping.yaml"), join(folder, "data")];
  const cases = await withStore(data, ({ store }) => store.use("bench", (db) => writeCases(db, folder, rows)));
  for (const { name, files, mapping, rows } of cases) {
    writeFileSync(mappingFile, JSON.stringify({ consent: true, events: MAPPINGS[mapping] }));
    async function importWith(command: string): Promise<Finished> {
      rmSync(data, { recursive: true });
      const finished = await measure([command, "import", ...files, "--mapping", mappingFile, "--data", data, "--json"]);
      assert.equal(
        JSON.parse(finished.output).stored,
        rows + (mapping === "flags" ? Math.ceil(rows / CLICK_EVERY) : 0),
      );
      return finished;
    }
    const pairs = await repeat(runs, async () => ({
      own: await importWith(JOINERY),
      theirs: other && (await importWith(other)),
    }));
    const show = (label: string, results: Finished[]): number =>
      showSeconds(
        label,
        results.map(({ seconds }) => seconds),
        peakOf(results),
      );
    console.log(`Import: ${name}`);
    const seconds = show(
      "this build",
      pairs.map(({ own }) => own),
    );
    if (other)
      showRatio(
        "times as fast",
        show(
          "the other build",
          pairs.flatMap(({ theirs }) => theirs || []),
        ) / seconds,
        { least: 1.5 },
      );
  }
}
