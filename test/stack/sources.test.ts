import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir, userInfo } from "node:os";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { startJoinery } from "../support/harness.ts";
import { attribute, catalog, served } from "../support/loads.ts";
import { eventually, freePort } from "./servers/index.ts";

const { clickhouse } = JSON.parse(process.env.STACK);
const COLUMNS = { price: "number", title: "text", listed: "boolean", sizes: "list" };
const TITLE = "it's ünï";
const rowsWith = (list, time) =>
  `(9007199254740993, 1.250, 'it''s ünï', true, ${list}, '${time}'), (7, NULL, NULL, false, ${list}, '${time}')`;

/** Neither database runs as root. */
function asServerUser() {
  const folder = mkdtempSync(join(tmpdir(), "joinery-database-"));
  chmodSync(folder, 0o777);
  const options = { cwd: folder, stdio: "pipe", ...(userInfo().uid === 0 && { uid: 65534, gid: 65534 }) };
  const running = [];
  onTestFinished(async () => {
    for (const child of running) if (child.kill("SIGTERM")) await once(child, "exit");
    rmSync(folder, { recursive: true });
  });
  return {
    folder,
    run: (program, ...args) => execFileSync(program, args, options),
    start: (program, ...args) => running.push(spawn(program, args, { ...options, stdio: "ignore" })),
  };
}

const SOURCES = {
  async postgres() {
    const [{ folder, run, start }, port] = [asServerUser(), String(await freePort())];
    const bin = (name) => join("/usr/lib/postgresql", readdirSync("/usr/lib/postgresql")[0], "bin", name);
    run(bin("initdb"), "-D", "data", "-U", "shop", "-E", "UTF8", "--locale=C", "--no-sync");
    start(bin("postgres"), "-D", "data", "-p", port, "-h", "127.0.0.1", "-k", folder, "-c", "timezone=Asia/Tokyo");
    const script = `CREATE SCHEMA sales; CREATE TABLE sales.items (sku bigint, price numeric(9, 3), title text, listed bool, sizes float8[], cut timestamptz);
      INSERT INTO sales.items VALUES ${rowsWith("'{1,2.5}'", "2026-02-28 23:00:00Z")}`;
    await eventually(() => run(bin("psql"), "-h", "127.0.0.1", "-p", port, "-U", "shop", "-c", script, "postgres"));
    return { from: `postgres://shop:s%40cret@127.0.0.1:${port}/postgres`, table: "sales.items" };
  },
  async mysql() {
    const [{ folder, run, start }, port] = [asServerUser(), String(await freePort())];
    const own = ["--no-defaults", `--datadir=${folder}/data`];
    run("mariadb-install-db", ...own, "--auth-root-authentication-method=normal", "--skip-test-db");
    start("/usr/sbin/mariadbd", ...own, `--port=${port}`, "--bind-address=127.0.0.1", `--socket=${folder}/socket`);
    const script = `SET NAMES utf8mb4; CREATE DATABASE shop CHARACTER SET utf8mb4; GRANT SELECT ON shop.* TO shop@localhost IDENTIFIED BY 's@cret';
      CREATE TABLE shop.items (sku bigint, price decimal(9, 3), title text, listed bool, sizes json, cut datetime);
      INSERT INTO shop.items VALUES ${rowsWith("'[1,2.5]'", "2026-02-28 23:00:00")}`;
    await eventually(() => run("mariadb", "--no-defaults", `--socket=${folder}/socket`, "-u", "root", "-e", script));
    return { from: `mysql://shop:s%40cret@127.0.0.1:${port}/shop`, table: "items", mapping: { timezone: "UTC" } };
  },
  async clickhouse() {
    const database = `shop_${randomUUID().slice(0, 8)}`;
    for (const body of [
      `CREATE DATABASE ${database}`,
      `CREATE TABLE ${database}.items (sku UInt64, price Nullable(Decimal(9, 3)), title Nullable(String), listed Bool, sizes Array(Float32), cut DateTime('UTC')) ORDER BY sku`,
      `INSERT INTO ${database}.items VALUES ${rowsWith("[1, 2.5]", "2026-02-28 23:00:00")}`,
    ])
      expect((await fetch(clickhouse[0], { method: "POST", body })).status).toBe(200);
    return { from: `${clickhouse[0]}/${database}`, table: "items", mapping: { timezone: "UTC" } };
  },
  async url() {
    const csv = `sku,price,title,listed,sizes\n9007199254740993,1.25,${TITLE},yes,"[1,2.5]"\n7,,,no,"[1,2.5]"`;
    const server = createServer(({ url, headers }, response) =>
      response
        .writeHead(url === "/items.csv" && headers.authorization ? 200 : 404, {
          "last-modified": "Sat, 28 Feb 2026 23:00:00 GMT",
        })
        .end(csv),
    );
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close().closeAllConnections());
    return { from: `http://shop:s%40cret@127.0.0.1:${server.address().port}/items.csv`, as_of: "$modified" };
  },
};

