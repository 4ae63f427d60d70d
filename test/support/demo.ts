import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { createInterface } from "node:readline";

/** Runs the built `joinery demo` in `cwd`, until `stop`. `link` opens its console, signed in. */
export async function startDemo(cwd, env = {}) {
  const child = spawn(process.execPath, [resolve("bin/joinery.cjs"), "demo"], {
    cwd,
    env,
    stdio: ["ignore", "ignore", "pipe"],
  });
  const said = [];
  for await (const line of createInterface({ input: child.stderr })) {
    if (line.includes("#key="))
      return { link: line, origin: new URL(line).origin, stop: async () => child.kill() && once(child, "exit") };
    said.push(line);
  }
  throw new Error(`joinery demo did not start: ${said.join("\n")}`);
}
