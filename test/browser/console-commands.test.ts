import { exec } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { visit } from "../support/console.ts";
import { tempFolder } from "../support/harness.ts";

const AWKWARD_FOLDER = "it's$HOME;data";

/** A shell whose path has Node and the system's programs, and no `joinery`. */
function shellIn(cwd) {
  const bin = tempFolder();
  symlinkSync(process.execPath, join(bin, "node"));
  return (line) => promisify(exec)(line, { cwd, env: { PATH: `${bin}:/usr/bin:/bin` } });
}

test("the console's commands post, build and pull as they are copied, without npm link", async () => {
  const joinery = commandIn();
  await joinery.json("init");
  const key = await joinery.json(`keys reader --data ${AWKWARD_FOLDER}`);
  const { url } = await joinery.serve(`--port 0 --data ${AWKWARD_FOLDER}`);
  const page = await visit(`${url}/console/#key=${key}`);
  const shell = shellIn(joinery.cwd);
  async function runCopied() {
    await page.getByRole("button", { name: "Copy the command" }).click();
    await page.see("Copied");
    const { stdout, stderr } = await shell(await page.evaluate("navigator.clipboard.readText()"));
    expect(stderr).not.toContain("not found");
    return stdout;
  }

  await page.go("live");
  expect(JSON.parse(await runCopied())).toMatchObject({ accepted: 1 });
  await page.see("book-7");
  await page.go("datasets/feed@1");
  expect(await runCopied()).toContain("Built feed@1 revision 1");
  await page.reload();
  await runCopied();
  expect(readFileSync(join(joinery.cwd, "feed-v1-r1.parquet"), "latin1").slice(-4)).toBe("PAR1");
});

test("init names the next command in a form that works in its folder", async () => {
  const next = async (joinery, line) => (await joinery.run(line)).out.split("Next: ")[1].trim();
  const elsewhere = commandIn();
  const hint = await next(elsewhere, ["init", "--config", "my config.yaml"]);
  expect(hint).toMatch(/ serve --config 'my config.yaml'$/);
  expect((await shellIn(elsewhere.cwd)(hint.replace(" serve ", " check "))).stdout).toContain("my config.yaml");

  const project = commandIn();
  mkdirSync(join(project.cwd, "node_modules/.bin"), { recursive: true });
  symlinkSync(resolve("bin/joinery.cjs"), join(project.cwd, "node_modules/.bin/joinery"));
  expect(await next(project, "init")).toBe("npx joinery serve");
});
