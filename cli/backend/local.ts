import { randomBytes } from "node:crypto";
import { Registry } from "prom-client";
import { restore } from "../../jobs/backup/restore.ts";
import { importFiles } from "../../jobs/import/import.ts";
import type { Project } from "../../lib/project/project.ts";
import { createFeatureService } from "../../services/features/service.ts";
import { createApp } from "../../services/server/app.ts";
import { DEFAULT_PORT } from "../options.ts";
import { createLog } from "../output.ts";
import { type Backend, remoteBackend } from "./remote.ts";

/** Serves the API on loopback, to a key that only this process knows. It closes the project. */
export async function localBackend(project: Project): Promise<Backend> {
  const key = randomBytes(20).toString("hex");
  const log = createLog("error");
  const app = await createApp({
    project,
    features: createFeatureService(project, log),
    roleOf: (sent) => (sent === key ? "admin" : undefined),
    log,
    registry: new Registry(),
    instance: "",
    site: () => `http://127.0.0.1:${DEFAULT_PORT}`,
    parts: { collector: false, api: true },
  });
  const remote = remoteBackend(await app.listen({ host: "127.0.0.1", port: 0 }), key);
  return {
    ...remote,
    // An upload would only copy the files.
    importFiles: (request, onProgress) => importFiles(project, request, onProgress),
    restore: (file, onProgress) => restore(project, file, onProgress),
    async close() {
      await remote.close();
      await app.close();
      await project.close();
    },
  };
}
