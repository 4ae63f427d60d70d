import { resolve } from "node:path";
import type { FastifyInstance } from "fastify";
import { invocation } from "../../lib/invocation.ts";
import { type ApiOptions, needs } from "./shapes.ts";

/** How a command reaches this server's store, from the folder in which the server was started. */
export interface CommandLine {
  /** Quoted for a shell. */
  program: string;
  data: string;
}

export function commandRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  app.get(
    "/v1/command",
    { onRequest: needs(authorize, "reader"), schema: { summary: "How to run commands on this server's machine" } },
    (): CommandLine => ({ program: invocation(), data: resolve(project.dataDir) }),
  );
}
