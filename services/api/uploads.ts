import { createWriteStream, existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { v4 as uuid } from "uuid";
import type { Project } from "../../lib/project/project.ts";
import { DAY } from "../../lib/time/duration.ts";
import { UserError } from "../../lib/user-error.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

const pathOf = ({ scratchDir }: Project, id: string): string => join(scratchDir, `upload-${id}`);

/** The caller removes the file. */
export function findUpload(project: Project, id: string, name: string): string {
  if (existsSync(pathOf(project, id))) return pathOf(project, id);
  throw new UserError("not_found", `The upload of ${name} is gone, or went to another API process. Upload it again.`);
}

export function uploadRoutes(route: AddRoute, { app, project }: ApiOptions): void {
  app.addContentTypeParser("application/octet-stream", (_request, _stream, done) => done(null));

  route("POST /v1/uploads", async (request) => {
    if (request.body !== undefined) throw new UserError("invalid", "Send the file as application/octet-stream");
    const id = uuid();
    const discard = (): Promise<void> => rm(pathOf(project, id), { force: true });
    try {
      await pipeline(request.raw, createWriteStream(pathOf(project, id)));
    } catch (error) {
      await discard();
      throw error;
    }
    setTimeout(discard, DAY).unref();
    return { upload: id };
  });
}
