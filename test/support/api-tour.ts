import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { by, click, DAY, feed, HOUR, impression, MINUTE, on, PRICE, prediction, price } from "./events.ts";
import { aggregate } from "./features.ts";
import { KEYS, startJoinery } from "./harness.ts";
import { catalog } from "./loads.ts";
import { startReceiver } from "./receiver.ts";

const T = on("10:00");
const VERSION = { dataset: "feed@1" };
const REVISION = { ...VERSION, revision: 1 };

async function startVectorEndpoint() {
  const server = createServer(async (request, response) => {
    const { entities } = await json(request);
    response.end(JSON.stringify({ model_version: "v1", vectors: entities.map(() => [1, 2]) }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function settingsWithEverything() {
  const vector = { url: await startVectorEndpoint(), dimensions: 2, attributes: ["price"], rebuild: "1d" };
  const features = [
    PRICE,
    aggregate("clicks", { window: { sliding: "1d" } }),
    { name: "vec", owner: "ranking", entity: "item", refresh: "1h", freshness: { target: "2d" }, vector },
  ];
  return feed(
    { features: ["item_price", "clicks"], exclude: [{ where: { item_id: "pen" }, reason: "A test item" }] },
    {
      features,
      sources: [catalog("sku,shelf\nbook,top", { columns: { shelf: "text" }, as_of: "$loaded" })],
      alerts: { receivers: [{ name: "team", type: "slack", url: (await startReceiver()).url }] },
    },
  );
}

/** Calls a route by name as the admin, and adds the response to `responses`. */
function callerOf({ app }, responses) {
  return async (name, { params = {}, query = {}, body = undefined, headers = {} } = {}) => {
    const [method, path] = name.split(" ");
    const response = await app.inject({
      method,
      url: path.replaceAll(/:(\w+)/g, (_, param) => params[param]),
      query,
      headers: { authorization: `Bearer ${KEYS.admin}`, ...headers },
      payload: method === "POST" ? (body ?? {}) : undefined,
    });
    responses.push({ name, response });
    return response;
  };
}

const upload = async (call, body) =>
  (await call("POST /v1/uploads", { body, headers: { "content-type": "application/octet-stream" } })).json().upload;

async function collect(joinery, call) {
  const shown = (id, request_id) => impression(id, T, { ...by(id, "s"), request_id, context: { app_version: "1" } });
  joinery.at(T - HOUR);
  await call("POST /v1/events", { body: [price("p", T - HOUR, 10)] });
  joinery.at(T + MINUTE);
  const scored = prediction("scored", T, [{ item_id: "book", score: 0.5, inputs: { a: 1 } }]);
  const events = [scored, shown("ann", "r1"), shown("bob", "r2"), click("ann", T + 1, by("ann"))];
  await call("POST /v1/events", { body: [...events, shown("ann", "r1"), click("ann", "never", { id: "bad" })] });
  await call("POST /v1/events", { body: [impression("ann", "never")] });
  await call("GET /v1/quarantine");
  await call("GET /v1/tail");
  await call("POST /v1/quarantine/replays");

  const log = [impression("old", T - DAY), { type: "impression" }].map((event) => JSON.stringify(event)).join("\n");
  for (const dry_run of [true, false])
    await call("POST /v1/imports", {
      body: { files: [{ name: "log.ndjson", upload: await upload(call, log) }], dry_run },
    });
  await call("GET /v1/imports");
  await call("POST /v1/imports/undo");
}

async function serveFeatures(joinery, call) {
  const key = { entity: "item", key: "book" };
  const { version } = (await call("POST /v1/attributes/read", { body: key })).json();
  await call("POST /v1/attributes/write", { body: { ...key, values: { price: 11 }, version } });
  for (let loads = 0; loads < 2; loads++) {
    joinery.pass(MINUTE);
    const file = { name: "catalog.csv", upload: await upload(call, `sku,shelf\nbook,${loads}`) };
    await call("POST /v1/snapshots/:name/loads", { params: { name: "catalog" }, body: { file } });
  }
  await call("POST /v1/snapshots/:name/rollbacks", { params: { name: "catalog" } });
  await call("POST /v1/vectors/:name/runs", { params: { name: "vec" } });
  await call("GET /v1/loads");

  const read = { features: ["item_price", "clicks"], entities: [{ item_id: "book", user_id: "ann" }] };
  // The first read finds no online store, and falls back.
  await call("POST /v1/features/read", { body: { ...read, request_id: "r1" } });
  await joinery.pass(MINUTE).catchUp();
  await call("POST /v1/features/read", { body: { ...read, request_id: "r2" } });
  await call("GET /readyz");
  await call("GET /v1/features");
  await call("POST /v1/features/runs");
  await call("POST /v1/features/reloads");
}

async function buildAndWatch(joinery, call) {
  joinery.pass(2 * DAY);
  await call("POST /v1/features/runs");
  await call("POST /v1/alerts/silences", { body: { alert: "feature_stale", for: "1h" } });
  await call("POST /v1/alerts/tests");
  await call("POST /v1/health/runs", { headers: { accept: "application/x-ndjson" } });
  await call("GET /v1/alerts");
  await call("GET /v1/health", { query: { by: "app_version", hours: "true" } });
  await call("GET /v1/health/fields", { query: { by: "app_version" } });

  await call("POST /v1/datasets/:dataset/revisions", { params: VERSION, headers: { accept: "application/x-ndjson" } });
  await call("POST /v1/datasets/checks", { body: { config: { name: "joinery.yaml", text: JSON.stringify(feed()) } } });
  await call("GET /v1/datasets");
  await call("GET /v1/datasets/:dataset/revisions", { params: VERSION });
  await call("GET /v1/datasets/:dataset/delays", { params: VERSION });
  await call("GET /v1/datasets/:dataset/revisions/:revision/rates", { params: REVISION });
  await call("POST /v1/datasets/:dataset/revisions/:revision/tickets", { params: REVISION });
  await call("GET /v1/datasets/:dataset/revisions/:revision/examples", { params: REVISION });
  await call("GET /v1/features/worth", { query: VERSION });
  await call("GET /v1/trace", { query: { impression_id: "ann" } });
}

async function administer(call, callEmptyStore) {
  const backup = (await call("GET /v1/backup")).rawPayload;
  await callEmptyStore("POST /v1/restores", {
    body: { upload: await upload(callEmptyStore, backup), without_erasures: true },
  });

  await call("POST /v1/access", { body: { user_id: "bob" } });
  const { id } = (await call("POST /v1/erasures", { body: { user_ids: ["bob"], wait: false } })).json();
  await call("POST /v1/erasures/runs");
  await call("GET /v1/erasures/:id", { params: { id } });
  await call("GET /v1/erasures/:id", { params: { id: "unknown" } });
  await call("GET /v1/datasets/:dataset/revisions/:revision", { params: REVISION });

  await call("POST /v1/keys/:name", { params: { name: "ci" }, body: { role: "reader" } });
  await call("POST /v1/keys/:name/revocation", { params: { name: "ci" } });
  await call("POST /v1/retention/runs");
  await call("POST /v1/clock/acceptances");
  for (const path of ["erasures", "erasures/ledger", "keys", "audit", "retention", "storage", "clock", "command"])
    await call(`GET /v1/${path}`);
  for (const path of ["healthz", "metrics", "openapi.json"]) await call(`GET /${path}`);
}

/** Calls every route, on a store that has some of everything. Gives each response with the name of its route. */
export async function tourApi() {
  const settings = await settingsWithEverything();
  const [joinery, empty] = [await startJoinery(settings), await startJoinery(settings, { now: T + 3 * DAY })];
  const responses = [];
  const call = callerOf(joinery, responses);
  await collect(joinery, call);
  await serveFeatures(joinery, call);
  await buildAndWatch(joinery, call);
  await administer(call, callerOf(empty, responses));
  return responses;
}
