import { randomBytes } from "node:crypto";
import { Registry } from "prom-client";
import { restore } from "../../jobs/backup/restore.ts";
import { importFiles } from "../../jobs/import/import.ts";
import { invocation } from "../../lib/invocation.ts";
import { createKeyring, LOCAL } from "../../lib/project/keyring.ts";
import { loadKeys } from "../../lib/project/keys.ts";
import type { Project } from "../../lib/project/project.ts";
import { audit } from "../../lib/store/audit.ts";
import { createFeatureService } from "../../services/features/service.ts";
import { createApp } from "../../services/server/app.ts";
import { DEFAULT_PORT } from "../options.ts";
import { createLog, warn } from "../output.ts";
import { type Backend, remoteBackend } from "./remote.ts";

/** Serves the API on loopback, to a key that only this process knows. Closing the backend closes the project. */
export async function localBackend(project: Project): Promise<Backend> {
  if (project.steady.isInDoubt())
    warn(`This machine's clock has jumped. \`${invocation()} clock\` shows what that means.`);
  const key = randomBytes(20).toString("hex");
  const log = createLog("error");
  const features = createFeatureService(project, log);
  const audited = (action: string): Promise<void> =>
    project.store.use("audit", (db) => audit(db, project.clock(), LOCAL, action));
  const app = await createApp({
    project,
    features,
    keyring: createKeyring(loadKeys(project.dataDir, project.env), key),
    log,
    registry: new Registry(),
    instance: "",
    site: () => `http://127.0.0.1:${DEFAULT_PORT}`,
    parts: { collector: false, api: true },
  });
  const remote = remoteBackend(await app.listen({ host: "127.0.0.1", port: 0 }), key);
  return {
    ...remote,
    // These two read the files in place, since an upload to this same process would only copy them.
    importFiles: (request, onProgress) =>
      audited("POST /v1/imports").then(() => importFiles(project, request, onProgress)),
    restore: (request, onProgress) =>
      restore(project, request, { actor: LOCAL, updater: features.updater, onProgress }),
    async close() {
      await remote.close();
      await app.close();
      await project.close();
    },
  };
}
