import type { FastifyInstance } from "fastify";
import { type ListedAlert, listAlerts } from "../../jobs/alerts/describe.ts";
import { testReceivers } from "../../jobs/alerts/notify.ts";
import { listSilences, type SilenceRequest, type SilenceView, silence } from "../../jobs/alerts/silence.ts";
import type { Project } from "../../lib/project/project.ts";
import { type ApiOptions, needs, object, TEXT } from "./shapes.ts";

export interface AlertList {
  alerts: ListedAlert[];
  silences: SilenceView[];
  receivers: string[];
}

export const readAlertList = (project: Project, site: string): Promise<AlertList> =>
  project.store.use("api", async (db) => ({
    alerts: await listAlerts(project, db, site),
    silences: await listSilences(project, db),
    receivers: (project.config.alerts.receivers ?? []).map(({ name }) => name),
  }));

export function alertRoutes(app: FastifyInstance, { project, authorize, site }: ApiOptions): void {
  app.get(
    "/v1/alerts",
    {
      onRequest: needs(authorize, "reader"),
      schema: { summary: "List the alerts that fire or resolved in the last 30 days" },
    },
    () => readAlertList(project, site()),
  );

  app.post<{ Body: SilenceRequest }>(
    "/v1/alerts/silences",
    {
      onRequest: needs(authorize),
      schema: {
        summary: "Silence an alert or a rule",
        description:
          "Needs the admin key. `alert` is a rule, or the id of an alert or a silence. `for` is a duration, and 0s lifts a silence.",
        body: object({ alert: TEXT, for: TEXT, reason: { ...TEXT, maxLength: 1000 } }, ["alert", "for"]),
      },
    },
    ({ body }) => silence(project, body),
  );

  app.post<{ Body: { receiver?: string } }>(
    "/v1/alerts/tests",
    {
      onRequest: needs(authorize),
      schema: { summary: "Send a test alert", description: "Needs the admin key.", body: object({ receiver: TEXT }) },
    },
    async ({ body }) => ({ tests: await testReceivers(project, site(), body.receiver) }),
  );
}
