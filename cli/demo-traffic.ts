import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { importFiles } from "../jobs/import/import.ts";
import type { OnProgress } from "../lib/progress.ts";
import type { Keys } from "../lib/project/keys.ts";
import type { Project } from "../lib/project/project.ts";
import { simulateFeed, type Upload } from "../lib/simulation/feed.ts";
import { DAY, HOUR } from "../lib/time/duration.ts";

export const DEMO_DAYS = 21;
export const BROKEN_VERSION = "5.2.0";
const LIVE_SPAN = 6 * HOUR;

export const DEMO_CONFIG = `features:
  - name: item_price
    owner: catalog-team
    entity: item
    attribute: price
    refresh: 6h
    freshness: { target: 7h, fallback: drop }

datasets:
  - name: feed
    version: 1
    owner: ranking-team
    where: { context.surface: home }
    labels:
      clicked: { action: click, window: 1h, grace: 1d }
      bought: { action: purchase, window: 3d, grace: 1d, value: sum, attribution: last_touch }
    features: [item_price]
    inputs: { ctr_prior: number }
    exclude:
      - where: { context.app_version: ${BROKEN_VERSION} }
        reason: Its clicks do not name their impression, so they would all be negatives.
`;

export function demoTraffic(now: number): { history: Upload[]; live: Upload[] } {
  const uploads = simulateFeed({
    seed: 1,
    from: now - DEMO_DAYS * DAY,
    to: now,
    visitsPerDay: 400,
    brokenRelease: { version: BROKEN_VERSION, from: now - 9 * DAY, to: now - 7 * DAY, share: 0.4 },
  });
  const firstLive = uploads.findIndex(({ arrivesAt }) => arrivesAt > now - LIVE_SPAN);
  return { history: uploads.slice(0, firstLive), live: uploads.slice(firstLive) };
}

/** Returns the number of events. */
export async function importHistory(project: Project, uploads: Upload[], onProgress: OnProgress): Promise<number> {
  const lines = uploads.flatMap(({ arrivesAt, skew, events }) =>
    events.map((event) => JSON.stringify({ ...event, sent_at: arrivesAt + skew, received_at: arrivesAt })),
  );
  const path = join(project.scratchDir, "history.ndjson");
  await writeFile(path, lines.join("\n"));
  return (await importFiles(project, { files: [{ name: "history.ndjson", path }] }, onProgress)).rows;
}

/** Returns the number of events. */
export async function postLive(url: string, keys: Keys, uploads: Upload[], onProgress: OnProgress): Promise<number> {
  let posted = 0;
  for (const [done, { sender, skew, events }] of uploads.entries()) {
    onProgress({ step: "Posting events", done, total: uploads.length });
    const response = await fetch(`${url}/v1/events`, {
      method: "POST",
      headers: { authorization: `Bearer ${keys[sender]}` },
      body: JSON.stringify({ sent_at: Date.now() + skew, events }),
    });
    const answer = await response.text();
    if (!response.ok) throw new Error(`The collector answered ${response.status}: ${answer}`);
    posted += events.length;
  }
  return posted;
}
