import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { createRandom } from "../../../lib/simulation/random.ts";
import { expectedDataset } from "../../oracle/dataset.ts";
import { CLICKED, DAY, feed, PRICE } from "../../support/events.ts";
import { eventually, freePort } from "../servers/index.ts";
import { priceHistory, visit } from "./visits.ts";

// Senders retry until they are acknowledged, and send a visit's impressions only after its clicks have been. There is
// no grace. So in every revision, an example whose click is missing is a false negative.

const SEED = Number(process.env.FAULT_SEED ?? 1);
const EVENTS = Number(process.env.FAULT_EVENTS ?? 40_000);
const SENDERS = 4;
const VISITS_PER_UPLOAD = 20;
export const KEY = "admin";
const headers = { authorization: `Bearer ${KEY}` };

const SETTINGS = feed(
  {
    labels: { clicked: { ...CLICKED, grace: "0m" } },
    features: [PRICE.name],
    inputs: { prior: "number" },
    schedule: "10s",
  },
  { user_ids: "as_sent", session_max: "12h" },
);

export function configure({ cwd }) {
  writeFileSync(join(cwd, "joinery.yaml"), JSON.stringify(SETTINGS));
}

/** A `joinery serve` that can be killed, and started again at the same address. */
export async function restartable(joinery, options = "") {
  const port = await freePort();
  let running: { kill; errors } | undefined;
  const server = {
    port,
    url: `http://127.0.0.1:${port}`,
    async start() {
      running = await eventually(() => joinery.serve(`--port ${port} ${options}`.trim()));
      // As a supervisor would, when the disk has filled in the middle of a write.
      void running.errors.then((log) => log.includes("start Joinery again") && server.start());
    },
    kill: () => running.kill("SIGKILL"),
  };
  await server.start();
  return server;
}

async function* linesOf(url, method = "GET") {
  const response = await fetch(url, { method, headers: { ...headers, accept: "application/x-ndjson" } });
  if (!response.ok) throw new Error(`${url}: ${await response.text()}`);
  // The stream may break after its reader has left.
  yield* createInterface({ input: Readable.fromWeb(response.body) }).on("error", () => {});
}

/** Asks for builds until one has begun to join, and kills its server then. */
export const killDuringBuild = (server) =>
  eventually(async () => {
    // An earlier as_of makes it redo every hour.
    const asOf = new Date(Date.now() - 8000).toISOString();
    for await (const line of linesOf(`${server.url}/v1/datasets/feed@1/revisions?as_of=${asOf}`, "POST")) {
      if (JSON.parse(line).progress?.step !== "Joining impressions") continue;
      await sleep(100);
      return server.kill();
    }
    throw new Error("The build ended before it joined");
  });

async function checkRevisions(api) {
  const { revisions } = await (await fetch(`${api}/v1/datasets/feed@1/revisions?limit=9999`, { headers })).json();
  expect(revisions.map(({ revision }) => revision).reverse()).toEqual(revisions.map((_, index) => index + 1));
  for (const { revision, rows, columns } of revisions) {
    const clicked = columns.findIndex(({ name }) => name === "clicked");
    const ids = new Set();
    for await (const line of linesOf(`${api}/v1/datasets/feed@1/revisions/${revision}/examples?format=csv`)) {
      const cells = line.split(",");
      if (cells[0] === '"impression_id"') continue;
      if (cells[0].endsWith('+"') !== (cells[clicked] === "1"))
        expect.fail(`Revision ${revision} has the wrong label: ${line}`);
      ids.add(cells[0]);
    }
    expect(ids.size).toBe(rows);
  }
  return revisions.filter(({ rows }) => rows > 0).length;
}

async function checkAgainstOracle(api, revision, visits, prices) {
  const pending = new Map();
  let seen = 0;
  for await (const line of linesOf(`${api}/v1/datasets/feed@1/revisions/${revision}/examples?format=ndjson`)) {
    const example = JSON.parse(line);
    if (!pending.has(example.impression_id)) {
      const { earlier, impressions } = visits[Number.parseInt(example.impression_id, 10)];
      const known = prices.filter(({ key }) => impressions.some(({ item_id }) => item_id === key));
      const sent = [...earlier, ...impressions].map((event) => ({ ...event, received_at: Date.now() }));
      for (const expected of expectedDataset([...known, ...sent], SETTINGS, Infinity).examples)
        pending.set(expected.impression_id, expected);
    }
    const expected = pending.get(example.impression_id);
    if (Object.keys(expected).some((name) => example[name] !== expected[name])) expect(example).toMatchObject(expected);
    pending.delete(example.impression_id);
    seen++;
  }
  expect([seen, pending.size]).toEqual([10 * visits.length, 0]);
}

