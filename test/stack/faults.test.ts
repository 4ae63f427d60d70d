import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { DAY, impression, MINUTE, on } from "../support/events.ts";
import { tempFolder } from "../support/harness.ts";
import { steppableClock } from "../support/wall-clock.ts";
import { CLUSTER, eventually, startClickHouse, startKafka } from "./servers/index.ts";
import { configure, faultRun, KEY, killDuringBuild, restartable } from "./support/fault-run.ts";
import { startProxy } from "./support/proxy.ts";

const T = on("10:00");

function stoppedAtEnd(...servers) {
  for (const server of servers) onTestFinished(server.kill);
  return servers;
}

const post = (url, events) =>
  fetch(`${url}/v1/events`, {
    method: "POST",
    headers: { authorization: `Bearer ${KEY}` },
    body: JSON.stringify(events),
  });

const killing =
  (choose, meanwhile = async (_answers) => {}) =>
  async (outage, random, answers) => {
    const server = await choose(random);
    await server.kill();
    await Promise.all([outage(), meanwhile(answers)]);
    await server.start();
  };

const cutting = (proxies) => async (outage, random) => {
  for (const proxy of proxies) Object.assign(proxy, { cuts: () => random.chance(0.1), cut: 0 });
  await outage();
  await eventually(() => expect(Math.min(...proxies.map(({ cut }) => cut))).toBeGreaterThan(1));
  for (const proxy of proxies) proxy.cuts = () => false;
};

const killingBuild = (server) => () => killDuringBuild(server).then(server.start);

/** The wall clock is wrong by `error` while `meanwhile` strikes, and is then put right. */
const steppingClock =
  (clock, api, error, meanwhile = (outage, ..._rest) => outage()) =>
  async (...strike) => {
    clock.setError(error);
    // Every process has then noted the step, and one that starts goes on from that note.
    await sleep(3000);
    await meanwhile(...strike);
    await expectRetentionToWait(api.url);
    clock.setError(0);
  };

const expectRetentionToWait = (url) =>
  eventually(async () => {
    const response = await fetch(`${url}/v1/retention/runs`, {
      method: "POST",
      headers: { authorization: `Bearer ${KEY}`, "content-type": "application/json" },
      body: "{}",
    });
    expect((await response.json()).message).toContain("Retention waits");
  });

test("on Kafka and two shards, nothing is lost, counted twice or labelled wrongly, whatever is killed", async () => {
  const nodes = stoppedAtEnd(...(await startClickHouse(tempFolder(), 2)));
  const [kafka] = stoppedAtEnd(await startKafka(tempFolder()));
  const toStore = await Promise.all(nodes.map(({ port }) => startProxy(port)));
  const clock = steppableClock();
  const joinery = commandIn(undefined, {
    ...clock.env,
    CLICKHOUSE_URL: toStore.map(({ url }) => url).join(","),
    CLICKHOUSE_CLUSTER: CLUSTER,
    KAFKA_BROKERS: kafka.brokers,
    JOINERY_ADMIN_KEY: KEY,
  });
  configure(joinery);
  const some = (role, count) =>
    Promise.all(Array.from({ length: count }, () => restartable(joinery, `--role ${role}`)));
  const [collectors, sinks, runners, [api]] = await Promise.all([
    some("collector", 2),
    some("sink", 2),
    some("jobs", 2),
    some("api", 1),
  ]);
  const doors = await Promise.all(collectors.map(({ port }) => startProxy(port)));
  const leader = () =>
    eventually(async () => {
      for (const runner of runners)
        if ((await (await fetch(`${runner.url}/metrics`)).text()).includes("\njoinery_runs_jobs 1")) return runner;
      throw new Error("Nobody runs the jobs");
    });
  const stillAccepts = (answers, before = answers[200]) =>
    eventually(() => expect(answers[200]).toBeGreaterThan(before + 10), 20);

  await faultRun({
    joinery,
    api: api.url,
    collectors: doors.map(({ url }) => url),
    faults: {
      "a collector": killing((random) => random.pick(collectors)),
      "a sink": killing((random) => random.pick(sinks)),
      "the job runner": killing(leader),
      "the broker": killing(() => kafka),
      "the first shard": killing(() => nodes[0], stillAccepts),
      "the second shard": killing(() => nodes[1]),
      "a build": killingBuild(api),
      "the clock ahead": steppingClock(
        clock,
        api,
        400 * DAY,
        killing((random) => random.pick(collectors)),
      ),
      "the clock behind": steppingClock(clock, api, -10 * MINUTE, killing(leader)),
      "connections to the collectors": cutting(doors),
      "connections to the store": cutting(toStore.slice(0, 1)),
    },
  });
});

