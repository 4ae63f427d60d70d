import { strict as assert } from "node:assert";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { FeatureRows } from "../schemas/types/api.ts";
import { FEATURES, openReads, withEntities } from "./features.ts";
import { PYTHON, runPeer } from "./peers.ts";
import { repeat, showRatio } from "./processes.ts";
import { connect, showLatency } from "./reads.ts";

// Feast computes nothing, so it is given the values that Joinery serves.

type Entity = { user_id: string; item_id: string };

const NAMES = FEATURES.map(({ name }) => name);
const DUMPED_AT_ONCE = 1000;

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

async function timeOneByOne(reads: number, read: () => Promise<unknown>): Promise<number[]> {
  return repeat(reads, async () => {
    const start = performance.now();
    await read();
    return performance.now() - start;
  });
}

async function compare(
  folder: string,
  url: string,
  each: number,
  reads: number,
  runs: number,
  running: ChildProcess[],
): Promise<void> {
  const [{ entities }, joinery] = [await openReads(url, each), connect(url)];
  const ours = (asked: object[]): Promise<string> =>
    joinery.post("features/read", { features: ["all"], entities: asked });
  const served = new Map<string, unknown[]>();
  for (let first = 0; first < each; first += DUMPED_AT_ONCE) {
    const asked = Array.from({ length: Math.min(DUMPED_AT_ONCE, each - first) }, (_, at) => ({
      user_id: `user-${first + at}`,
      item_id: `item-${first + at}`,
    }));
    const { rows }: FeatureRows = JSON.parse(await ours(asked));
    const lines = asked.map((entity, at) => {
      const values = NAMES.map((name) => [name, rows[at]?.[name]?.value]);
      for (const id of Object.values(entity))
        served.set(
          id,
          values.map(([, value]) => value),
        );
      return `${JSON.stringify({ ...entity, ...Object.fromEntries(values) })}\n`;
    });
    appendFileSync(join(folder, "served.ndjson"), lines.join(""));
  }

  // Ask for both ports at once, since one after the other could be given the same port.
  const [redisPort, port] = await Promise.all([freePort(), freePort()]);
  const start = (program: string, ...args: (string | number)[]): number =>
    running.push(spawn(program, args.map(String), { cwd: folder, stdio: "ignore" }));
  start("redis-server", "--port", redisPort, "--bind", "127.0.0.1", "--save", "");
  const { version } = await runPeer<{ version: string }>("online_feast.py", folder, redisPort);
  start(
    resolve(dirname(PYTHON), "feast"),
    "serve",
    "--host",
    "127.0.0.1",
    "--port",
    port,
    "--no-access-log",
    "--registry_ttl_sec",
    600,
  );
  const feast = connect(`http://127.0.0.1:${port}`, "/");
  const features = NAMES.map((name) => `${name.replace(/_.*/, "")}s:${name}`);
  const theirs = (asked: Entity[]): Promise<string> =>
    feast.post("get-online-features", {
      features,
      entities: { user_id: asked.map(({ user_id }) => user_id), item_id: asked.map(({ item_id }) => item_id) },
    });

  const asked = entities() as Entity[];
  let answer: string | undefined;
  for (let tries = 0; !answer && tries < 120; tries++) answer = await theirs(asked).catch(() => sleep(500, undefined));
  const { metadata, results } = JSON.parse(answer ?? assert.fail("Feast's server did not start"));
  for (const [index, name] of NAMES.entries()) {
    const expected = asked.map(
      (entity) => served.get(name.startsWith("user") ? entity.user_id : entity.item_id)?.[index],
    );
    assert.deepEqual(results[metadata.feature_names.indexOf(name)].values, expected);
  }

  const timed = await repeat(runs + 1, async () => ({
    ours: await timeOneByOne(reads, () => ours(entities())),
    theirs: await timeOneByOne(reads, () => theirs(entities() as Entity[])),
  }));
  await Promise.all([joinery.close(), feast.close()]);
  console.log(
    `Online: ${reads} reads of 100 entities and ${NAMES.length} features, one at a time, among ${2 * each} entities`,
  );
  // The first run warms both up.
  const [own = 0, other = 0] = (["ours", "theirs"] as const).map((side) =>
    showLatency(
      side === "ours" ? "Joinery" : `Feast ${version} on Redis`,
      timed.slice(1).map((run) => run[side]),
    ),
  );
  showRatio("of its p99", own / other, { most: 0.2 });
}

export async function benchOnline(folder: string, entities: number, reads: number, runs: number): Promise<void> {
  const running: ChildProcess[] = [];
  try {
    await withEntities(folder, entities / 2, (url) => compare(folder, url, entities / 2, reads, runs, running));
  } finally {
    for (const child of running.reverse()) if (child.exitCode === null && child.kill()) await once(child, "exit");
  }
}
