import { move, transferableSymbol, valueSymbol, workerData } from "piscina";
import { compileTeamSchema } from "../../lib/events/team-schemas.ts";
import { createUserHash } from "../../lib/events/user-hash.ts";
import { createChunkMapper, type Task } from "./map-chunk.ts";
import type { ThreadSetup } from "./pool.ts";

// The entry point of each thread of the pool, which calls the default export for each task.

const { setup, config, teamSchemas, secret }: ThreadSetup = workerData;

const map = createChunkMapper(setup, {
  config: { ...config, teamSchemas: teamSchemas.map((entry) => compileTeamSchema(entry, "")) },
  hashUser: createUserHash(secret, config.userIds),
});

export default function mapAndMove(task: Task): unknown {
  const mapped = map(task);
  const buffers = [...mapped.lines.ready, ...mapped.lines.unnumbered].map(({ bytes }) => bytes.buffer);
  return move({ [transferableSymbol]: buffers, [valueSymbol]: mapped } as never);
}
