import { readFileSync } from "node:fs";
import { marked } from "marked";
import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";

// Runs the commands of docs/tutorial.md in bash, and compares what they print with what the page shows.

const BLOCKS = marked.lexer(readFileSync("docs/tutorial.md", "utf8")).filter(({ type }) => type === "code");
const STEPS = BLOCKS.flatMap(({ lang, text }, index) =>
  lang === "sh" ? { commands: text, shown: BLOCKS[index + 1]?.lang === "text" ? BLOCKS[index + 1].text : "" } : [],
);
const END_OF_STEP = "--- end of step ---";

/** Times and ages differ from run to run, and the widths of a table's columns with them. */
const withoutTimes = (output) =>
  output
    .replaceAll(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, "TIME")
    .replaceAll(/"age_ms":\d+/g, '"age_ms":AGE')
    .replaceAll(/( +\d+(h|m|s|ms)\b)+/g, " DURATIONS")
    .replaceAll(/ +/g, " ")
    .trim();
const shownBy = (steps) => steps.map(({ shown }) => withoutTimes(shown));

/** Runs the steps in one shell, where `npx joinery` is this checkout's build and the page's address is `url`. */
async function printedBy(steps, cwd, url = "") {
  const script = [
    'set -e; node=$1 bin=$2; npx() { shift; "$node" "$bin" "$@"; }',
    ...steps.map(({ commands }) => `${commands.replaceAll("http://127.0.0.1:7340", url)}\necho '${END_OF_STEP}'`),
  ].join("\n");
  const { out, err, code } = await commandIn(cwd, { no_proxy: "127.0.0.1" }, ["bash", "-c", script, "bash"]).run([]);
  expect(code, err).toBe(0);
  return out.split(END_OF_STEP).slice(0, steps.length).map(withoutTimes);
}

test("the tutorial's commands print what the page shows", async () => {
  const [define, serve, ...rest] = STEPS;
  const checkFeatures = rest.pop();
  const joinery = commandIn();
  expect(await printedBy([define], joinery.cwd)).toEqual(shownBy([define]));

  // The page's port may be taken, so the server gets a free one.
  expect(serve.commands).toBe("npx joinery serve");
  const { url } = await joinery.serve();
  expect(await printedBy(rest, joinery.cwd, url)).toEqual(shownBy(rest));
  // A busy machine may take longer than the page's pause to log the read.
  await expect
    .poll(() => printedBy([checkFeatures], joinery.cwd, url), { timeout: 30_000 })
    .toEqual(shownBy([checkFeatures]));
});
