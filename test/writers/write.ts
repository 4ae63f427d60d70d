import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { tempFolder } from "../support/harness.ts";
import { ZONE } from "./tables.ts";

export const WRITERS = ["pandas", "pandas-numpy", "polars", "duckdb", "clickhouse"];
export const FORMATS = ["csv", "ndjson", "parquet"];

const CLICKHOUSE_FORMATS = { csv: "CSVWithNames", ndjson: "JSONEachRow", parquet: "Parquet" };
/** Every time in ClickHouse has a zone, usually the server's, and is printed without it. */
const TIME = `DateTime64(3, '${ZONE}')`;
const SCALARS = {
  int: "Int64",
  float: "Float64",
  float32: "Float32",
  flag: "Bool",
  text: "String",
  instant: TIME,
  local: TIME,
};

/** The product's connection has other values for these. */
const DEFAULTS = "date_time_output_format = 'simple', output_format_json_escape_forward_slashes = 1";

const membersOf = (types) =>
  Object.entries(types)
    .map(([name, type]) => `${name} ${clickHouseType(type)}`)
    .join(", ");

function clickHouseType(type) {
  if (Array.isArray(type)) return `Array(${clickHouseType(type[0])})`;
  return typeof type === "object" ? `Tuple(${membersOf(type)})` : `Nullable(${SCALARS[type]})`;
}

/** Has every writer write every table in every format. Gives the folder, which holds `TABLE.WRITER.FORMAT`. */
export async function writeTables({ project }, tables) {
  const folder = tempFolder();
  const { client } = await project.localEngine.connect();
  for (const { name, types, rows } of tables) {
    writeFileSync(join(folder, `${name}.table.json`), JSON.stringify({ types, rows, zone: ZONE }));
    const source = join(folder, `${name}.rows`);
    writeFileSync(source, rows.map((row) => JSON.stringify(row)).join("\n"));
    for (const format of FORMATS) {
      await client.command({
        query: `
          INSERT INTO FUNCTION file('${join(folder, `${name}.clickhouse.${format}`)}', ${CLICKHOUSE_FORMATS[format]})
          SELECT * FROM file('${source}', JSONEachRow, $$${membersOf(types)}$$)
          SETTINGS date_time_input_format = 'best_effort', precise_float_parsing = 1, ${DEFAULTS}`,
      });
    }
  }
  await client.close();
  execFileSync(process.env.TEST_PYTHON ?? "python3", [join(import.meta.dirname, "write.py"), folder], {
    stdio: "pipe",
  });
  return folder;
}
