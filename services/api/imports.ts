import { rm } from "node:fs/promises";
import { importFiles } from "../../jobs/import/import.ts";
import { undoImports } from "../../jobs/import/undo.ts";
import { listImports } from "../../lib/store/imports.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";
import { findUpload } from "./uploads.ts";

export function importRoutes(route: AddRoute, { project }: ApiOptions): void {
  route("GET /v1/imports", async () => ({ imports: await project.store.use("api", listImports) }));

  route("POST /v1/imports/undo", ({ body }) => async (onProgress) => ({
    imports: await undoImports(project, body, onProgress),
  }));

  route("POST /v1/imports", ({ body }) => {
    const files = body.files.map(({ upload, ...part }) => ({ ...part, path: findUpload(project, upload, part.name) }));
    return (onProgress) =>
      importFiles(project, { ...body, files }, onProgress).finally(() =>
        Promise.all(files.map(({ path }) => rm(path, { force: true }))),
      );
  });
}
