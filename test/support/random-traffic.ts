import { DAY, HOUR, MINUTE, on } from "./events.ts";

// Few users, items and times, so that ties, rivals and exact boundaries are common.

export const START = on("18:00");
export const SPAN = 9 * HOUR;

/** Conditions on the fields that a prediction fills in. Each holds for a minority of impressions. */
export const PREDICTED_CONDITIONS = [
  { model_version: "m2" },
  { model_version: { exists: false }, "context.app_version": "2" },
  { propensity: { gte: 0.5 } },
  { score: { lt: 0.4 } },
  { "experiments.ranker": "b" },
  { "inputs.prior": { gte: 5 } },
];

export function randomConfig(random) {
  const label = (action, window) => ({
    action,
    window,
    grace: random.pick(["0m", "30m"]),
    value: random.pick(["sum", "max", "min", "first", "last", "count"]),
    attribution: random.pick(["impression_id", "last_touch", "last_touch"]),
    ...(random.chance(0.25) && { where: { "properties.seconds": { gte: 30 } } }),
  });
  const feature = (name, entity, attribute) => ({
    name,
    entity,
    attribute,
    owner: "team",
    refresh: "1h",
    freshness: { target: "90m", fallback: random.pick(["keep", "drop", { constant: -1 }]) },
  });
  return {
    user_ids: "as_sent",
    session_max: "3h",
    session_gap: "20m",
    features: [feature("price", "item", "price"), feature("level", "user", "level")],
    datasets: [
      {
        name: "feed",
        version: 1,
        owner: "team",
        labels: {
          clicked: label("click", random.pick(["1h", "session"])),
          bought: label("buy", random.pick(["30m", "2h", "session"])),
        },
        features: ["price", "level"],
        inputs: { prior: "number" },
        keep_negatives: random.pick([1, 1, 0.5]),
        where: random.pick([
          {},
          { "context.surface": { not: "search" } },
          { model_version: { not: "m2" } },
          { "experiments.ranker": { not: "a" }, propensity: { not: 0.5 } },
        ]),
      },
    ],
  };
}

/** What buggy apps send for a missing id. They are few, so that events which share one are common. */
const PLACEHOLDERS = ["undefined", "undefined", "NaN", "00000000-0000-0000-0000-000000000000"];

