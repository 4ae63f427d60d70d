import { strict as assert } from "node:assert";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import autocannon from "autocannon";
import { createRandom } from "../lib/simulation/random.ts";
import { JOINERY, median, showRatio, withServer } from "./processes.ts";
import { KEY } from "./reads.ts";

const BATCH = 100;
const CONNECTIONS = 64;
const TEMPLATES = 2000;

/** Bodies of distinct impressions of about 300 bytes. Only their ids are made anew, so that the sender stays cheap. */
export function createBodies(): () => Buffer {
  const random = createRandom(1);
  const templates = Array.from({ length: TEMPLATES }, () => {
    const events = Array.from({ length: BATCH / 10 }, () => {
      const visit = { user_id: `user-${random.between(0, 999_999)}`, request_id: random.uuid() };
      return Array.from({ length: 10 }, (_, position) => ({
        id: random.uuid(),
        type: "impression",
        time: new Date(Date.now() - random.between(0, 60_000)).toISOString(),
        ...visit,
        item_id: `item-${random.between(0, 99_999)}`,
        position,
        context: { app_version: "5.1.0", platform: "ios" },
        properties: { slot: "feed" },
      }));
    }).flat();
    const body = Buffer.from(JSON.stringify({ consent: true, events }));
    return { body, idOffsets: events.map(({ id }) => body.indexOf(id)) };
  });
  return () => {
    const { body, idOffsets } = random.pick(templates);
    const copy = Buffer.from(body);
    const fresh = Buffer.from(randomUUID().slice(0, 18));
    for (const offset of idOffsets) copy.set(fresh, offset);
    return copy;
  };
}

async function post(url: string, seconds: number, nextBody: () => Buffer): Promise<{ events: number; p99: number }> {
  const result = await autocannon({
    url: `${url}/v1/events`,
    connections: CONNECTIONS,
    duration: seconds,
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${KEY}` },
    requests: [{ setupRequest: (request) => ({ ...request, body: nextBody() }) }],
  });
  assert.equal(result.non2xx + result.errors, 0, "Some requests failed");
  return { events: result["2xx"] * BATCH, p99: result.latency.p99 };
}

/** The time includes settling: it runs until the last event has been deduplicated. */
async function runJoinery(
  url: string,
  seconds: number,
  nextBody: () => Buffer,
): Promise<{ rate: number; p99: number; lag: number }> {
  const get = (path: string): Promise<Response> =>
    fetch(`${url}${path}`, { headers: { authorization: `Bearer ${KEY}` } });
  const start = performance.now();
  const { events, p99 } = await post(url, seconds, nextBody);
  const posted = performance.now();
  while (!/^joinery_unsettled_events 0$/m.test(await (await get("/metrics")).text())) await sleep(100);
  const settled = performance.now();

  const { totals } = (await (await get("/v1/health")).json()) as { totals: Record<string, number> };
  // Requests that were cut off when the sender stopped may be stored too.
  const extra = Number(totals.impressions) - events;
  assert.ok(
    extra >= 0 && extra <= CONNECTIONS * BATCH && totals.duplicates === 0,
    `Acknowledged ${events}, stored ${totals.impressions}`,
  );
  return { rate: (1000 * events) / (settled - start), p99, lag: (settled - posted) / 1000 };
}

/** Gives events a second. */
export async function benchIngest(folder: string, seconds: number, runs: number): Promise<number> {
  const nextBody = createBodies();
  const results: { rate: number; p99: number; lag: number; baseline: number }[] = [];
  for (let run = 0; run < runs; run++) {
    const parsed = await withServer(["--import", "tsx", "bench/parse-only.ts"], {}, (url) =>
      post(url, seconds / 3, nextBody),
    );
    const serve = [JOINERY, "serve", "--port", "0", "--data", join(folder, `ingest-${run}`)];
    const joinery = await withServer(serve, { JOINERY_ADMIN_KEY: KEY }, (url) => runJoinery(url, seconds, nextBody));
    results.push({ ...joinery, baseline: parsed.events / (seconds / 3) });
  }
  const of = (pick: (result: (typeof results)[number]) => number): number => median(results.map(pick));
  console.log(
    `Ingest: batches of ${BATCH} events of ${Math.round(nextBody().length / BATCH)} bytes for ${seconds} s, median of ${runs}`,
  );
  console.log(`  parse-only Fastify  ${Math.round(of(({ baseline }) => baseline))} events/s`);
  console.log(`  Joinery             ${Math.round(of(({ rate }) => rate))} events/s, p99 ${of(({ p99 }) => p99)} ms`);
  console.log(`  backlog at the end  ${of(({ lag }) => lag).toFixed(1)} s`);
  showRatio(
    "of its rate",
    of(({ rate, baseline }) => rate / baseline),
    { least: 0.2 },
  );
  return of(({ rate }) => rate);
}
