import { once } from "node:events";
import type { Command } from "commander";
import { loadKeys } from "../../lib/project/keys.ts";
import { Refusal } from "../../lib/refusal.ts";
import { startServer } from "../../services/server/server.ts";
import { reachFolder } from "../backend/connect.ts";
import { addCommand, DEFAULT_PORT, type SharedOptions, wholeNumber } from "../options.ts";
import { createLog, report, say } from "../output.ts";

/** After the first signal the listeners are gone, so a second one ends the process at once. */
export async function untilSignal(): Promise<void> {
  const done = new AbortController();
  await Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal, { signal: done.signal })));
  done.abort();
}

/** The key is in the fragment, which a browser sends to no server. */
export const signedInLink = (url: string, key: string): string => `${url}/console/#key=${encodeURIComponent(key)}`;

const exampleCurl = (url: string, key: string): string => `
Post an impression and its click:

  now=$(date +%s)000; curl ${url}/v1/events -H 'Authorization: Bearer ${key}' -d '[
    {"type": "impression", "id": "i'$now'", "time": '$now', "item_id": "book-7", "position": 0},
    {"type": "outcome", "id": "o'$now'", "time": '$now', "action": "click", "impression_id": "i'$now'"}]'
`;

export function addServe(program: Command): void {
  addCommand(program, "serve", "run the collector, the API, the console and scheduled jobs")
    .option("--port <number>", "0 takes any free port", wholeNumber(0, 65535), DEFAULT_PORT)
    .option("--host <address>", "0.0.0.0 accepts other machines", "127.0.0.1")
    .action(async (options: SharedOptions & { port: number; host: string }) => {
      const { data: dataDir, host, port } = options;
      const keys = loadKeys(dataDir, process.env);
      const reached = await reachFolder(options);
      if ("server" in reached)
        throw new Refusal("conflict", `A server is already running on ${dataDir}, at ${reached.server.url}`);
      try {
        const log = createLog(process.stderr.isTTY ? "warn" : "info");
        const stopped = untilSignal();
        const { url, stop } = await startServer({ project: reached.project, dataDir, keys, host, port, log });
        report(options, { url }, () => `Joinery is listening on ${url}`);
        if (process.stdout.isTTY && !options.json)
          say(`${exampleCurl(url, keys.client)}\nThe console: ${signedInLink(url, keys.reader)}`);
        await stopped;
        await stop();
      } finally {
        await reached.project.close();
      }
    });
}
