import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { identifier, list, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import { personalDataTables } from "../../lib/erasure/tables.ts";
import { entryOf, TABLES } from "../../lib/store/tables.ts";
import { feed, impression, LATER, on } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";

const REGISTRY = "TABLES in lib/store/tables.ts";
const PERSONAL_COLUMNS = ["user_id", "session_id", "request_id", "impression_id"];

function columnsNamedBy({ retention, personalData, backup }) {
  return [
    ...(["period", "withEvents"].includes(retention.kind) ? ["stored_on"] : []),
    ...Object.values(personalData.columns ?? {}).flat(),
    ...(personalData.internal ?? []),
    ...(backup.splitBy ? [backup.splitBy] : []),
  ];
}

function problemsOfEntry({ name, columns, partitionKey }, entry) {
  const { retention, personalData } = entry;
  const problems = columnsNamedBy(entry)
    .filter((column) => !columns.includes(column))
    .map((column) => `${name} has no column ${column}. Add it in a migration, or correct the entry in ${REGISTRY}.`);
  if (["period", "withEvents"].includes(retention.kind) && !partitionKey.includes("stored_on"))
    problems.push(`The retention of ${name} drops whole days. Create it with PARTITION BY stored_on.`);
  const personal = columns.find((column) => PERSONAL_COLUMNS.includes(column));
  if (personal && personalData.kind === "none")
    problems.push(`${name} has the column ${personal}. Name it under personalData in ${REGISTRY}.`);
  return problems;
}

/** Where the registry and the engine's catalogue disagree, each with what to do. */
async function findProblems(joinery) {
  const tables = await joinery.rows(`
    SELECT name, partition_key AS partitionKey, columns FROM system.tables
    JOIN (
      SELECT table AS name, groupArray(c.name) AS columns FROM system.columns AS c
      WHERE database = currentDatabase() GROUP BY table) AS listed USING name
    WHERE database = currentDatabase() AND engine NOT IN ('View', 'Distributed') ORDER BY name`);
  for (const table of tables) table.name = table.name.replace(/_local$/, "");
  return [
    ...tables.flatMap((table) => {
      const entry = entryOf(table.name);
      return entry
        ? problemsOfEntry(table, entry)
        : `Add ${table.name} to ${REGISTRY}, with its sharding, retention, personalData and backup.`;
    }),
    ...Object.keys(TABLES)
      .filter((name) => !tables.some((table) => table.name === name))
      .map((name) => `No migration creates ${name}. Add one to schemas/migrations, or remove it from ${REGISTRY}.`),
  ];
}

async function startWithExamples() {
  const joinery = await startJoinery(feed());
  await joinery.load([impression("a", on("10:00"))]);
  await joinery.at(LATER).build();
  return joinery;
}

test("every table has an entry in the registry, and every entry fits its table", async () => {
  expect(await findProblems(await startWithExamples())).toEqual([]);
});

test("a table without an entry, a missing column and an undeclared id are each reported with what to add", async () => {
  const joinery = await startJoinery();
  await joinery.run("CREATE TABLE notes (text String) ENGINE = MergeTree ORDER BY text");
  await joinery.run("ALTER TABLE feature_requests DROP COLUMN request_id");
  await joinery.run("ALTER TABLE pulls ADD COLUMN user_id String");
  await joinery.run("DROP TABLE recounts SYNC");
  expect(await findProblems(joinery)).toEqual([
    expect.stringContaining("feature_requests has no column request_id. Add it in a migration"),
    expect.stringContaining("Add notes to TABLES"),
    expect.stringContaining("pulls has the column user_id. Name it under personalData"),
    expect.stringContaining("No migration creates recounts"),
  ]);
});

test("the sharding keys, backup filters and subject columns of the registry are valid SQL over their tables", async () => {
  const { project } = await startWithExamples();
  await project.store.use("test", async (db) => {
    const personal = await personalDataTables(db);
    expect(personal.map(({ table }) => table)).toContainEqual(expect.stringMatching(/^examples_feed/));
    for (const name of new Set([...Object.keys(TABLES), ...personal.map(({ table }) => table)])) {
      const { sharding, backup } = entryOf(name);
      const expressions = [
        sharding,
        backup.where ?? true,
        ...Object.values(personal.find(({ table }) => table === name)?.subjects ?? {}),
      ].map((expression, index) => sql`${expression} AS ${identifier(`checked_${index}`)}`);
      await expect(db.rows(sql`SELECT ${list(expressions)} FROM ${tableNamed(name)} LIMIT 0`), name).resolves.toEqual(
        [],
      );
    }
  });
});

test("the file that an entry names for custom handling refers to that table", () => {
  for (const [name, { retention, personalData, backup }] of Object.entries(TABLES)) {
    for (const { file } of [retention, personalData, backup].filter(({ kind }) => kind === "custom"))
      expect(readFileSync(file, "utf8").includes(`"${name}"`), `${file} must handle ${name}`).toBe(true);
  }
});
