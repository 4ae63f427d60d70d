// A feed with a ranking endpoint. It logs predictions, and its page logs impressions and clicks.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createClient } from "joinery/client";

const { JOINERY_URL = "http://127.0.0.1:7340", JOINERY_SERVER_KEY, JOINERY_CLIENT_KEY, PORT = 3000 } = process.env;
if (!JOINERY_SERVER_KEY || !JOINERY_CLIENT_KEY) throw new Error("Set JOINERY_SERVER_KEY and JOINERY_CLIENT_KEY");
const joinery = createClient({ url: JOINERY_URL, key: JOINERY_SERVER_KEY });

const CATALOG = Array.from({ length: 200 }, (_, index) => ({
  item_id: `book-${index}`,
  rating: 1 + (index % 41) / 10,
}));
const DRAWN = 30;

function rank() {
  const request = { request_id: randomUUID(), model_version: "rating-1" };
  const candidates = CATALOG.map(({ item_id, rating }) => ({
    item_id,
    score: rating + Math.random(),
    inputs: { rating },
  }));
  joinery.prediction({ ...request, candidates });
  const best = candidates.toSorted((a, b) => b.score - a.score).slice(0, DRAWN);
  return { ...request, items: best.map(({ item_id }) => item_id) };
}

const routes = new Map([
  ["/", () => ["text/html", readFileSync(new URL("index.html", import.meta.url))]],
  ["/joinery.js", () => ["text/javascript", readFileSync(new URL(import.meta.resolve("joinery/browser.min.js")))]],
  ["/settings", () => ["application/json", JSON.stringify({ url: JOINERY_URL, key: JOINERY_CLIENT_KEY })]],
  ["/rank", () => ["application/json", JSON.stringify(rank())]],
]);

const server = createServer((request, response) => {
  const [type, body] = routes.get(request.url.split("?")[0])?.() ?? [];
  response.writeHead(body ? 200 : 404, { "content-type": `${type ?? "text/plain"}; charset=utf-8` }).end(body);
});
server.listen(PORT, "127.0.0.1", () => console.log(`The feed is at http://127.0.0.1:${server.address().port}/`));

// With the server closed the process ends by itself, and the client delivers what it holds first.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => server.close().closeAllConnections());
