import { rm } from "node:fs/promises";
import type { FastifyInstance } from "fastify";
import { streamBackup } from "../../jobs/backup/backup.ts";
import { restore } from "../../jobs/backup/restore.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { type ApiOptions, needs, object } from "./shapes.ts";
import { findUpload, UPLOAD } from "./uploads.ts";

export function backupRoutes(app: FastifyInstance, { project, authorize, features }: ApiOptions): void {
  const onRequest = needs(authorize);

  app.get(
    "/v1/backup",
    {
      onRequest,
      schema: {
        summary: "Download a backup of the whole store",
        description: "Needs the admin key. The tar file also holds the hashing secret and the keys.",
      },
    },
    async (_request, reply) => reply.type("application/x-tar").send(await streamBackup(project)),
  );

  app.post<{ Body: { upload: string; erasures?: string; without_erasures?: boolean } }>(
    "/v1/restores",
    {
      onRequest,
      schema: {
        summary: "Restore an uploaded backup into a store that holds no events",
        description: "Needs the admin key. `erasures` is an upload of the current erasure ledger.",
        body: object({ upload: UPLOAD, erasures: UPLOAD, without_erasures: { type: "boolean" } }, ["upload"]),
      },
    },
    (request, reply) => {
      const { upload, erasures: ledger, without_erasures } = request.body;
      const [file, erasures] = [
        findUpload(project, upload, "the backup"),
        ledger && findUpload(project, ledger, "the ledger"),
      ];
      const actor = authorize(request, []).name;
      return replyWhenDone(request, reply, (onProgress) =>
        restore(
          project,
          { file, erasures, without_erasures },
          { actor, updater: features.updater, onProgress },
        ).finally(() => Promise.all([file, erasures ?? file].map((path) => rm(path, { force: true })))),
      );
    },
  );
}
