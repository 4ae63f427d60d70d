import { defineConfig } from "vitest/config";

const project = (name, include, exclude = []) => ({ extends: true, test: { name, include, exclude } });

export default defineConfig({
  test: {
    projects: [
      project("node", ["test/**/*.test.ts"], ["test/browser/**", "test/stack/**"]),
      project("browser", ["test/browser/**/*.test.ts"]),
    ],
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
