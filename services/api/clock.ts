import type { FastifyInstance } from "fastify";
import { settleUpToNow } from "../../jobs/settle/settle.ts";
import { type ApiOptions, needs } from "./shapes.ts";

export function clockRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  const { steady } = project;

  app.get(
    "/v1/clock",
    { onRequest: needs(authorize, "reader"), schema: { summary: "Joinery's time, the machine's, and any jump" } },
    () => steady.status(),
  );

  app.post(
    "/v1/clock/acceptances",
    {
      onRequest: needs(authorize),
      schema: {
        summary: "Take the machine's clock to be right",
        description:
          "Needs the admin key. Retention and builds go on, and events that were stamped in the future are corrected.",
      },
    },
    async () => {
      await steady.accept();
      await settleUpToNow(project);
      return steady.status();
    },
  );
}
