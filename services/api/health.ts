import { notify, pingHeartbeat } from "../../jobs/alerts/notify.ts";
import { fieldReport } from "../../jobs/health/field-report.ts";
import { healthReport } from "../../jobs/health/report.ts";
import { checkHealth } from "../../jobs/monitor/health.ts";
import { parseTimeRange } from "../../lib/time/instant.ts";
import type { AddRoute } from "../http/routes.ts";
import { readAlertList } from "./alerts.ts";
import type { ApiOptions } from "./options.ts";

export function healthRoutes(route: AddRoute, { project, site }: ApiOptions): void {
  route("GET /v1/health", (request) => {
    const { from, to, by, show, hours, ...where } = request.query;
    const query = { ...parseTimeRange({ from, to }), by, show, where, hours: hours === "true" };
    return (onProgress) => healthReport(project, query, onProgress);
  });

  route("GET /v1/health/fields", (request) => {
    const query = { ...parseTimeRange(request.query), by: request.query.by };
    return (onProgress) => fieldReport(project, query, onProgress);
  });

  route("POST /v1/health/runs", ({ body, log }) => async (onProgress) => {
    await checkHealth(project, onProgress);
    if (body.notify) {
      await notify(project, site());
      const failure = await pingHeartbeat(project);
      if (failure) log.error(`The heartbeat failed. ${failure}`);
    }
    return readAlertList(project, site());
  });
}
