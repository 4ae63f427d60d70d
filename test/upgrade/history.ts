import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { by, click, DAY, HOUR, impression, MINUTE, prediction, SECOND } from "../support/events.ts";

// What a team does with a release before it upgrades. It uses only the command and HTTP, so that any release can run it.

export const KEYS = { JOINERY_SERVER_KEY: "server-key", JOINERY_READER_KEY: "reader-key" };
const ERASED = "eve";
const USERS = ["ana", "bob", "cy", ERASED];
const ITEMS = ["book", "lamp", "vase"];
const START = Math.floor(Date.now() / DAY) * DAY - 5 * DAY;

const owned = { owner: "ranking", refresh: "streaming", freshness: { target: "30d" } };
const clicks = { ...owned, from: { type: "outcome", action: "click" }, window: { sliding: "30d" } };
const FEATURES = [
  { ...owned, name: "item_price", entity: "item", attribute: "price", refresh: "1d" },
  { ...clicks, name: "item_clicks", entity: "item", aggregate: "count" },
  { ...clicks, name: "user_items", entity: "user", aggregate: "list", of: "item_id" },
];
const features = FEATURES.map(({ name }) => name);
const labels = { clicked: { action: "click", window: "1h" } };

const CONFIG = {
  sources: [
    {
      name: "catalog",
      owner: "catalog",
      entity: "item",
      from: "catalog.csv",
      key: "sku",
      columns: { price: "number" },
      schedule: "1d",
    },
  ],
  features: FEATURES,
  datasets: [
    { name: "feed", version: 1, owner: "ranking", labels, features, inputs: { prior: "number" } },
    { name: "sampled", version: 1, owner: "ranking", labels, keep_negatives: 0.5, where: { user_id: { not: "cy" } } },
  ],
};

function visits(first, count) {
  return Array.from({ length: count }, (_, index) => {
    const n = first + index;
    const [time, item_id, person] = [START + n * 20 * MINUTE, ITEMS[n % 3], by(USERS[n % 4], `s${n}`)];
    const shared = { ...person, request_id: `r${n}`, context: { app_version: `1.${n % 2}` } };
    return [
      prediction(`p${n}`, time - SECOND, [{ item_id, score: n / 1000, inputs: { prior: n } }], shared),
      impression(`i${n}`, time, { ...shared, item_id, properties: { slot: "top" } }),
      ...(n % 5 === 0 ? [click(`i${n}`, time + 5 * SECOND)] : []),
    ];
  }).flat();
}

/** What rankers get, less the ages, which move. */
export async function readFeatures({ url }) {
  const response = await fetch(`${url}/v1/features/read`, {
    method: "POST",
    headers: { authorization: `Bearer ${KEYS.JOINERY_SERVER_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ features, entities: USERS.map((user_id, n) => ({ user_id, item_id: ITEMS[n % 3] })) }),
  });
  const { rows } = await response.json();
  return rows.map((row) => features.map((name) => [row[name].value, row[name].status]));
}

export function writeInputs({ cwd }) {
  const write = (name, content) => writeFileSync(join(cwd, name), content);
  const lines = (events) => events.map((event) => JSON.stringify(event)).join("\n");
  write("joinery.yaml", JSON.stringify(CONFIG));
  write("past.csv", "sku,price\nbook,10\nlamp,20\nvase,30\n");
  write("catalog.csv", "sku,price\nbook,12\nlamp,20\nvase,30\n");
  write("whole.ndjson", lines(visits(0, 60)));
  write("open.ndjson", lines(visits(60, 30)));
  write("mistake.ndjson", lines([impression("mistake", START)]));
}

/** Leaves a data folder, `backup.tar` and `erasures.ndjson`, and gives the features that were served last. */
export async function makeHistory(joinery) {
  writeInputs(joinery);
  await joinery.json(`snapshot load catalog --from past.csv --known-at ${new Date(START - HOUR).toISOString()}`);
  await joinery.json("import whole.ndjson --complete");
  await joinery.json("import mistake.ndjson");
  await joinery.json("import --undo");
  await joinery.json("build feed@1");
  await joinery.json("import open.ndjson");
  await joinery.json("snapshot load catalog");

  const server = await joinery.serve();
  const live = impression("live", Date.now(), by("ana"));
  const lateClick = click("i1", START + 21 * MINUTE);
  const events = [live, live, lateClick, impression("bad", Date.now(), { position: -1 })];
  expect(await (await server.post(KEYS.JOINERY_SERVER_KEY, events)).json()).toMatchObject({
    accepted: 2,
    duplicates: 1,
  });
  for (const line of ["build feed@1", "build sampled@1", "pull feed@1 -o pulled.csv", `erase --user ${ERASED}`])
    await joinery.json(line);
  for (const line of ["build feed@1", "keys add old-app --role client", "keys revoke old-app", "health"])
    await joinery.json(line);
  const served = await readFeatures(server);
  await server.kill("SIGTERM");

  await joinery.json("erasures save erasures.ndjson");
  await joinery.json("backup backup.tar");
  return served;
}
