import type { FastifyInstance } from "fastify";
import { findRevision, parseDatasetName } from "../../jobs/datasets/catalog.ts";
import { checkFeatureHealth, featureReport } from "../../jobs/monitor/features.ts";
import { stalenessImpact } from "../../jobs/monitor/staleness-impact.ts";
import { watchWithheld } from "../../jobs/privacy/withheld.ts";
import { markRewritten } from "../../jobs/settle/batch.ts";
import { UserError } from "../../lib/user-error.ts";
import { readSchema } from "../../schemas/index.ts";
import type { FeatureRead } from "../../schemas/types/read.ts";
import { withoutErased } from "../features/without-erased.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { type ApiOptions, needs, object, TEXT } from "./shapes.ts";

export function featureRoutes(app: FastifyInstance, { project, authorize, features }: ApiOptions): void {
  const { store, config } = project;
  const onRequest = needs(authorize, "reader");
  const readWithoutErased = withoutErased(project, features.read);
  if (config.features.length > 0) app.addHook("onClose", watchWithheld(project));

  app.post<{ Body: FeatureRead }>(
    "/v1/features/read",
    {
      onRequest: needs(authorize, "server"),
      schema: {
        summary: "Read features, each with its age and status",
        description: "Needs the server key.",
        body: readSchema,
      },
    },
    ({ body }) => {
      const most = config.limits.read_entities;
      if (body.entities.length <= most) return readWithoutErased(body);
      throw new UserError(
        "too_large",
        `The read has ${body.entities.length} entities, and the limit is ${most}. Split it.`,
      );
    },
  );

  app.get("/v1/features", { onRequest, schema: { summary: "Freshness and parity, as last checked" } }, () =>
    featureReport(project),
  );

  app.post(
    "/v1/features/runs",
    { onRequest, schema: { summary: "Check freshness and parity now" } },
    (request, reply) =>
      replyWhenDone(request, reply, async (onProgress) => {
        await features.flush();
        await checkFeatureHealth(project, onProgress);
        return featureReport(project);
      }),
  );

  app.post(
    "/v1/features/reloads",
    {
      onRequest: needs(authorize),
      schema: { summary: "Have every online store load itself again", description: "Needs the admin key." },
    },
    async () => ({ position: (await markRewritten(store)).position }),
  );

  app.get<{ Querystring: { dataset: string } }>(
    "/v1/features/worth",
    {
      onRequest,
      schema: {
        summary: "Label rates of requests that fell back, beside comparable ones",
        querystring: object({ dataset: TEXT }, ["dataset"]),
      },
    },
    ({ query }) =>
      store.use("features", async (db) => ({
        comparisons: await stalenessImpact(
          db,
          await findRevision(db, config.datasets, parseDatasetName(query.dataset)),
        ),
      })),
  );
}
