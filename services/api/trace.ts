import { tail } from "../../jobs/trace/tail.ts";
import { trace } from "../../jobs/trace/trace.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

export function traceRoutes(route: AddRoute, { project }: ApiOptions): void {
  route("GET /v1/trace", ({ query }) => trace(project, query.impression_id));

  route("GET /v1/tail", ({ query }) => tail(project, { ...query, after: Number(query.after ?? 0) }));
}
