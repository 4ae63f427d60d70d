import { strict as assert } from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { Agent, request } from "undici";

export const KEY = "bench";

export const percentile = (values: number[], level: number): string =>
  (values.toSorted((a, b) => a - b)[Math.floor(level * (values.length - 1))] ?? Number.NaN).toFixed(1);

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

export function connect(url: string): { post(path: string, body: object): Promise<string>; close(): Promise<void> } {
  const dispatcher = new Agent();
  async function post(path: string, body: object): Promise<string> {
    const headers = { authorization: `Bearer ${KEY}`, "content-type": "application/json" };
    const reply = await request(`${url}/v1/${path}`, {
      method: "POST",
      headers,
      body: JSON.stringify(body),
      dispatcher,
    });
    assert.equal(reply.statusCode, 200);
    return reply.body.text();
  }
  return { post, close: () => dispatcher.close() };
}
