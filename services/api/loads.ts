import { rm } from "node:fs/promises";
import { findManagedSource, listManagedSources } from "../../jobs/loads/runs.ts";
import { loadSnapshot, rollBack } from "../../jobs/loads/snapshots.ts";
import { computeVectors } from "../../jobs/loads/vectors.ts";
import { parseTimeOption } from "../../lib/time/instant.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";
import { findUpload } from "./uploads.ts";

export function loadRoutes(route: AddRoute, { project }: ApiOptions): void {
  const { sources, vectors } = project.config;

  route("GET /v1/loads", async () => ({ sources: await listManagedSources(project) }));

  route("POST /v1/snapshots/:name/loads", ({ params, body }) => {
    const source = findManagedSource(sources, "source", params.name);
    const { file: sent, as_of, known_at, force } = body;
    const times = { as_of, known_at, modified: sent?.modified };
    const [asOf, knownAt, modified] = Object.entries(times).map(([name, text]) =>
      text === undefined ? undefined : parseTimeOption(name, text),
    );
    const file = sent && { name: sent.name, path: findUpload(project, sent.upload, sent.name), modified };
    return (onProgress) =>
      loadSnapshot(project, source, { file, asOf, knownAt, force }, onProgress).finally(
        () => file && rm(file.path, { force: true }),
      );
  });

  route("POST /v1/snapshots/:name/rollbacks", ({ params, body }) => {
    const source = findManagedSource(sources, "source", params.name);
    return (onProgress) => rollBack(project, source, body.version, onProgress);
  });

  route("POST /v1/vectors/:name/runs", ({ params, body }) => {
    const vector = findManagedSource(vectors, "vector", params.name);
    return (onProgress) => computeVectors(project, vector, body.partial ? "partial" : "rebuild", onProgress);
  });
}
