import { rm } from "node:fs/promises";
import type { FastifyInstance } from "fastify";
import { findManagedSource, listManagedSources } from "../../jobs/loads/runs.ts";
import { loadSnapshot, rollBack } from "../../jobs/loads/snapshots.ts";
import { computeVectors } from "../../jobs/loads/vectors.ts";
import { parseTimeOption } from "../../lib/time/instant.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { type ApiOptions, needs, object, TEXT } from "./shapes.ts";
import { findUpload, UPLOAD } from "./uploads.ts";

export interface LoadBody {
  file?: { name: string; upload: string; modified?: string };
  as_of?: string;
  known_at?: string;
  force?: boolean;
}

type Named<Body> = { Params: { name: string }; Body: Body };

export function loadRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  const { sources, vectors } = project.config;
  const forAdmin = (summary: string, body: Parameters<typeof object>[0]): object => ({
    onRequest: needs(authorize),
    schema: { summary, description: "Needs the admin key.", body: object(body) },
  });

  app.get(
    "/v1/loads",
    {
      onRequest: needs(authorize, "reader"),
      schema: { summary: "Snapshots and vectors, with their latest versions and runs" },
    },
    async () => ({ sources: await listManagedSources(project) }),
  );

  app.post<Named<LoadBody>>(
    "/v1/snapshots/:name/loads",
    forAdmin("Load a snapshot now", {
      file: object(
        { name: TEXT, upload: UPLOAD, modified: { ...TEXT, description: "when the file was last changed" } },
        ["name", "upload"],
      ),
      as_of: TEXT,
      known_at: TEXT,
      force: { type: "boolean" },
    }),
    (request, reply) => {
      const source = findManagedSource(sources, "source", request.params.name);
      const { file: sent, as_of, known_at, force } = request.body;
      const times = { as_of, known_at, modified: sent?.modified };
      const [asOf, knownAt, modified] = Object.entries(times).map(([name, text]) =>
        text === undefined ? undefined : parseTimeOption(name, text),
      );
      const file = sent && { name: sent.name, path: findUpload(project, sent.upload, sent.name), modified };
      return replyWhenDone(request, reply, (onProgress) =>
        loadSnapshot(project, source, { file, asOf, knownAt, force }, onProgress).finally(
          () => file && rm(file.path, { force: true }),
        ),
      );
    },
  );

  app.post<Named<{ version?: number }>>(
    "/v1/snapshots/:name/rollbacks",
    forAdmin("Serve an earlier version of a snapshot again", { version: { type: "integer", minimum: 1 } }),
    (request, reply) => {
      const source = findManagedSource(sources, "source", request.params.name);
      return replyWhenDone(request, reply, (onProgress) => rollBack(project, source, request.body.version, onProgress));
    },
  );

  app.post<Named<{ partial?: boolean }>>(
    "/v1/vectors/:name/runs",
    forAdmin("Compute every vector now, or those whose inputs changed", { partial: { type: "boolean" } }),
    (request, reply) => {
      const vector = findManagedSource(vectors, "vector", request.params.name);
      return replyWhenDone(request, reply, (onProgress) =>
        computeVectors(project, vector, request.body.partial ? "partial" : "rebuild", onProgress),
      );
    },
  );
}
