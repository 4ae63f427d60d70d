import { evaluateCounts, evaluateFields } from "../jobs/alerts/evaluate.ts";
import { updateFields } from "../jobs/health/fields.ts";
import { updateHealth } from "../jobs/health/update.ts";
import { createUpdater } from "../jobs/online/update.ts";
import { settle } from "../jobs/settle/settle.ts";
import type { OnProgress } from "../lib/progress.ts";
import type { Keys } from "../lib/project/keys.ts";
import type { Project } from "../lib/project/project.ts";
import { simulateFeed, type Upload } from "../lib/simulation/feed.ts";
import { DAY, HOUR } from "../lib/time/duration.ts";
import { hourOf } from "../lib/time/instant.ts";
import type { FeatureReport } from "../schemas/types/api.ts";
import { bodyOf, playBack } from "../services/collector/playback.ts";
import type { Backend } from "./backend/remote.ts";

export const DEMO_DAYS = 21;
export const BROKEN_VERSION = "5.2.0";
export const SECONDS_VERSION = "5.3.0";
const LIVE_SPAN = HOUR;
const BROKEN_FROM = 9 * DAY;
const BROKEN_TO = 7 * DAY;

/** A warehouse's export. */
export const STOCK = {
  name: "stock.csv",
  text: `sku,in_stock\n${Array.from({ length: 150 }, (_, index) => `item-${index},${(index * 7) % 40}\n`).join("")}`,
};

export const DEMO_CONFIG = `sources:
  - { name: stock, owner: catalog-team, entity: item, from: ${STOCK.name}, key: sku, columns: { in_stock: number } }

features:
  - { name: item_stock, owner: catalog-team, entity: item, attribute: in_stock, refresh: 1d, freshness: { target: 2d } }
  - name: item_price
    owner: catalog-team
    entity: item
    attribute: price
    refresh: 6h
    freshness: { target: 7h, fallback: drop }
  - &clicks
    name: item_clicks_1d
    owner: ranking-team
    entity: item
    from: { type: outcome, action: click }
    aggregate: count
    window: all
    half_life: 1d
    refresh: streaming
    freshness: { target: 5m, fallback: drop }
  - { <<: *clicks, name: item_clicks_7d, half_life: 7d }
  - { <<: *clicks, name: item_clicks_1d_delayed, delay: 3d }

feature_groups:
  popularity: [item_clicks_1d, item_clicks_7d, item_clicks_1d_delayed]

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
    exclude: &broken
      - where: { context.app_version: ${BROKEN_VERSION} }
        reason: Its clicks do not name their impression, so they would all be negatives.

  - name: feed_sampled
    version: 1
    owner: ranking-team
    labels:
      clicked: { action: click, window: 1h, grace: 1d }
    inputs: { ctr_prior: number }
    features: [popularity]
    keep_negatives: 0.2
    exclude: *broken

# The simulated apps stop when the story is told.
alerts:
  rules:
    source_silent: { enabled: false }
`;

export function demoTraffic(now: number): { history: Upload[]; live: Upload[] } {
  const uploads = simulateFeed({
    seed: 1,
    from: now - DEMO_DAYS * DAY,
    to: now,
    visitsPerDay: 600,
    releases: [
      { version: BROKEN_VERSION, from: now - BROKEN_FROM, to: now - BROKEN_TO, share: 0.4, losesIds: 1 },
      { version: "5.2.1", from: now - BROKEN_TO, share: 0.8 },
      { version: SECONDS_VERSION, from: now - DAY, share: 0.5, sendsSeconds: true },
    ],
  });
  const firstLive = uploads.findIndex(({ arrivesAt }) => arrivesAt > now - LIVE_SPAN);
  return { history: uploads.slice(0, firstLive), live: uploads.slice(firstLive) };
}

/** Stores the past as if it had come at the time, and raises the alerts that the broken release would have. */
export async function replayHistory(
  project: Project,
  uploads: Upload[],
  now: number,
  onProgress: OnProgress,
): Promise<void> {
  onProgress({ step: "Playing back the past", done: 0, total: 1 });
  await playBack(project, uploads);
  await settle(project);
  await updateHealth(project, onProgress);
  await updateFields(project, onProgress);
  const hourly = (from: number, hours: number): number[] =>
    Array.from({ length: hours }, (_, hour) => (hourOf(from) + hour + 1) * HOUR - 1);
  for (const moment of [...hourly(now - BROKEN_FROM, 12), ...hourly(now - BROKEN_TO, 12)])
    await evaluateCounts(project, moment);
  for (const moment of hourly(now - 14 * HOUR, 12)) await evaluateFields(project, moment);
  const online = createUpdater(project);
  await online.update().then(online.loaded);
}

export async function postLive(url: string, keys: Keys, uploads: Upload[], onProgress: OnProgress): Promise<void> {
  for (const [done, upload] of uploads.entries()) {
    onProgress({ step: "Posting events", done, total: uploads.length });
    const response = await fetch(`${url}/v1/events`, {
      method: "POST",
      headers: { authorization: `Bearer ${keys[upload.sender]}` },
      body: bodyOf(upload, Date.now()),
    });
    const answer = await response.text();
    if (!response.ok) throw new Error(`The collector answered ${response.status}: ${answer}`);
  }
}

/** Loads the snapshot, reads features as a ranker would, and then has them checked. */
export async function serveFeatures(backend: Backend): Promise<FeatureReport> {
  await backend.call("POST /v1/snapshots/:name/loads", { params: { name: "stock" }, body: {} });
  const entities = Array.from({ length: 100 }, (_, index) => ({ item_id: `item-${index}` }));
  await backend.call("POST /v1/features/read", { body: { features: ["item_price", "popularity"], entities } });
  return backend.call("POST /v1/features/runs");
}
