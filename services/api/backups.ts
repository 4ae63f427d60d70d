import { rm } from "node:fs/promises";
import type { FastifyInstance } from "fastify";
import { streamBackup } from "../../jobs/backup/backup.ts";
import { restore } from "../../jobs/backup/restore.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { type ApiOptions, needs, object } from "./shapes.ts";
import { findUpload, UPLOAD } from "./uploads.ts";

export function backupRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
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

  app.post<{ Body: { upload: string } }>(
    "/v1/restores",
    {
      onRequest,
      schema: {
        summary: "Restore an uploaded backup into a store that holds no events",
        description: "Needs the admin key.",
        body: object({ upload: UPLOAD }, ["upload"]),
      },
    },
    (request, reply) => {
      const file = findUpload(project, request.body.upload, "the backup");
      return replyWhenDone(request, reply, (onProgress) =>
        restore(project, file, onProgress).finally(() => rm(file, { force: true })),
      );
    },
  );
}
