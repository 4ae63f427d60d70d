import { applyRetention, planRetention } from "../../jobs/retention/retention.ts";
import { storageReport } from "../../jobs/retention/storage.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

export function retentionRoutes(route: AddRoute, { project, features }: ApiOptions): void {
  route("GET /v1/retention", () => project.store.use("api", (db) => planRetention(project, db)));

  route(
    "POST /v1/retention/runs",
    ({ body }) =>
      (onProgress) =>
        applyRetention(project, features.updater, body.accept_shorter, onProgress),
  );

  route("GET /v1/storage", () => storageReport(project));
}
