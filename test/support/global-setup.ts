import { existsSync, mkdtempSync, statfsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { serverEngine } from "../../lib/clickhouse/server.ts";
import { identifier, sql } from "../../lib/clickhouse/sql.ts";

const RAM_DISK = "/dev/shm";
const BYTES_NEEDED = 4 * 2 ** 30;
/** The other projects install programs in their folders or test the disk itself. */
const PROJECTS_IN_MEMORY = ["node", "capped"];

/** A store syncs every write, which costs nothing on a RAM disk. A container's is often too small. */
function fastestFolder() {
  if (!existsSync(RAM_DISK)) return tmpdir();
  const { bavail, bsize } = statfsSync(RAM_DISK);
  return bavail * bsize >= BYTES_NEEDED ? RAM_DISK : tmpdir();
}

async function dropDatabases(urls, prefix) {
  for (const url of urls) {
    const { client } = await serverEngine([url]).connect();
    const query = sql`SELECT name FROM system.databases WHERE startsWith(name, ${prefix})`.text;
    for (const { name } of await (await client.query({ query, format: "JSONEachRow" })).json())
      await client.command({ query: sql`DROP DATABASE ${identifier(name)}`.text });
    await client.close();
  }
}

/** Gives a run one folder and one prefix for its databases, and removes both at its end. */
export default function setup(project) {
  const parent = PROJECTS_IN_MEMORY.includes(project.name) ? fastestFolder() : tmpdir();
  const root = mkdtempSync(join(parent, "joinery-test-"));
  const prefix = `test_${root.slice(-6)}_`;
  Object.assign(process.env, { TEST_ROOT: root, TEST_DATABASE_PREFIX: prefix });
  return async () => {
    await rm(root, { recursive: true, force: true, maxRetries: 3 });
    await dropDatabases(process.env.TEST_CLICKHOUSE_URL?.split(",") ?? [], prefix);
  };
}
