import { createWriteStream, existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { FastifyInstance } from "fastify";
import { v4 as uuid } from "uuid";
import { type ImportRequest, importFiles } from "../../jobs/import/import.ts";
import { type UndoRequest, undoImports } from "../../jobs/import/undo.ts";
import { Refusal } from "../../lib/refusal.ts";
import { listImports } from "../../lib/store/imports.ts";
import { DAY } from "../../lib/time/duration.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { type ApiOptions, needs, object, TEXT_FILE } from "./shapes.ts";

export type ImportBody = Omit<ImportRequest, "files"> & { files: { name: string; upload: string }[] };

const upload = { type: "string", pattern: "^[0-9a-f-]{36}$", description: "an id from POST /v1/uploads" };

export function importRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  const onRequest = needs(authorize);
  const pathOf = (id: string): string => join(project.scratchDir, `upload-${id}`);
  const discard = (path: string): Promise<void> => rm(path, { force: true });
  app.addContentTypeParser("application/octet-stream", (_request, _stream, done) => done(null));

  app.post(
    "/v1/uploads",
    {
      onRequest,
      schema: {
        summary: "Upload a file to import",
        description:
          "Needs the admin key. The body is application/octet-stream. It is kept for one import, or for a day.",
      },
    },
    async (request) => {
      if (request.body !== undefined) throw new Refusal("invalid", "Send the file as application/octet-stream");
      const id = uuid();
      try {
        await pipeline(request.raw, createWriteStream(pathOf(id)));
      } catch (error) {
        await discard(pathOf(id));
        throw error;
      }
      setTimeout(() => discard(pathOf(id)), DAY).unref();
      return { upload: id };
    },
  );

  app.get(
    "/v1/imports",
    { onRequest: needs(authorize, "reader"), schema: { summary: "List imports, newest first" } },
    async () => ({
      imports: await project.store.use("api", listImports),
    }),
  );

  app.post<{ Body: UndoRequest }>(
    "/v1/imports/undo",
    {
      onRequest,
      schema: {
        summary: "Withdraw imports from later revisions",
        description: "Needs the admin key. `imports` holds ids or file names; without it the latest is meant.",
        body: object({ imports: { type: "array", items: { type: "string" } }, dry_run: { type: "boolean" } }),
      },
    },
    (request, reply) =>
      replyWhenDone(request, reply, async (onProgress) => ({
        imports: await undoImports(project, request.body, onProgress),
      })),
  );

  app.post<{ Body: ImportBody }>(
    "/v1/imports",
    {
      onRequest,
      schema: {
        summary: "Import uploaded files, all at once or not at all",
        description: "Needs the admin key.",
        body: object(
          {
            files: {
              type: "array",
              minItems: 1,
              items: object({ name: { type: "string" }, upload }, ["name", "upload"]),
            },
            mapping: TEXT_FILE,
            format: { type: "string" },
            complete: { type: "boolean" },
            dry_run: { type: "boolean" },
          },
          ["files"],
        ),
      },
    },
    (request, reply) => {
      const files = request.body.files.map(({ name, upload }) => ({ name, path: pathOf(upload) }));
      const missing = files.find(({ path }) => !existsSync(path));
      if (missing) throw new Refusal("not_found", `The upload of ${missing.name} is gone. Upload it again.`);
      return replyWhenDone(request, reply, (onProgress) =>
        importFiles(project, { ...request.body, files }, onProgress).finally(() =>
          Promise.all(files.map(({ path }) => discard(path))),
        ),
      );
    },
  );
}
