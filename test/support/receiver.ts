import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** Stands in for an outside service, on loopback. */
export async function startReceiver() {
  const receiver = { url: "", requests: [], status: 200, headers: {} };
  const server = createServer(async (request, response) => {
    const raw = await text(request);
    receiver.requests.push({
      path: request.url,
      headers: request.headers,
      raw,
      body: raw && JSON.parse(raw),
      status: receiver.status,
    });
    response.writeHead(receiver.status, receiver.headers).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(receiver, { url: `http://127.0.0.1:${server.address().port}` });
}
