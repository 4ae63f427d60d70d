import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/temp-folder.ts",
    // The embedded engine is one per process, so each file gets a process.
    pool: "forks",
    maxWorkers: "100%",
    testTimeout: 120_000,
    hookTimeout: 60_000,
    // Far from UTC, so that any reliance on the host's zone shows.
    env: { TZ: "America/New_York" },
  },
});
