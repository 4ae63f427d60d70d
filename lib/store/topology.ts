import { identifier, Sql, sql } from "../clickhouse/sql.ts";
import { type Store, toJsonLines } from "../clickhouse/store.ts";
import { invocation } from "../invocation.ts";
import { UserError } from "../user-error.ts";
import { entryOf } from "./tables.ts";

// On a cluster, a sharded table is `<name>_local` on every node, with a Distributed table under its own name. The other
// tables are only on the first node. The registry in tables.ts says which is which.

function shardingKey(table: string): Sql | undefined {
  const sharding = entryOf(table)?.sharding;
  return sharding === "firstNode" ? undefined : sharding;
}

export const nodesOf = ({ engine }: Store): number[] => Array.from({ length: engine.nodes }, (_, node) => node);

/** The nodes that store a table's rows, each with the table's name there. */
export const localTablesOf = (store: Store, table: string): { node: number; name: string }[] =>
  store.engine.cluster && shardingKey(table)
    ? nodesOf(store).map((node) => ({ node, name: `${table}_local` }))
    : [{ node: 0, name: table }];

/** Runs a statement that defines or alters one table, as the store's topology needs it. */
export async function defineTable(store: Store, statement: Sql): Promise<void> {
  const { cluster } = store.engine;
  const [head = "", verb, table = ""] =
    /\b(CREATE|ALTER|TRUNCATE) TABLE (?:IF NOT EXISTS )?`?([\w-]+)`?/.exec(statement.text) ?? [];
  const key = shardingKey(table);
  if (!cluster || !key) return store.use("schema", (db) => db.run(statement));
  const local = statement.text
    .replace(head, head.replace(table, `${table}_local`))
    .replace(/(?<=_local AS )\w+/, "$&_local");
  const create = verb === "ALTER" ? sql`CREATE OR REPLACE TABLE` : sql`CREATE TABLE IF NOT EXISTS`;
  for (const node of nodesOf(store)) {
    await store.use(
      "schema",
      async (db) => {
        await db.run(new Sql(local));
        await db.run(sql`
        ${create} ${identifier(table)} AS ${identifier(`${table}_local`)}
        ENGINE = Distributed(${cluster}, currentDatabase(), ${`${table}_local`}, ${key})`);
      },
      node,
    );
  }
}

async function checkCluster(store: Store, cluster: string, node: number): Promise<void> {
  const replicas = await store.use(
    "schema",
    (db) => db.column<number>(sql`SELECT count() FROM system.clusters WHERE cluster = ${cluster} GROUP BY shard_num`),
    node,
  );
  if (replicas.length === store.engine.nodes && replicas.every((count) => count === 1)) return;
  throw new UserError(
    "invalid",
    `On node ${node + 1} of CLICKHOUSE_URL, the cluster ${cluster} has ${replicas.length} shards` +
      `${replicas.some((count) => count > 1) ? ", with replicas" : ""}. ` +
      `It must have the ${store.engine.nodes} nodes of CLICKHOUSE_URL as shards of one replica each.`,
  );
}

/**
 * A store that is opened with its nodes in another number or order would look partly empty. So each node records its
 * place in the cluster, and this refuses any other.
 */
export async function checkTopology(store: Store): Promise<void> {
  const { cluster, nodes } = store.engine;
  for (const node of nodesOf(store)) if (cluster) await checkCluster(store, cluster, node);
  for (const node of nodesOf(store)) {
    const place = cluster ? `node ${node + 1} of ${nodes} in the cluster ${cluster}` : "a single node";
    const [other] = await store.use(
      "schema",
      async (db) => {
        await db.run(sql`
        CREATE TABLE IF NOT EXISTS topology (place String) ENGINE = MergeTree ORDER BY place
        SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1`);
        const places = await db.column<string>(sql`SELECT place FROM topology`);
        if (places.length === 0) await db.insert("topology", toJsonLines([{ place }]));
        return places.filter((known) => known !== place);
      },
      node,
    );
    if (!other) continue;
    throw new UserError(
      "conflict",
      `This database was created as ${other}, and CLICKHOUSE_URL and CLICKHOUSE_CLUSTER make it ${place}. ` +
        `To change the topology, use \`${invocation()} backup\`, and \`${invocation()} restore\` into a new database.`,
    );
  }
}
