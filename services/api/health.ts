import type { FastifyInstance } from "fastify";
import { notify, pingHeartbeat } from "../../jobs/alerts/notify.ts";
import { DIMENSIONS, type Dimension } from "../../jobs/health/counts.ts";
import { FIELD_SLICES, fieldReport } from "../../jobs/health/field-report.ts";
import { healthReport } from "../../jobs/health/report.ts";
import { checkHealth } from "../../jobs/monitor/health.ts";
import { NONE } from "../../lib/alerts/slice.ts";
import { parseTimeRange } from "../../lib/time/instant.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { readAlertList } from "./alerts.ts";
import { type ApiOptions, FLAG, needs, object, RANGE, type RangeQuery } from "./shapes.ts";

const oneOf = (names: readonly string[]): { type: string; description: string } => ({
  type: "string",
  description: `One of ${names.join(", ")}.`,
});

const FILTER = { type: "string", description: `Only events with this value, or with ${NONE} those that have none.` };

export function healthRoutes(app: FastifyInstance, { project, authorize, site }: ApiOptions): void {
  const onRequest = needs(authorize, "reader");

  app.get<{ Querystring: RangeQuery & Partial<Record<Dimension | "by" | "show" | "hours", string>> }>(
    "/v1/health",
    {
      onRequest,
      schema: {
        summary: "Counts and match rates, in total and by the UTC day or hour received",
        querystring: object({
          ...RANGE,
          by: oneOf(DIMENSIONS),
          show: { type: "string", description: "A value of `by` to list first, with its history." },
          hours: FLAG,
          ...Object.fromEntries(DIMENSIONS.map((name) => [name, FILTER])),
        }),
      },
    },
    (request, reply) => {
      const { from, to, by, show, hours, ...where } = request.query;
      const query = { ...parseTimeRange({ from, to }), by, show, where, hours: hours === "true" };
      return replyWhenDone(request, reply, (onProgress) => healthReport(project, query, onProgress));
    },
  );

  app.get<{ Querystring: RangeQuery & { by?: string } }>(
    "/v1/health/fields",
    {
      onRequest,
      schema: {
        summary: "Missing values and drift by field, arrival delay and clock skew",
        querystring: object({ ...RANGE, by: oneOf(FIELD_SLICES) }),
      },
    },
    (request, reply) => {
      const query = { ...parseTimeRange(request.query), by: request.query.by };
      return replyWhenDone(request, reply, (onProgress) => fieldReport(project, query, onProgress));
    },
  );

  app.post<{ Body: { notify?: boolean } }>(
    "/v1/health/runs",
    {
      onRequest,
      schema: {
        summary: "Run the health job now, and list the alerts",
        description: "With `notify`, it also tells the receivers and pings the heartbeat, as a server does by itself.",
        body: object({ notify: { type: "boolean" } }),
      },
    },
    (request, reply) =>
      replyWhenDone(request, reply, async (onProgress) => {
        await checkHealth(project, onProgress);
        if (request.body.notify) {
          await notify(project, site());
          const failure = await pingHeartbeat(project);
          if (failure) request.log.error(`The heartbeat failed. ${failure}`);
        }
        return readAlertList(project, site());
      }),
  );
}
