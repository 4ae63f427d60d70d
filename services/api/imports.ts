import { rm } from "node:fs/promises";
import type { FastifyInstance } from "fastify";
import { type ImportRequest, importFiles } from "../../jobs/import/import.ts";
import { type UndoRequest, undoImports } from "../../jobs/import/undo.ts";
import { listImports } from "../../lib/store/imports.ts";
import type { Part } from "../../lib/tabular/parts.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { type ApiOptions, needs, object, TEXT_FILE } from "./shapes.ts";
import { findUpload, UPLOAD } from "./uploads.ts";

export type ImportBody = Omit<ImportRequest, "files"> & { files: (Part & { upload: string })[] };

export function importRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  const onRequest = needs(authorize);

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
        description:
          "Needs the admin key. `ends_at` is the time up to which the files hold every outcome: by default, that of their " +
          "latest impression or outcome. `complete` says that they hold every outcome of their impressions. Files that follow each other " +
          "with the same `table` are parts of one, and `name=value` folders in a name are columns.",
        body: object(
          {
            files: {
              type: "array",
              minItems: 1,
              items: object({ name: { type: "string" }, table: { type: "string" }, upload: UPLOAD }, [
                "name",
                "upload",
              ]),
            },
            mapping: TEXT_FILE,
            format: { type: "string" },
            complete: { type: "boolean" },
            ends_at: { type: "string" },
            allow_lookalikes: { type: "boolean" },
            dry_run: { type: "boolean" },
          },
          ["files"],
        ),
      },
    },
    (request, reply) => {
      const files = request.body.files.map(({ upload, ...part }) => ({
        ...part,
        path: findUpload(project, upload, part.name),
      }));
      return replyWhenDone(request, reply, (onProgress) =>
        importFiles(project, { ...request.body, files }, onProgress).finally(() =>
          Promise.all(files.map(({ path }) => rm(path, { force: true }))),
        ),
      );
    },
  );
}
