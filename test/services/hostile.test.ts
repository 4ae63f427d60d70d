import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { gzipSync } from "node:zlib";
import { expect } from "vitest";
import { SETTINGS } from "../../lib/clickhouse/connection.ts";
import { by, CLICKED, click, DAY, HOUR, impression, MINUTE, on, outcome, SECOND } from "../support/events.ts";
import { aggregate } from "../support/features.ts";
import { KEYS, startJoinery } from "../support/harness.ts";
import { hostileBursts } from "../support/hostile-traffic.ts";
import { propertyTest } from "../support/seeds.ts";

// Three caps hold: Node's heap in vitest.config.js, the engine's own limit for a query, and this one on the process.
const MAX_RESIDENT_BYTES = 2 * SETTINGS.max_memory_usage;

const START = on("10:00");
const ROUNDS = 2;
const PEOPLE = ["ana", "ben"];
const KNOWN = {
  items: ["book", "lamp"],
  actions: ["click", "purchase"],
  sessions: PEOPLE.map((name) => `session-of-${name}`),
  requests: PEOPLE.map((name) => `request-of-${name}`),
};

const OF_OUTCOMES = { from: { type: "outcome" }, window: { sliding: "1d" } };
const PERSONAL = [
  aggregate("clicks"),
  aggregate("spent", { ...OF_OUTCOMES, aggregate: "sum", of: "value" }),
  aggregate("watched", { ...OF_OUTCOMES, entity: ["user", "item"], aggregate: "avg", of: "properties.seconds" }),
  aggregate("tags", { ...OF_OUTCOMES, aggregate: "list", of: "properties.tag", type: "text", limit: 5 }),
  aggregate("items_seen", { from: { type: "impression" }, aggregate: "distinct", of: "item_id" }),
];
/** Everyone's events count in these, so they only have to work. */
const SHARED = [aggregate("tag_seconds", { entity: "properties.tag", aggregate: "max", of: "properties.seconds" })];
const namesOf = (features) => features.map(({ name }) => name);
const CONFIG = {
  default_consent: true,
  features: [...PERSONAL, ...SHARED],
  datasets: [
    {
      name: "feed",
      version: 1,
      owner: "ranking",
      labels: {
        clicked: CLICKED,
        bought: { action: "purchase", window: "session", attribution: "last_touch", value: "sum" },
      },
      features: namesOf([...PERSONAL, ...SHARED]),
      properties: { tag: "text" },
      inputs: { age: "number" },
    },
  ],
};

function visitOf(name, round, now) {
  const who = { ...by(name, `session-of-${name}`), context: { app_version: "5.0", platform: "ios" } };
  const [first, second] = KNOWN.items.map((item) => `${name}-${round}-${item}`);
  const properties = { seconds: 0.1 + round, tag: `${name}-${round}` };
  return [
    impression(first, now - 3 * MINUTE, { ...who, request_id: `request-of-${name}` }),
    impression(second, now - 3 * MINUTE, { ...who, item_id: "lamp", position: 1 }),
    click(first, now - 2 * MINUTE, { ...who, properties }),
    outcome(`${name}-${round}`, now - MINUTE, { ...who, action: "purchase", item_id: "lamp", value: 9.99, properties }),
  ];
}

/** Posts as fast as the key's rate allows, in the largest requests that the limits allow. */
async function send(joinery, random, { size, make }) {
  for (let sent = 0; sent < size; ) {
    const lines = [];
    for (let bytes = 0; sent < size && lines.length < 5000 && bytes < 3_000_000; sent++) {
      lines.push(JSON.stringify(make()));
      bytes += Buffer.byteLength(lines.at(-1));
    }
    const [body, headers] = random.pick([
      () => [`[${lines.join()}]`, {}],
      () => [gzipSync(`[${lines.join()}]`, { level: 1 }), { "content-encoding": "gzip" }],
      () => [lines.join("\n"), { "content-type": "application/x-ndjson" }],
    ])();
    const reply = await joinery.at(joinery.project.clock() + SECOND).post(body, { key: KEYS.client, headers });
    expect(reply.accepted + reply.duplicates + reply.rejected?.length, reply.message).toBe(lines.length);
  }
}

async function runJobs(joinery) {
  await joinery.catchUp();
  const health = ["", "?by=action", "?by=app_version", "/fields", "/fields?by=app_version", "/fields?by=hour"];
  const pages = [...health.map((rest) => `/v1/health${rest}`), "/v1/quarantine", "/v1/tail", "/metrics"];
  for (const url of ["/v1/health/runs", "/v1/features/runs"])
    expect((await joinery.call(url)).error, `${url} ${joinery.logged.at(-1)}`).toBeUndefined();
  for (const url of pages)
    expect((await joinery.get(url, KEYS.admin)).statusCode, `${url} ${joinery.logged.at(-1)}`).toBe(200);
}

async function examplesOfPeople(joinery) {
  const examples = [];
  for await (const line of createInterface({ input: createReadStream(await joinery.pull()) })) {
    const example = JSON.parse(line);
    const own = Object.entries(example).filter(([name]) => !name.startsWith(SHARED[0].name));
    if (PEOPLE.some((name) => example.impression_id.startsWith(`${name}-`))) examples.push(Object.fromEntries(own));
  }
  return examples;
}

/** The same two people's visits, with `meanwhile` before each. Gives what is served and built for them. */
async function play(meanwhile) {
  const joinery = await startJoinery(CONFIG);
  const entities = PEOPLE.flatMap((user_id) => KNOWN.items.map((item_id) => ({ user_id, item_id })));
  const served = [];
  for (let round = 0; round < ROUNDS; round++) {
    const now = START + round * HOUR;
    await meanwhile(joinery.at(now - 30 * MINUTE), round, now);
    await joinery.at(now).post(PEOPLE.flatMap((name) => visitOf(name, round, now)));
    await joinery.at(now + SECOND).catchUp();
    served.push((await joinery.read(namesOf(PERSONAL), entities)).rows);
  }
  await joinery.at(START + 3 * DAY).build();
  return { served, examples: await examplesOfPeople(joinery), joinery };
}

propertyTest(
  "hostile events break no job and change nothing of other people's",
  async ({ random }) => {
    const calm = await play(async () => {});
    expect(calm.examples.map(({ clicked, bought }) => clicked + 2 * bought).sort()).toEqual([1, 1, 1, 1, 2, 2, 2, 2]);
    expect(calm.served.at(-1)[0]).toMatchObject({ clicks: { value: ROUNDS, status: "fresh" } });

    const roundOf = new Map();
    const stormy = await play(async (joinery, round) => {
      for (const burst of hostileBursts(random, joinery.project.clock(), KNOWN)) {
        if (round === 0) roundOf.set(burst.name, random.between(0, ROUNDS - 1));
        if (roundOf.get(burst.name) === round) await send(joinery, random, burst);
      }
      await runJobs(joinery);
    });
    expect(stormy.served).toEqual(calm.served);
    expect(stormy.examples).toEqual(calm.examples);
    await runJobs(stormy.joinery);
    expect(process.resourceUsage().maxRSS * 1024).toBeLessThan(MAX_RESIDENT_BYTES);
  },
  { slow: "all" },
);
