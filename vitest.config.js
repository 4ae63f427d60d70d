import { defineConfig } from "vitest/config";

const project = (name, include, options = {}) => ({
  extends: true,
  test: { name, include, globalSetup: "test/support/global-setup.ts", ...options },
});

const LONG = [
  "test/jobs/alerts/rules.test.ts",
  "test/jobs/alerts/simulated.test.ts",
  "test/jobs/features/oracle.test.ts",
  "test/jobs/retention/long.test.ts",
  "test/jobs/privacy/long.test.ts",
  "test/jobs/privacy/borrowed-ids.test.ts",
  "test/jobs/privacy/clock.test.ts",
  "test/clock/jumps.test.ts",
  "test/cli/kills.test.ts",
];

/** These run with a small heap, so that memory out of proportion to the input fails them. */
const CAPPED = ["test/services/hostile.test.ts"];

export default defineConfig({
  test: {
    projects: [
      project("node", ["test/**/*.test.ts"], {
        exclude: ["test/browser/**", "test/stack/**", "test/upgrade/**", "test/writers/**", ...LONG, ...CAPPED],
        isolate: false,
      }),
      project("long", LONG, { isolate: false }),
      project("capped", CAPPED, { execArgv: ["--max-old-space-size=256"] }),
      project("browser", ["test/browser/**/*.test.ts"], { expect: { poll: { timeout: 30_000 } } }),
      project("upgrade", ["test/upgrade/*.test.ts"], { testTimeout: 600_000 }),
      project("writers", ["test/writers/*.test.ts"]),
      project("stack", ["test/stack/*.test.ts"], { exclude: ["test/stack/faults.test.ts"] }),
      project("faults", ["test/stack/faults.test.ts"], { testTimeout: 3_000_000 }),
    ],
    // The embedded engine is one per process, so workers are processes. Without `isolate`, a worker keeps its engine,
    // its modules and its migrated databases from file to file.
    pool: "forks",
    maxWorkers: "100%",
    testTimeout: 180_000,
    hookTimeout: 60_000,
    // Far from UTC, so that any reliance on the host's zone shows.
    env: { TZ: "America/New_York" },
  },
});
