import { once } from "node:events";
import { type Command, InvalidArgumentError } from "commander";
import { loadKeys } from "../../lib/project/keys.ts";
import type { Project } from "../../lib/project/project.ts";
import { UserError } from "../../lib/user-error.ts";
import { SERVER_ROLES, type ServerRole } from "../../services/server/roles.ts";
import { startServer } from "../../services/server/server.ts";
import { openFolder, reachFolder } from "../backend/connect.ts";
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

interface Options extends SharedOptions {
  port: number;
  host: string;
  role?: ServerRole[];
}

function addRoles(text: string, earlier: ServerRole[] = []): ServerRole[] {
  const roles = text.split(",") as ServerRole[];
  if (roles.every((role) => SERVER_ROLES.includes(role))) return [...earlier, ...roles];
  throw new InvalidArgumentError(`The roles are ${SERVER_ROLES.join(", ")}.`);
}

/** A whole server needs the data folder to itself. Processes with `--role` may share one, and so its keys and secret. */
async function openFor(options: Options): Promise<Project> {
  if (!options.role) {
    const reached = await reachFolder(options);
    if ("project" in reached) return reached.project;
    throw new UserError("conflict", `A server is already running on ${options.data}, at ${reached.server.url}`);
  }
  if (!process.env.CLICKHOUSE_URL) {
    throw new UserError("invalid", "--role needs CLICKHOUSE_URL: the embedded store belongs to one process.");
  }
  if (options.role.includes("sink") && !process.env.KAFKA_BROKERS) {
    throw new UserError(
      "invalid",
      "A sink needs KAFKA_BROKERS. Without Kafka, collectors write to ClickHouse themselves.",
    );
  }
  return openFolder(options);
}

export function addServe(program: Command): void {
  addCommand(program, "serve", "run the collector, the API, the console and scheduled jobs")
    .option("--port <number>", "0 takes any free port", wholeNumber(0, 65535), DEFAULT_PORT)
    .option("--host <address>", "0.0.0.0 accepts other machines", "127.0.0.1")
    .option("--role <names>", `only some of ${SERVER_ROLES.join(", ")}, with commas between`, addRoles)
    .action(async (options: Options) => {
      const { host, port, role: roles } = options;
      const keys = loadKeys(options.data, process.env);
      const project = await openFor(options);
      try {
        const log = createLog(process.stderr.isTTY ? "warn" : "info");
        const stopped = untilSignal();
        const { url, stop } = await startServer({ project, keys, host, port, log, roles });
        report(options, { url }, () => `Joinery is listening on ${url}`);
        if (process.stdout.isTTY && !options.json && !roles)
          say(`${exampleCurl(url, keys.client)}\nThe console: ${signedInLink(url, keys.reader)}`);
        await stopped;
        await stop();
      } finally {
        await project.close();
      }
    });
}