/** Sends the events to `collectors` while each of the `faults` strikes and heals in turn, and then checks the store. */
export async function faultRun({ joinery, collectors, api, faults }) {
  const [random, traffic] = [createRandom(SEED), createRandom(SEED + 1)];
  const start = Date.now() - 3 * DAY;
  const prices = priceHistory(traffic, start);
  writeFileSync(join(joinery.cwd, "prices.ndjson"), prices.map((event) => JSON.stringify(event)).join("\n"));
  await joinery.json("import prices.ndjson", { JOINERY_URL: api, JOINERY_KEY: KEY });

  const visits = [];
  const count = { made: 0, sent: 0, acknowledged: 0, answers: {} };

  async function deliver(events) {
    await eventually(async () => {
      count.sent += events.length;
      const request = { method: "POST", headers, body: JSON.stringify(events), signal: AbortSignal.timeout(20_000) };
      const status = await fetch(`${random.pick(collectors)}/v1/events`, request)
        .then(async (response) => (await response.json()) && response.status)
        .catch(() => "none");
      count.answers[status] = (count.answers[status] ?? 0) + 1;
      expect(status).toBe(200);
    }, 180);
    count.acknowledged += events.length;
  }

  /** Sends up to `quota` events, and then a trickle for as long as the fault lasts. */
  async function send(quota, isOver) {
    while (count.made < quota || !isOver()) {
      const isTrickle = count.made >= quota;
      const some = Array.from({ length: isTrickle ? 1 : VISITS_PER_UPLOAD }, (_, index) =>
        visit(traffic, visits.length + index, start),
      );
      visits.push(...some);
      const [earlier, impressions] = ["earlier", "impressions"].map((part) => some.flatMap((made) => made[part]));
      count.made += earlier.length + impressions.length;
      for (const events of [earlier, impressions, ...(random.chance(0.05) ? [earlier] : [])]) await deliver(events);
      if (isTrickle) await sleep(300);
    }
  }

  const call = async (path, method) => (await fetch(`${api}${path}`, { method, headers })).json();
  let isSending = true;
  // Beside the scheduled ones, so that two processes race for each revision.
  const building = (async () => {
    for (; isSending; await sleep(1000)) await call("/v1/datasets/feed@1/revisions", "POST").catch(() => {});
  })();

  const rounds = Math.ceil(EVENTS / 400_000);
  const shuffled = () =>
    Object.entries(faults)
      .map((fault) => [random.next(), ...fault])
      .sort(([a], [b]) => a - b);
  const plan = Array.from({ length: rounds }, shuffled)
    .flat()
    .map((fault) => [...fault, random.between(500, 3000)]);
  for (const [index, [moment, name, strike, outage]] of plan.entries()) {
    const [from, quota] = [count.made, ((index + 1) * EVENTS) / plan.length];
    let isOver = false;
    const striking = async () => {
      while (count.made < from + ((moment + 0.2) / 2) * (quota - from)) await sleep(10);
      await strike(() => sleep(outage), random, count.answers);
    };
    const struck = striking().finally(() => {
      isOver = true;
    });
    await Promise.all([struck, ...Array.from({ length: SENDERS }, () => send(quota, () => isOver))]);
    console.log(`${name}: ${count.made} events so far`);
  }

  isSending = false;
  await building;
  const lastAcknowledged = Date.now();
  const { revision } = await eventually(async () => {
    const manifest = await call("/v1/datasets/feed@1/revisions", "POST");
    expect(Date.parse(manifest.as_of)).toBeGreaterThanOrEqual(lastAcknowledged);
    return manifest;
  }, 600);
  const { totals } = await call("/v1/health");
  expect(totals).toMatchObject({
    impressions: 10 * visits.length,
    predictions: visits.length,
    outcomes: count.made - 11 * visits.length,
    conflicts: 0,
    rejected: 0,
    outcomes_unmatched: 0,
    impressions_without_prediction: 0,
  });
  expect(totals.duplicates).toBeGreaterThanOrEqual(count.acknowledged - count.made);
  expect(totals.duplicates).toBeLessThanOrEqual(count.sent - count.made);
  await checkAgainstOracle(api, revision, visits, prices);
  const revisions = await checkRevisions(api);
  expect(revisions).toBeGreaterThan(1);
  console.log({ seed: SEED, faults: plan.length, ...count, duplicates: totals.duplicates, revisions });
}
