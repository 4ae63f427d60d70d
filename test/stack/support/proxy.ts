import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** Passes loopback connections on to `port`, and can cut or stall them. */
export async function startProxy(port) {
  const proxy = {
    url: "",
    /** Asked for each chunk, in either direction. If it says so, half of the chunk is the last that passes. */
    cuts: () => false,
    cut: 0,
    stalled: false,
  };
  const open = new Set();
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ port, host: "127.0.0.1", noDelay: true });
    // The far side is ended in good order: `clickhouse local` aborts on some resets.
    const drop = () => {
      near.destroy();
      far.end();
      open.delete(drop);
    };
    open.add(drop);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.on("data", (chunk) => {
        if (proxy.stalled || !open.has(drop)) return;
        if (!proxy.cuts()) return void to.write(chunk);
        proxy.cut++;
        to.write(chunk.subarray(0, chunk.length >> 1));
        drop();
      });
      from.on("error", drop);
    }
    near.on("close", drop);
    far.on("end", () => near.end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const drop of open) drop();
  });
  return Object.assign(proxy, { url: `http://127.0.0.1:${server.address().port}` });
}
