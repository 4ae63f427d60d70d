import { listAlerts } from "../../jobs/alerts/describe.ts";
import { testReceivers } from "../../jobs/alerts/notify.ts";
import { listSilences, silence } from "../../jobs/alerts/silence.ts";
import type { Project } from "../../lib/project/project.ts";
import type { AlertList } from "../../schemas/types/api.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

export const readAlertList = (project: Project, site: string): Promise<AlertList> =>
  project.store.use("api", async (db) => ({
    alerts: await listAlerts(project, db, site),
    silences: await listSilences(project, db),
    receivers: (project.config.alerts.receivers ?? []).map(({ name }) => name),
  }));

export function alertRoutes(route: AddRoute, { project, site }: ApiOptions): void {
  route("GET /v1/alerts", () => readAlertList(project, site()));

  route("POST /v1/alerts/silences", ({ body }) => silence(project, body));

  route("POST /v1/alerts/tests", async ({ body }) => ({ tests: await testReceivers(project, site(), body.receiver) }));
}