test.each(Object.keys(SOURCES))(
  "a snapshot from %s has exact keys, values and time, and its errors no password",
  async (kind) => {
    const source = catalog("", { columns: COLUMNS, as_of: "cut", ...(await SOURCES[kind]()) });
    const missing = {
      ...source,
      name: "missing",
      entity: "shop",
      ...(source.table ? { table: "nothing" } : { from: `${source.from}.csv` }),
    };
    const names = Object.keys(COLUMNS);
    const joinery = await startJoinery({ sources: [source, missing], features: names.map((name) => attribute(name)) });
    expect(await joinery.call("/v1/snapshots/catalog/loads")).toMatchObject({
      changed: 2,
      as_of: "2026-02-28T23:00:00.000Z",
    });
    const rows = await served(joinery, names, ["9007199254740993", "7"]);
    expect(rows.map((row) => names.map((name) => row[name].value))).toEqual([
      [1.25, TITLE, true, [1, 2.5]],
      [null, null, false, [1, 2.5]],
    ]);
    expect((await joinery.call("/v1/snapshots/missing/loads")).message).toMatch(
      /^Cannot read missing from 127(?!.*cret)/s,
    );
  },
);

test("a server loads on schedule and embeds with the example, and a load that is killed halfway changes nothing", async () => {
  const embedder = spawn(process.execPath, [resolve("examples/embedder.js"), "0"]);
  onTestFinished(() => void embedder.kill());
  const url = String(await once(embedder.stdout, "data")).trim();
  const joinery = commandIn(undefined, { JOINERY_ADMIN_KEY: "admin" });
  const write = (name, text) => writeFileSync(join(joinery.cwd, name), text);
  const csvOf = (title) => `sku,title\n${Array.from({ length: 300 }, (_, key) => `${key},${title}`).join("\n")}`;
  const vector = { url, dimensions: 16, attributes: ["title"], rebuild: "0 3 29 2 *" };
  write(
    "joinery.yaml",
    JSON.stringify({
      limits: { load_rows_per_second: 300 },
      sources: [catalog("", { from: "catalog.csv", columns: { title: "text" }, schedule: "0 3 29 2 *" })],
      features: [attribute("title"), attribute("vec", { attribute: undefined, vector })],
    }),
  );
  write("catalog.csv", csvOf("oak"));
  let server = await joinery.serve();
  const headers = { authorization: "Bearer admin", "content-type": "application/json" };
  const call = async (path, body) =>
    (
      await fetch(`${server.url}/v1/${path}`, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) })
    ).json();
  const serves = (title) =>
    eventually(async () => {
      const { rows } = await call("features/read", {
        features: ["title", "vec"],
        entities: [{ item_id: 0 }, { item_id: 299 }],
      });
      expect(rows.map((row) => [row.title.value, row.vec.value?.length, row.vec_model_version.value])).toEqual(
        Array(2).fill([title, 16, "hashed-words-1"]),
      );
    }, 30);
  await serves("oak");

  write("catalog.csv", csvOf("ash"));
  const killed = call("snapshots/catalog/loads", {}).catch(() => "killed");
  await eventually(async () => expect((await call("loads")).sources[0].runs[0].state).toBe("running"));
  await server.kill("SIGKILL");
  expect(await killed).toBe("killed");
  server = await joinery.serve();
  await serves("oak");

  expect(await joinery.json("snapshot load catalog")).toMatchObject({ changed: 300, unchanged: 0, removed: 0 });
  await serves("ash");
  expect((await joinery.run("vectors refresh vec")).out).toContain("300 changed");
  await joinery.json("snapshot rollback catalog");
  await serves("oak");
  await joinery.json("snapshot load catalog --from catalog.csv --known-at 2026-01-01 --force");
  expect((await joinery.json("snapshot list"))[0].versions.map(({ kind }) => kind)).toEqual([
    "rollback",
    "load",
    "load",
    "history",
  ]);
});
