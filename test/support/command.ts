import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { tempFolder } from "./temp.ts";

const BIN = resolve("bin/joinery.cjs");
// A developer's own settings must not lead a test to a real server.
const cleanEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(JOINERY|CLICKHOUSE|KAFKA|REDIS)_/.test(name)),
);

/** The built `joinery` command, in a folder of its own. `wrapper` is a command that runs it, and `bin` another build. */
export function commandIn(cwd = tempFolder(), sharedEnv = {}, wrapper = [], bin = BIN) {
  function start(line, env = {}) {
    const args = typeof line === "string" ? line.split(" ") : line;
    const [program, ...rest] = [...wrapper, process.execPath, bin, ...args];
    const child = spawn(program, rest, { cwd, env: { ...cleanEnv, ...sharedEnv, ...env } });
    const exited = once(child, "exit").then(([code]) => code);
    onTestFinished(async () => {
      child.kill("SIGKILL");
      await exited;
    });
    const chunks = [];
    child.stderr.on("data", (chunk) => chunks.push(chunk));
    return { child, exited, errors: once(child.stderr, "close").then(() => Buffer.concat(chunks).toString()) };
  }

  async function run(line, env = {}) {
    const { child, exited, errors } = start(line, env);
    return { out: await text(child.stdout), err: await errors, code: await exited };
  }

  return {
    cwd,
    start,
    run,
    async json(line, env = {}) {
      const { out, err, code } = await run(`${line} --json`, env);
      if (code !== 0) throw new Error(`joinery ${line} failed: ${err}`);
      return JSON.parse(out);
    },
    async serve(options = "--port 0", env = {}) {
      const { child, exited, errors } = start(`serve ${options}`, env);
      for await (const line of createInterface({ input: child.stdout })) {
        const url = line.slice(line.indexOf("http"));
        const post = (key, body) =>
          fetch(`${url}/v1/events`, {
            method: "POST",
            headers: { authorization: `Bearer ${key}` },
            body: JSON.stringify(body),
          });
        return { url, post, errors, pid: child.pid, kill: (signal) => child.kill(signal) && exited };
      }
      throw new Error(`joinery serve did not start: ${await errors}`);
    },
  };
}
