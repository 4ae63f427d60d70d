import { createHash } from "node:crypto";
import { identifier, list, Sql, sql } from "../clickhouse/sql.ts";
import type { Db, Store } from "../clickhouse/store.ts";
import type { Column, ColumnType } from "../config/columns.ts";
import type { DatasetId } from "../config/dataset.ts";
import { EXAMPLES_PREFIX } from "../store/tables.ts";
import { defineTable } from "../store/topology.ts";
import { hoursOfRevision, type Revision } from "./revisions.ts";

const STORED_TYPES: Record<ColumnType, string> = {
  text: "String",
  json: "String",
  number: "Float64",
  integer: "Int64",
  label: "Int8",
  boolean: "Bool",
  list: "Array(Float64)",
  text_list: "Array(String)",
  timestamp: "DateTime64(3, 'UTC')",
};

export const storedType = ({ type, nullable }: Column): string =>
  nullable ? `Nullable(${STORED_TYPES[type]})` : STORED_TYPES[type];

/** The table of a long-term sample has the name of its table of examples, with this suffix. */
export const SAMPLE_SUFFIX = "_sample";
const SHAPE_DIGITS = 8;

/** One table holds the examples of all revisions that have the same columns. Returns its name. */
export async function createExamplesTable(
  store: Store,
  id: DatasetId,
  columns: readonly Column[],
  suffix = "",
): Promise<string> {
  const shape = createHash("sha256").update(JSON.stringify(columns)).digest("hex").slice(0, SHAPE_DIGITS);
  const table = `${EXAMPLES_PREFIX}${id.name}_v${id.version}_${shape}${suffix}`;
  await defineTable(
    store,
    sql`
    CREATE TABLE IF NOT EXISTS ${identifier(table)} (
      _stored_on Date, _hour Int32, _run LowCardinality(String), _mistyped Array(String),
      ${list(columns.map((column) => sql`${identifier(column.name)} ${new Sql(storedType(column))}`))})
    ENGINE = MergeTree PARTITION BY _stored_on ORDER BY (_hour, _run, shown_at, impression_id)
    SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1`,
  );
  return table;
}

/** Matches the names of a revision's table and of those that its version has for other columns. */
export const tablesOfVersion = ({ table }: Revision, suffix = ""): RegExp =>
  new RegExp(`^${table.slice(0, -SHAPE_DIGITS)}[0-9a-f]{${SHAPE_DIGITS}}${suffix}$`);

/** All tables of examples, including those of long-term samples. */
export const listExampleTables = (db: Db): Promise<string[]> =>
  db.column(sql`
    SELECT name FROM system.tables
    WHERE database = currentDatabase() AND startsWith(name, ${EXAMPLES_PREFIX}) AND NOT endsWith(name, '_local') ORDER BY name`);

/** A condition on a table of examples, which several revisions share: the row belongs to this revision. */
export const isInRevision = (revision: Revision): Sql =>
  sql`(_hour, _run) IN (SELECT hour, run FROM ${hoursOfRevision(revision)})`;

/**
 * Starts the name of every new run. A store that was migrated to format 7 can still hold runs without it, whose checksums
 * were made with sipHash64. Those rows must keep that hash, or a recount would no longer agree with their manifests.
 */
export const RUN_PREFIX = "7:";

/** A sum of row hashes modulo 2^64, so that it depends on no order and parts of it can be replaced. */
export function checksumSql(columns: readonly Column[]): Sql {
  const row = sql`tuple(${list(
    columns
      .map(({ name }) => name)
      .sort()
      .map(identifier),
  )})`;
  return sql`toString(sum(if(startsWith(toString(_run), ${RUN_PREFIX}), cityHash64(${row}), sipHash64(${row}))))`;
}
