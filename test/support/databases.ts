import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { onTestFinished } from "vitest";
import { embeddedEngine } from "../../lib/clickhouse/embedded.ts";
import { serverEngine } from "../../lib/clickhouse/server.ts";
import { identifier, sql } from "../../lib/clickhouse/sql.ts";
import { openStore } from "../../lib/clickhouse/store.ts";
import { migrate } from "../../lib/store/migrate.ts";
import { tempFolder } from "./temp.ts";

// Migrating a database takes longer than most tests do. So a process migrates only as many as its tests hold at once,
// and puts each back as it was before lending it again. It talks to the engine directly, because a test may have broken
// or spied on its own store.

const { TEST_CLICKHOUSE_URL, TEST_CLICKHOUSE_CLUSTER, TEST_DATABASE_PREFIX } = process.env;
export const engine = TEST_CLICKHOUSE_URL
  ? serverEngine(TEST_CLICKHOUSE_URL.split(","), TEST_CLICKHOUSE_CLUSTER)
  : embeddedEngine(tempFolder());

/** One for each node. They stay open, since the embedded engine shuts down when its last connection closes. */
const connections = [];
const inOrder = pLimit(1);

function withClient(node, work) {
  // A connection runs one statement at a time, and a test may start several Joineries at once.
  return inOrder(async () => {
    connections[node] ??= await engine.connect(undefined, node);
    return work(connections[node].client);
  });
}
const run = (node, query) => withClient(node, (client) => client.command({ query }));
const rows = (node, { text }) =>
  withClient(node, async (client) => (await client.query({ query: text, format: "JSONEachRow" })).json());
const NODES = Array.from({ length: engine.nodes }, (_, node) => node);

/** A store on `database`, or on a new one that has no tables. */
export async function newStore(database = TEST_DATABASE_PREFIX + randomUUID().replaceAll("-", "")) {
  await withClient(0, () => {});
  return Object.assign(await openStore(engine, database), { database });
}

/** Each table's definition, and a value that changes with every write to the table. */
const readTables = (node, database) =>
  rows(
    node,
    sql`
      SELECT name, create_table_query AS definition, parts FROM system.tables
      LEFT JOIN (
        SELECT table AS name, toString(sum(rows)) AS parts
        FROM system.parts WHERE database = ${database} GROUP BY table
      ) USING name
      WHERE database = ${database} ORDER BY engine IN ('View', 'Distributed'), name`,
  );

async function migrateNew() {
  const store = await newStore();
  await migrate(store).finally(store.close);
  return { name: store.database, tables: await Promise.all(NODES.map((node) => readTables(node, store.database))) };
}

/**
 * Drops every table that a test made or changed, and creates the migrated ones again. TRUNCATE would leave old parts,
 * mutations and stopped merges behind. Gives false if the test changed rows that migrating wrote.
 */
async function reset({ name: database, tables }, node) {
  const found = await readTables(node, database);
  const isIn = (others) => (table) =>
    others.some(
      ({ name, definition, parts }) => name === table.name && definition === table.definition && parts === table.parts,
    );
  const toCreate = tables[node].filter((table) => !isIn(found)(table));
  if (toCreate.some(({ parts }) => parts)) return false;
  for (const { name } of found.filter((table) => !isIn(tables[node])(table)))
    await run(node, sql`DROP TABLE ${identifier(database)}.${identifier(name)} SYNC`.text);
  for (const { definition } of toCreate) await run(node, definition);
  return true;
}

const idle = [];

/** The name of a database that is migrated and empty, and is the current test's until it ends. */
export async function borrowDatabase() {
  const database = idle.pop() ?? (await migrateNew());
  onTestFinished(async () => {
    const wereReset = await Promise.all(NODES.map((node) => reset(database, node)));
    if (wereReset.every(Boolean)) idle.push(database);
    else for (const node of NODES) await run(node, sql`DROP DATABASE ${identifier(database.name)}`.text);
  });
  return database.name;
}