/** A file system in memory that only the commands under `wrapper` see. It needs no privileges. */
async function smallDisk(folder) {
  const script = 'mount -t tmpfs -o size=4g none "$0" && echo mounted && read _';
  const holder = spawn("unshare", ["--map-root-user", "--mount", "sh", "-c", script, folder], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => void holder.kill());
  expect(String((await Promise.race([once(holder.stdout, "data"), once(holder, "exit")]))[0])).toBe("mounted\n");
  const enter = ["nsenter", `--target=${holder.pid}`, "--user", "--mount", "--preserve-credentials"];
  const resize = async (bytes) => {
    const [program, ...args] = [...enter, "mount", "-o", `remount,size=${bytes}`, folder];
    expect((await once(spawn(program, args, { stdio: "inherit" }), "exit"))[0]).toBe(0);
  };
  const outside = `/proc/${holder.pid}/root${folder}`;
  return {
    enter,
    async fill() {
      const { blocks, bfree, bsize } = statfsSync(outside);
      await resize((blocks - bfree) * bsize + 2 ** 27);
      expect(() => writeFileSync(`${outside}/ballast`, Buffer.alloc(2 ** 29))).toThrow("ENOSPC");
      // Merges free some room as they go.
      const topUp = setInterval(
        () => writeFile(`${outside}/ballast`, Buffer.alloc(2 ** 24), { flag: "a" }).catch(() => {}),
        20,
      );
      return async () => {
        clearInterval(topUp);
        await resize("4g");
        rmSync(`${outside}/ballast`);
      };
    },
  };
}

test("on the embedded engine nothing is lost, counted twice or labelled wrongly, through kills and a full disk", async () => {
  const [cwd, data] = [tempFolder(), tempFolder()];
  const disk = await smallDisk(data);
  const clock = steppableClock();
  const joinery = commandIn(cwd, { JOINERY_ADMIN_KEY: KEY, ...clock.env }, [...disk.enter, `--wd=${cwd}`]);
  configure(joinery);
  const server = await restartable(joinery, `--data ${data}`);
  const door = await startProxy(server.port);

  await faultRun({
    joinery,
    api: server.url,
    collectors: [door.url],
    faults: {
      "the server": killing(() => server),
      "the server again": killing(() => server),
      "a build": killingBuild(server),
      connections: cutting([door]),
      "the clock ahead": steppingClock(clock, server, 400 * DAY),
      "the clock behind": steppingClock(
        clock,
        server,
        -10 * MINUTE,
        killing(() => server),
      ),
      async "a start under a clock that is ahead"(outage, _random, answers) {
        await server.kill();
        clock.setError(300 * DAY);
        await server.start();
        const before = answers[200] ?? 0;
        await eventually(() => expect(answers[200]).toBeGreaterThan(before + 10));
        await Promise.all([outage(), expectRetentionToWait(server.url)]);
        clock.setError(0);
      },
      async "a full disk"(outage, _random, answers) {
        const failures = () => (answers[503] ?? 0) + (answers.none ?? 0);
        const [before, free] = [failures(), await disk.fill()];
        await eventually(() => expect(failures()).toBeGreaterThan(before + 4));
        await outage();
        await free();
      },
    },
  });
});

test("while its store hangs, a collector answers 429 or 503 in bounded memory, and then recovers", async () => {
  const [node] = stoppedAtEnd(...(await startClickHouse(tempFolder(), 1)));
  const toStore = await startProxy(node.port);
  const joinery = commandIn(undefined, { CLICKHOUSE_URL: toStore.url, JOINERY_ADMIN_KEY: KEY });
  const { url, pid } = await joinery.serve("--port 0 --role collector");
  const events = Array.from({ length: 1000 }, (_, index) =>
    impression(index, T, { properties: { text: "x".repeat(2000) } }),
  );
  const body = Buffer.from(JSON.stringify(events));

  toStore.stalled = true;
  const [statuses, until] = [[], Date.now() + 12_000];
  const flood = async () => {
    while (Date.now() < until) {
      const response = await fetch(`${url}/v1/events`, {
        method: "POST",
        headers: { authorization: `Bearer ${KEY}` },
        body,
      });
      await response.text();
      statuses.push(`${response.status} ${response.headers.get("retry-after")}`);
    }
  };
  await Promise.all(Array.from({ length: 100 }, flood));
  const peakBytes = 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
  console.log({ offeredBytes: statuses.length * body.length, peakBytes });
  expect([...new Set(statuses)].sort()).toEqual(["429 1", "503 1"]);
  expect(statuses.length * body.length).toBeGreaterThan(1e9);
  expect(peakBytes).toBeLessThan(1e9);

  toStore.stalled = false;
  await eventually(async () => expect((await post(url, events)).status).toBe(200), 20);
});
