import type { JsonObject } from "../json/canonical.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../time/duration.ts";
import { createRandom, type Random } from "./random.ts";

// Simulates traffic on a shop's home feed, with what goes wrong on the way from real phones.

export interface FeedOptions {
  seed: number;
  from: number;
  to: number;
  visitsPerDay: number;
  /** A user runs the last of these releases that has reached them. */
  releases?: Release[];
  /** From then on people click twice as often. */
  clicksDoubleAt?: number;
}

export interface Release {
  version: string;
  from: number;
  to?: number;
  /** The share of users who get it. */
  share: number;
  /** The share of its outcomes that do not name their impression. */
  losesIds?: number;
  /** It sends `duration_ms` in seconds. */
  sendsSeconds?: boolean;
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
  session: string;
  options: FeedOptions;
}

const ITEMS = 150;
const USERS = 5000;
const SCORED = 12;
const SHOWN = 8;
const CATALOG_REFRESH = 6 * HOUR;
const FIRST_RELEASE: Release = { version: "5.1.0", from: 0, share: 1 };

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

const personOf = ({ id, rank }: User): JsonObject => ({ user_id: id, consent: rank < 0.98 });

const releaseAt = ({ options, user }: Visit, at: number): Release =>
  options.releases?.findLast(({ from, to = Infinity, share }) => at >= from && at < to && user.rank < share) ??
  FIRST_RELEASE;

function browse(random: Random, visit: Visit, request: string, shown: Item[]): Upload[] {
  const { user, options } = visit;
  const onPhone = (at: number, { version }: Release, fields: JsonObject): JsonObject => ({
    id: random.uuid(),
    time: at + user.skew,
    ...personOf(user),
    session_id: visit.session,
    context: { app_version: version, platform: user.platform, surface: "home" },
    ...fields,
  });
  const release = releaseAt(visit, visit.at);
  const eagerness = visit.at >= (options.clicksDoubleAt ?? Infinity) ? 2 : 1;
  const events: JsonObject[] = [];
  const later: Upload[] = [];
  let at = visit.at;
  for (const [position, item] of shown.entries()) {
    at += random.between(500, 3000);
    const seen = random.chance(0.93);
    const impression = onPhone(at, release, {
      type: "impression",
      item_id: item.id,
      position: random.chance(0.001) ? -1 : position,
      request_id: request,
      visible_fraction: 1,
      visible_ms: seen ? random.between(1000, 6000) : random.between(100, 900),
    });
    events.push(impression);
    if (!seen || !random.chance((eagerness * item.appeal) / (1 + 0.45 * position))) continue;
    const outcome = (action: string, { losesIds = 0 }: Release, isNamed: boolean): JsonObject => ({
      type: "outcome",
      action,
      item_id: item.id,
      ...(isNamed && !random.chance(losesIds) && { impression_id: impression.id }),
    });
    at += random.between(2 * SECOND, 30 * SECOND);
    const duration = Math.round(500 * 60 ** random.next()) / (release.sendsSeconds ? SECOND : 1);
    events.push(onPhone(at, release, { ...outcome("click", release, true), properties: { duration_ms: duration } }));
    if (!random.chance(0.12)) continue;
    // Most purchases still know their impression. The others are found by last touch.
    const boughtAt = at + Math.round(random.next() ** 3 * 4 * DAY);
    const then = releaseAt(visit, boughtAt);
    const purchase = onPhone(boughtAt, then, { ...outcome("purchase", then, random.chance(0.85)), value: item.price });
    later.push(...fromPhone(random, visit, boughtAt, [purchase]));
  }
  return [...fromPhone(random, visit, at, events), ...later];
}

function simulateVisit(random: Random, options: FeedOptions, items: Item[], user: User, at: number): Upload[] {
  const visit = { at, user, session: random.uuid(), options };
  const ranked = [...new Set(Array.from({ length: SCORED }, () => random.pick(items)))]
    .map((item) => ({ item, score: Math.round(item.appeal * (500 + 1000 * random.next())) / 1000 }))
    .sort((a, b) => b.score - a.score);
  const candidates = ranked.map(({ item, score }) => ({ item_id: item.id, score, inputs: { ctr_prior: item.appeal } }));
  const request = random.uuid();
  const prediction = {
    id: random.uuid(),
    type: "prediction",
    time: at,
    ...personOf(user),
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
