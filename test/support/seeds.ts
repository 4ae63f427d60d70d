import { spawnSync } from "node:child_process";
import { test } from "vitest";
import { createRandom } from "../../lib/simulation/random.ts";

const { PROPERTY_SEED, PROPERTY_RUNS } = process.env;
/** The default, and the one that test/stack/run.ts sets. */
const FIXED_SEEDS = [1, 101];
const SEED_OUTSIDE_GIT = 2;

function seedOfCommit() {
  const { status, stdout } = spawnSync("git", ["rev-parse", "HEAD"], { encoding: "utf8" });
  return status === 0 ? Number.parseInt(stdout.slice(0, 7), 16) : SEED_OUTSIDE_GIT;
}

const chosenSeeds = Array.from({ length: Number(PROPERTY_RUNS ?? 1) }, (_, run) => run + Number(PROPERTY_SEED ?? 1));
const commitSeeds = PROPERTY_SEED ? [] : [seedOfCommit()];

/**
 * Declares a property test once for the fixed seed and once for a seed taken from the current commit, so that each commit
 * tries new cases and a failure can still be repeated. PROPERTY_SEED and PROPERTY_RUNS choose other seeds.
 *
 * `run` gets the `seed`, a `random` made from it, and `isFixed`. Check that the generated cases were varied enough only
 * if `isFixed`, since any other seed may be unlucky.
 *
 * `slow` leaves runs to `npm run test:long`: "all" of them, or the one for the "commit".
 */
export function propertyTest(title, run, { slow = undefined } = {}) {
  for (const seed of new Set([...chosenSeeds, ...commitSeeds])) {
    const isSlow = slow === "all" || (slow === "commit" && !chosenSeeds.includes(seed));
    test(`seed ${seed}: ${title}`, { tags: isSlow ? ["slow"] : [] }, ({ task, onTestFailed }) => {
      onTestFailed(() => {
        const command = `PROPERTY_SEED=${seed} npx vitest run ${task.file.name} -t "seed ${seed}:"`;
        task.result.errors[0].message += `\nTo repeat: ${command}`;
      });
      return run({ seed, random: createRandom(seed), isFixed: FIXED_SEEDS.includes(seed) });
    });
  }
}
