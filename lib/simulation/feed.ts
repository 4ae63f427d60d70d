import type { JsonObject } from "../json/canonical.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../time/duration.ts";
import { createRandom, type Random } from "./random.ts";

// A shop's home feed, with what goes wrong on the way from real phones.

export interface FeedOptions {
  seed: number;
  from: number;
  to: number;
  visitsPerDay: number;
  /** While it is out, a share of users run it, and its clicks do not name their impression. */
  brokenRelease: { version: string; from: number; to: number; share: number };
}

/** One request to the collector. */
export interface Upload {
  arrivesAt: number;
  /** How far the sender's clock, which stamped the events, is ahead. */
  skew: number;
  sender: "client" | "server";
  events: JsonObject[];
}

interface Item {
  id: string;
  appeal: number;
  price: number;
}

interface User {
  id: string;
  platform: string;
  skew: number;
  /** Users with a low rank get a release first. */
  rank: number;
}

interface Visit {
  at: number;
  user: User;
  /** The fields that all its events from the phone have. */
  shared: JsonObject;
  namesImpressions: boolean;
}

const ITEMS = 150;
const USERS = 800;
const SCORED = 12;
const SHOWN = 8;
const CATALOG_REFRESH = 6 * HOUR;
const STABLE_VERSION = "5.1.0";

function refreshCatalog(random: Random, items: Item[], at: number): Upload {
  for (const item of items)
    if (random.chance(0.05)) item.price = Math.round(item.price * (85 + 30 * random.next())) / 100;
  // The feed misses a few items each time, which leaves their prices stale.
  const events = items
    .filter(() => random.chance(0.97))
    .map(({ id, price }) => ({
      id: random.uuid(),
      type: "attribute",
      time: at,
      entity: "item",
      key: id,
      values: { price },
    }));
  return { arrivesAt: at + 20 * SECOND, skew: 0, sender: "server", events };
}

/** Some phones are offline for hours, and some send again because the answer was lost. */
function fromPhone(random: Random, { user }: Visit, readyAt: number, events: JsonObject[]): Upload[] {
  const arrivesAt = readyAt + (random.chance(0.04) ? random.between(HOUR, 30 * HOUR) : random.between(50, 2000));
  const upload: Upload = { arrivesAt, skew: user.skew, sender: "client", events };
  return random.chance(0.03)
    ? [upload, { ...upload, arrivesAt: arrivesAt + random.between(SECOND, MINUTE) }]
    : [upload];
}

function browse(random: Random, visit: Visit, request: string, shown: Item[]): Upload[] {
  const onPhone = (at: number, fields: JsonObject): JsonObject => ({
    id: random.uuid(),
    time: at + visit.user.skew,
    ...visit.shared,
    ...fields,
  });
  const events: JsonObject[] = [];
  const later: Upload[] = [];
  let at = visit.at;
  for (const [position, item] of shown.entries()) {
    at += random.between(500, 3000);
    const seen = random.chance(0.93);
    const impression = onPhone(at, {
      type: "impression",
      item_id: item.id,
      position: random.chance(0.001) ? -1 : position,
      request_id: request,
      visible_fraction: 1,
      visible_ms: seen ? random.between(1000, 6000) : random.between(100, 900),
    });
    events.push(impression);
    if (!seen || !random.chance(item.appeal / (1 + 0.45 * position))) continue;
    at += random.between(2 * SECOND, 30 * SECOND);
    const named = visit.namesImpressions ? { impression_id: impression.id } : {};
    events.push(onPhone(at, { type: "outcome", action: "click", item_id: item.id, ...named }));
    if (!random.chance(0.12)) continue;
    // Most purchases still know their impression. The others are found by last touch.
    const boughtAt = at + Math.round(random.next() ** 3 * 4 * DAY);
    const origin = random.chance(0.85) ? named : {};
    const purchase = onPhone(boughtAt, {
      type: "outcome",
      action: "purchase",
      item_id: item.id,
      value: item.price,
      ...origin,
    });
    later.push(...fromPhone(random, visit, boughtAt, [purchase]));
  }
  return [...fromPhone(random, visit, at, events), ...later];
}

function simulateVisit(random: Random, options: FeedOptions, items: Item[], user: User, at: number): Upload[] {
  const { version, from, to, share } = options.brokenRelease;
  const isBroken = at >= from && at < to && user.rank < share;
  const context = { app_version: isBroken ? version : STABLE_VERSION, platform: user.platform, surface: "home" };
  const person = { user_id: user.id, consent: user.rank < 0.98 };
  const visit = { at, user, shared: { ...person, session_id: random.uuid(), context }, namesImpressions: !isBroken };

  const ranked = [...new Set(Array.from({ length: SCORED }, () => random.pick(items)))]
    .map((item) => ({ item, score: Math.round(item.appeal * (500 + 1000 * random.next())) / 1000 }))
    .sort((a, b) => b.score - a.score);
  const candidates = ranked.map(({ item, score }) => ({ item_id: item.id, score, inputs: { ctr_prior: item.appeal } }));
  const request = random.uuid();
  const prediction = {
    id: random.uuid(),
    type: "prediction",
    time: at,
    ...person,
    request_id: request,
    model_version: "ranker-3",
    candidates,
  };
  const logged: Upload[] = random.chance(0.995)
    ? [{ arrivesAt: at + 200, skew: 0, sender: "server", events: [prediction] }]
    : [];
  return [
    ...logged,
    ...browse(
      random,
      visit,
      request,
      ranked.slice(0, SHOWN).map(({ item }) => item),
    ),
  ];
}

/** The uploads that have arrived by `to`, in order of arrival. */
export function simulateFeed(options: FeedOptions): Upload[] {
  const { seed, from, to, visitsPerDay } = options;
  const random = createRandom(seed);
  const items = Array.from({ length: ITEMS }, (_, index) => ({
    id: `item-${index}`,
    appeal: random.between(30, 350) / 1000,
    price: random.between(5, 120),
  }));
  const users = Array.from({ length: USERS }, (_, index) => ({
    id: `user-${index}`,
    platform: random.pick(["ios", "android", "web"]),
    skew: random.chance(0.04) ? random.pick([-DAY, -3 * HOUR, 20 * MINUTE, DAY]) : 0,
    rank: random.next(),
  }));

  const uploads: Upload[] = [];
  let nextRefresh = from;
  for (let at = from; at < to; ) {
    for (; nextRefresh <= at; nextRefresh += CATALOG_REFRESH) uploads.push(refreshCatalog(random, items, nextRefresh));
    uploads.push(...simulateVisit(random, options, items, random.pick(users), at));
    const dailyCycle = 1 + 0.6 * Math.sin((2 * Math.PI * (at % DAY)) / DAY);
    at += Math.ceil((-Math.log(1 - random.next()) * DAY) / (visitsPerDay * dailyCycle));
  }
  return uploads.filter(({ arrivesAt }) => arrivesAt <= to).sort((a, b) => a.arrivesAt - b.arrivesAt);
}
