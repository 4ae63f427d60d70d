import { rm } from "node:fs/promises";
import { streamBackup } from "../../jobs/backup/backup.ts";
import { restore } from "../../jobs/backup/restore.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";
import { findUpload } from "./uploads.ts";

export function backupRoutes(route: AddRoute, { project, authorize, features }: ApiOptions): void {
  route("GET /v1/backup", async (_request, reply) => reply.type("application/x-tar").send(await streamBackup(project)));

  route("POST /v1/restores", (request) => {
    const { upload, erasures: ledger, without_erasures } = request.body;
    const file = findUpload(project, upload, "the backup");
    const erasures = ledger && findUpload(project, ledger, "the ledger");
    const actor = authorize(request, []).name;
    return (onProgress) =>
      restore(project, { file, erasures, without_erasures }, { actor, updater: features.updater, onProgress }).finally(
        () => Promise.all([file, erasures ?? file].map((path) => rm(path, { force: true }))),
      );
  });
}
