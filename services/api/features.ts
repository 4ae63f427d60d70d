import { findRevision, parseDatasetName } from "../../jobs/datasets/catalog.ts";
import { checkFeatureHealth, featureReport } from "../../jobs/monitor/features.ts";
import { stalenessImpact } from "../../jobs/monitor/staleness-impact.ts";
import { watchWithheld } from "../../jobs/privacy/withheld.ts";
import { markRewritten } from "../../jobs/settle/batch.ts";
import { UserError } from "../../lib/user-error.ts";
import { withoutErased } from "../features/without-erased.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

export function featureRoutes(route: AddRoute, { app, project, features }: ApiOptions): void {
  const { store, config } = project;
  const readWithoutErased = withoutErased(project, features.read);
  if (config.features.length > 0) app.addHook("onClose", watchWithheld(project));

  route("POST /v1/features/read", ({ body }) => {
    const limit = config.limits.read_entities;
    if (body.entities.length <= limit) return readWithoutErased(body);
    throw new UserError(
      "too_large",
      `The read has ${body.entities.length} entities, and the limit is ${limit}. Split it.`,
    );
  });

  route("GET /v1/features", () => featureReport(project));

  route("POST /v1/features/runs", () => async (onProgress) => {
    await features.flush();
    await checkFeatureHealth(project, onProgress);
    return featureReport(project);
  });

  route("POST /v1/features/reloads", async () => ({ position: (await markRewritten(store)).position }));

  route("GET /v1/features/worth", ({ query }) =>
    store.use("features", async (db) => {
      const revision = await findRevision(db, config.datasets, parseDatasetName(query.dataset));
      return { comparisons: await stalenessImpact(db, revision) };
    }),
  );
}
