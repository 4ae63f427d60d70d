import type { FastifyInstance } from "fastify";
import { DIMENSIONS } from "../../jobs/health/counts.ts";
import { healthReport } from "../../jobs/health/report.ts";
import { parseTimeRange } from "../../lib/time/instant.ts";
import { type ApiOptions, needs, object, RANGE } from "./shapes.ts";

export function healthRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  app.get<{ Querystring: { from?: string; to?: string; by?: string } }>(
    "/v1/health",
    {
      onRequest: needs(authorize, "reader"),
      schema: {
        summary: "Counts and match rates, in total and by the UTC day received",
        querystring: object({ ...RANGE, by: { type: "string", description: `One of ${DIMENSIONS.join(", ")}.` } }),
      },
    },
    ({ query }) => healthReport(project, { ...parseTimeRange(query), by: query.by }),
  );
}