function randomEvents(random) {
  const maybe = (probability, value) => (random.chance(probability) ? value : undefined);
  const maybeId = (probability, id) => (random.chance(probability) ? id : maybe(0.5, random.pick(PLACEHOLDERS)));
  const jitter = () => random.pick([0, 0, 0, 0, 1, -1]);
  const anyTime = () => START + random.between(0, SPAN / (10 * MINUTE)) * 10 * MINUTE + jitter();
  const anyItem = () => random.pick(["a", "b", "c"]);
  const anyUser = () => random.pick(["u1", "u2", "u3"]);
  const anySession = () => maybeId(0.4, random.pick(["s1", "s2"]));
  const inputs = () => maybe(0.4, { [random.pick(["prior", "x", "y"])]: random.between(1, 9) });
  const experiments = (probability) =>
    maybe(probability, { [random.pick(["ranker", "layout"])]: random.pick(["a", "b"]) });
  const many = (count, make) =>
    Array.from({ length: count }, (_, index) => ({ id: String(index), consent: !random.chance(0.04), ...make() }));

  const impressions = many(60, () => ({
    type: "impression",
    time: anyTime(),
    item_id: anyItem(),
    position: 0,
    user_id: maybeId(0.85, anyUser()),
    session_id: anySession(),
    request_id: maybeId(0.8, `r${random.between(1, 12)}`),
    model_version: maybe(0.3, random.pick(["m1", "m2"])),
    score: maybe(0.25, random.pick([0, -2.5, 0.75, -Number.MAX_VALUE])),
    propensity: maybe(0.2, 0.25),
    visible_ms: maybe(0.3, random.pick([999, 1000, 5000])),
    visible_fraction: maybe(0.2, random.pick([0.49, 0.5, 1])),
    context: { surface: random.pick(["home", "home", "home", "search"]), app_version: random.pick(["1", "2"]) },
    inputs: inputs(),
    experiments: experiments(0.2),
  }));
  const outcomes = many(70, () => {
    const shown = random.pick(impressions);
    const delay = random.pick([
      -DAY,
      -10 * MINUTE,
      0,
      10 * MINUTE,
      20 * MINUTE,
      30 * MINUTE,
      40 * MINUTE,
      HOUR,
      2 * HOUR,
      3 * HOUR,
    ]);
    return {
      type: "outcome",
      time: shown.time + delay + jitter(),
      action: random.pick(["click", "buy"]),
      impression_id: maybeId(0.55, random.chance(0.9) ? shown.id : "never shown"),
      item_id: maybe(0.9, shown.item_id),
      user_id: maybeId(0.75, random.chance(0.9) ? shown.user_id : anyUser()),
      session_id: random.chance(0.5) ? shown.session_id : anySession(),
      value: maybe(0.8, random.between(-5, 20)),
      properties: maybe(0.8, { seconds: random.pick([29, 30, 60, "60"]) }),
    };
  });
  const predictions = many(30, () => {
    const shown = random.pick(impressions);
    return {
      type: "prediction",
      time: shown.time + random.pick([-HOUR, -MINUTE, 0, 0, MINUTE, 2 * MINUTE]) + jitter(),
      request_id: /^r/.test(shown.request_id) ? shown.request_id : "r0",
      model_version: random.pick(["m1", "m1", "m1", "m1", "m2"]),
      shadow: maybe(0.15, true),
      experiments: experiments(0.7),
      inputs: inputs(),
      candidates: [anyItem(), anyItem(), shown.item_id].map((item_id) => ({
        item_id,
        score: maybe(0.9, random.between(1, 999) / 1000),
        propensity: maybe(0.5, 0.5),
        inputs: inputs(),
      })),
    };
  });
  const attributes = many(50, () => ({
    type: "attribute",
    time: anyTime() - HOUR,
    ...(random.chance(0.6) ? { entity: "item", key: anyItem() } : { entity: "user", key: anyUser() }),
    values: { [random.pick(["price", "level"])]: random.chance(0.1) ? null : random.between(0, 99) },
  }));
  return [...impressions, ...outcomes, ...predictions, ...attributes];
}

/** Events that are delayed, sent by wrong clocks, sent again with the same or other content, and then shuffled. */
export function randomDeliveries(random) {
  const deliveries = randomEvents(random).flatMap((event) => {
    const received_at = event.time + random.pick([0, 0, 0, 0, -MINUTE, 10 * MINUTE, 2 * HOUR]);
    const skew = random.pick([0, 0, 0, 0, 0, 0, MINUTE, DAY, -3 * HOUR]);
    const sent = (at, changes = {}) => ({
      ...event,
      time: event.time + skew,
      sent_at: at + skew,
      received_at: at,
      ...changes,
    });
    const again = received_at + random.pick([1, 10 * MINUTE, 3 * HOUR]);
    const changes = random.chance(0.4) ? { time: event.time + skew - HOUR } : {};
    return random.chance(0.15) ? [sent(received_at), sent(again, changes)] : [sent(received_at)];
  });
  return deliveries
    .map((delivery) => [random.next(), delivery])
    .sort(([a], [b]) => a - b)
    .map(([, delivery]) => delivery);
}

/** Through the collector, or through an import that it adds to `imports`. Returns the deliveries as an oracle needs them. */
export async function deliver(joinery, random, deliveries, imports = []) {
  if (deliveries.length > 5 || random.chance(0.5)) {
    const complete = random.chance(0.5);
    const lastArrival = Math.max(...deliveries.map(({ received_at }) => received_at));
    const ends_at = random.chance(0.3) ? new Date(lastArrival - random.pick([0, 6 * HOUR])).toISOString() : undefined;
    await joinery.load(deliveries, { complete, ends_at });
    imports.push({ deliveries, ends_at });
    return deliveries.map((delivery) => ({ ...delivery, open_ended: !complete }));
  }
  for (const { received_at, sent_at, ...event } of deliveries) {
    const { status } = await joinery.at(received_at).post({ sent_at, events: [event] });
    if (status !== 200) throw new Error(`The collector answered ${status}`);
  }
  // No event can be settled before it was received.
  joinery.at(Math.max(joinery.project.clock(), ...deliveries.map(({ received_at }) => received_at)));
  return deliveries;
}
