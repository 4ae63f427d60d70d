import { setTimeout as sleep } from "node:timers/promises";
import { createBodies } from "./ingest.ts";
import type { Month } from "./month.ts";
import { JOINERY, repeat, showRatio, withServer } from "./processes.ts";
import { atRate, connect, KEY, showLatency } from "./reads.ts";

const POSTS_PER_SECOND = 20;

export async function benchContention(
  { impressions, options, freshVersion }: Month,
  seconds: number,
  runs: number,
): Promise<void> {
  const nextBody = createBodies();
  const results = await repeat(runs, async () => {
    const dataset = await freshVersion();
    return withServer([JOINERY, "serve", "--port", "0", ...options], { JOINERY_ADMIN_KEY: KEY }, async (url) => {
      const { post, close } = connect(url);
      const send = (): Promise<string> => post("events", nextBody());
      // A server begins by loading its features. Wait for that, or it would count against the idle figure.
      const loaded = async (): Promise<number> =>
        (await (await fetch(`${url}/metrics`)).text()).split("\njoinery_feature_behind_seconds{").length - 1;
      while ((await loaded()) < 2) await sleep(500);
      await atRate(POSTS_PER_SECOND, seconds / 10, send);
      const [idle, building] = [await atRate(POSTS_PER_SECOND, seconds, send), new AbortController()];
      const [busy] = await Promise.all([
        atRate(POSTS_PER_SECOND, Infinity, send, building.signal),
        post(`datasets/${dataset}/revisions`, {}).finally(() => building.abort()),
      ]);
      await close();
      return { idle, busy };
    });
  });
  console.log(`Ingest of ${POSTS_PER_SECOND} batches of 100 a second, beside a build of ${impressions} impressions`);
  const idle = showLatency(
    "idle",
    results.map((result) => result.idle),
  );
  showRatio(
    "times the p99",
    showLatency(
      "meanwhile",
      results.map(({ busy }) => busy),
    ) / idle,
    { most: 3 },
  );
}
