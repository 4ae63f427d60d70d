import { resolve } from "node:path";
import { defineConfig } from "vitest/config";

// Projects do not extend the root, since they would then keep its maxWorkers whatever the command line says.
const SHARED = {
  globalSetup: "test/support/global-setup.ts",
  tags: [{ name: "slow", description: "Run by `npm run test:long`, and not by `npm test`." }],
  // The embedded engine is one per process, so workers are processes.
  pool: "forks",
  testTimeout: 180_000,
  hookTimeout: 60_000,
  // Far from UTC, so that any reliance on the host's zone shows.
  env: { TZ: "America/New_York" },
};

const project = (name, include, options = {}) => ({ test: { name, include, ...SHARED, ...options } });

/** These run with a small heap, so that memory out of proportion to the input fails them. */
const CAPPED = ["test/services/hostile.test.ts"];

export default defineConfig({
  test: {
    projects: [
      project("unit", ["test/unit/**/*.test.ts"], {
        isolate: false,
        globalSetup: [],
        alias: [{ find: /^chdb(\/.*)?$/, replacement: resolve(import.meta.dirname, "test/support/no-engine.ts") }],
      }),
      project("node", ["test/**/*.test.ts"], {
        exclude: ["test/{unit,browser,stack,upgrade,writers}/**", ...CAPPED],
        // A worker keeps its engine, its modules and its migrated databases from file to file.
        isolate: false,
      }),
      project("capped", CAPPED, { execArgv: ["--max-old-space-size=256"] }),
      project("browser", ["test/browser/**/*.test.ts"], { expect: { poll: { timeout: 30_000 } } }),
      project("upgrade", ["test/upgrade/*.test.ts"], { testTimeout: 600_000 }),
      project("writers", ["test/writers/*.test.ts"]),
      project("stack", ["test/stack/*.test.ts"], { exclude: ["test/stack/faults.test.ts"] }),
      project("faults", ["test/stack/faults.test.ts"], { testTimeout: 3_000_000 }),
    ],
    maxWorkers: "100%",
  },
});
