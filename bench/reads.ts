import { strict as assert } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, request } from "undici";
import { median } from "./processes.ts";

export const KEY = "bench";

const percentile = (values: number[], level: number): number =>
  values.toSorted((a, b) => a - b)[Math.floor(level * (values.length - 1))] ?? Number.NaN;

/** Prints the medians over some runs of their p50 and p99, and gives the latter. */
export function showLatency(name: string, runs: number[][]): number {
  const [p50s = [], p99s = []] = [0.5, 0.99].map((level) => runs.map((times) => percentile(times, level)));
  const each = p99s.map((ms) => ms.toFixed(1)).join(", ");
  console.log(`  ${name.padEnd(32)} p50 ${median(p50s).toFixed(1)} ms, p99 ${median(p99s).toFixed(1)} ms (${each})`);
  return median(p99s);
}

/** Starts `work` at a fixed rate, whether or not earlier calls have ended. Gives how long each took. */
export async function atRate(
  perSecond: number,
  seconds: number,
  work: () => Promise<unknown>,
  signal?: AbortSignal,
): Promise<number[]> {
  const [start, calls] = [performance.now(), [] as Promise<number>[]];
  for (let call = 0; call < perSecond * seconds && !signal?.aborted; call++) {
    await sleep(start + (1000 * call) / perSecond - performance.now());
    const begun = performance.now();
    calls.push(work().then(() => performance.now() - begun));
  }
  return Promise.all(calls);
}

export function connect(
  url: string,
  prefix = "/v1/",
): { post(path: string, body: object): Promise<string>; close(): Promise<void> } {
  const dispatcher = new Agent({ headersTimeout: 0 });
  async function post(path: string, body: object): Promise<string> {
    const headers = { authorization: `Bearer ${KEY}`, "content-type": "application/json" };
    const reply = await request(`${url}${prefix}${path}`, {
      method: "POST",
      headers,
      body: Buffer.isBuffer(body) ? body : JSON.stringify(body),
      dispatcher,
    });
    assert.equal(reply.statusCode, 200);
    return reply.body.text();
  }
  return { post, close: () => dispatcher.close() };
}
