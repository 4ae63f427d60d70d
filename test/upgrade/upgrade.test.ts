import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { embeddedEngine } from "../../lib/clickhouse/embedded.ts";
import { Sql } from "../../lib/clickhouse/sql.ts";
import { openStore } from "../../lib/clickhouse/store.ts";
import { commandIn } from "../support/command.ts";
import { tempFolder } from "../support/harness.ts";
import { KEYS, makeHistory, readFeatures, writeInputs } from "./history.ts";
import { installRelease, RELEASES } from "./releases.ts";

const REVISIONS = [
  ["feed@1", 1],
  ["feed@1", 2],
  ["feed@1", 3],
  ["sampled@1", 1],
];

/** A restore writes these rows anew, and of the batches' entries only the last. */
const REWRITTEN = { ledger: ["written_at", "owner"], records: ["version"] };
const LASTING = { ledger: "kind NOT IN ('batch', 'batch_opened')" };

/** Every row of every table, as text, read without any migration. With `like`, only the tables and columns that it has. */
async function readTables({ cwd }, like = undefined) {
  const store = await openStore(embeddedEngine(join(cwd, ".joinery/clickhouse")), "joinery");
  const rows = (text) => store.use("test", (db) => db.rows(new Sql(text)));
  const tables =
    like ??
    (await rows(`
      SELECT table AS name, groupArray(columns.name) AS columns FROM system.columns
      WHERE database = 'joinery' AND table IN (SELECT name FROM system.tables WHERE database = 'joinery' AND engine != 'View')
        AND table NOT IN ('inbox', 'migrations')
      GROUP BY table`));
  const read = [];
  for (const { name, columns } of tables) {
    const [{ engine }] = await rows(`SELECT engine FROM system.tables WHERE database = 'joinery' AND name = '${name}'`);
    const kept = columns.filter((column) => !REWRITTEN[name]?.includes(column));
    const found = await rows(`
      SELECT toString(tuple(${kept.map((column) => `\`${column}\``)})) AS row
      FROM \`${name}\` ${engine === "MergeTree" ? "" : "FINAL"} WHERE ${LASTING[name] ?? true}`);
    read.push({ name, columns, rows: found.map(({ row }) => row) });
  }
  await store.close();
  return read;
}

/** What users see of a store. */
async function look(joinery) {
  const files = [];
  for (const [dataset, revision] of REVISIONS) {
    await joinery.json(`pull ${dataset} --revision ${revision} -o seen.ndjson`);
    files.push(readFileSync(join(joinery.cwd, "seen.ndjson"), "utf8"));
  }
  const { totals } = await joinery.json("health");
  const seen = { files, totals };
  for (const line of [
    "datasets feed@1",
    "datasets sampled@1",
    "import --list",
    "snapshot list",
    "erasures",
    "keys list",
  ])
    seen[line] = await joinery.json(line);
  return seen;
}

async function expectWhole(joinery, { tables, seen, served }) {
  for (const [index, { name, rows }] of (await readTables(joinery, tables)).entries()) {
    const present = new Set(rows);
    expect({ name, lost: tables[index].rows.filter((row) => !present.has(row)) }).toEqual({ name, lost: [] });
  }
  const server = await joinery.serve();
  await vi.waitFor(async () => expect((await fetch(`${server.url}/readyz`)).status).toBe(200), 60_000);
  expect(await readFeatures(server)).toEqual(served);
  expect(await look(joinery)).toMatchObject(seen);
  expect(await joinery.json("check")).toMatchObject({ valid: true });

  expect(await joinery.json("import whole.ndjson --complete")).toMatchObject({ stored: 0 });
  // That file has an impression of the erased person's, which stays out, beside one of somebody else's.
  expect([(await joinery.run("trace i3")).code, (await joinery.run("trace i4")).code]).toEqual([1, 0]);

  // One changed rule bears on this history: the last two impressions of the open log wait, where they were negatives.
  const [last] = seen["datasets feed@1"];
  expect(await joinery.json("build feed@1")).toMatchObject({
    revision: 4,
    rebuilt_because: expect.stringContaining("earlier release"),
    hours: { shared: 0 },
    columns: last.columns,
    definition_hash: last.definition_hash,
    left_out: { log_cut_short: 2 },
  });
  await joinery.json("pull feed@1 -o rebuilt.ndjson");
  const withoutLastTwo = seen.files[2].replaceAll(/^\{"impression_id":"i8[89]".*\n/gm, "");
  expect(readFileSync(join(joinery.cwd, "rebuilt.ndjson"), "utf8")).toBe(withoutLastTwo);
  expect(await joinery.json("build feed@1")).toMatchObject({ rebuilt_because: null, hours: { computed: 0 } });
  const { as_of, position, rows, positives } = seen["datasets feed@1"].at(-1);
  expect(await joinery.json(`build feed@1 --as-of ${as_of} --position ${position}`)).toMatchObject({ rows, positives });
}

test.for(RELEASES)("a store and a backup of format $format open whole, and go on", async ({ commit }) => {
  const bin = await installRelease(commit);
  const released = commandIn(tempFolder(), KEYS, [], bin);
  const served = await makeHistory(released);
  const tables = await readTables(released);
  const copy = tempFolder();
  cpSync(released.cwd, copy, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true });
  const before = { tables, served, seen: await look(commandIn(copy, KEYS, [], bin)) };

  const filled = tables.filter(({ rows }) => rows.length > 0).map(({ name }) => name);
  expect(filled).toEqual(
    expect.arrayContaining(["events", "copies", "quarantine", "loads", "tombstones", "recounts", "pulls", "audit"]),
  );
  expect(before.seen["datasets feed@1"].map(({ altered }) => altered.length)).toEqual([0, 1, 1]);
  expect(served[0]).toEqual([12, expect.any(Number), expect.any(Array)].map((value) => [value, "fresh"]));

  const restored = commandIn(tempFolder(), KEYS);
  writeInputs(restored);
  await restored.json(
    `restore ${join(released.cwd, "backup.tar")} --erasures ${join(released.cwd, "erasures.ndjson")}`,
  );
  await expectWhole(restored, before);

  const upgraded = commandIn(released.cwd, KEYS);
  await upgraded.json("datasets");
  await expectWhole(upgraded, before);
});
