import { workerData } from "piscina";
import { compileTeamSchema } from "../../lib/events/team-schemas.ts";
import { createUserHash } from "../../lib/events/user-hash.ts";
import { createChunkMapper } from "./map-chunk.ts";
import type { ThreadSetup } from "./pool.ts";

// The entry point of each thread of the pool, which calls the default export for each task.

const { setup, config, teamSchemas, secret }: ThreadSetup = workerData;

export default createChunkMapper(setup, {
  config: { ...config, teamSchemas: teamSchemas.map((entry) => compileTeamSchema(entry, "")) },
  hashUser: createUserHash(secret, config.userIds),
});
