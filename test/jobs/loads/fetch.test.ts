import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { fetchSource } from "../../../jobs/loads/fetch.ts";
import { tempFolder } from "../../support/temp.ts";

const ROW = '{"sku":1,"price":2}\n';

/** Fetches a table from a stand-in for a ClickHouse server. `HOST` in `from` is replaced by its address. */
async function fetchTable(from, answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { query_id: _, ...parameters } = Object.fromEntries(new URLSearchParams(request.url.split("?")[1]));
    const login = atob(request.headers.authorization.replace("Basic ", ""));
    requests.push({ parameters, login, query: await text(request) });
    answer(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const source = {
    name: "catalog",
    from: from.replace("HOST", `127.0.0.1:${server.address().port}`),
    table: "items",
    key: "sku",
    attributes: ["price"],
  };
  const { path } = await fetchSource({ env: {} }, source, tempFolder());
  return { requests, content: readFileSync(path, "utf8") };
}

test.each([
  "http://shop:s%40cret@HOST/my%20shop?max_threads=1",
  "http://HOST/my%20shop?user=shop&password=s%40cret&max_threads=1",
])("ClickHouse gets the login, database and parameters of %s, and no setting of ours", async (from) => {
  expect(await fetchTable(from, (response) => response.end(ROW))).toEqual({
    requests: [
      {
        login: "shop:s@cret",
        parameters: { database: "my shop", max_threads: "1", wait_end_of_query: "1" },
        query: "SELECT `sku`, `price` FROM `items` FORMAT JSONEachRow",
      },
    ],
    content: ROW,
  });
});

test("a compressed result is stored as text", async () => {
  const answer = (response) => response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(ROW));
  expect((await fetchTable("http://HOST", answer)).content).toBe(ROW);
});

test("an error gives its status and hides the password", async () => {
  const answer = (response) => response.writeHead(403).end("s@cret is wrong");
  await expect(fetchTable("http://shop:s%40cret@HOST", answer)).rejects.toThrow(
    /^Cannot read catalog from 127\.0\.0\.1:\d+: it answered with status 403\. \*\*\* is wrong$/,
  );
});

test("a result that breaks off after its first row fails the load", async () => {
  const answer = (response) => response.write(ROW, () => response.destroy());
  await expect(fetchTable("http://HOST", answer)).rejects.toThrow("Cannot read catalog");
});
