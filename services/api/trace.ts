import type { FastifyInstance } from "fastify";
import { TAIL_STATUSES, type TailQuery, tail } from "../../jobs/trace/tail.ts";
import { trace } from "../../jobs/trace/trace.ts";
import { type ApiOptions, needs, object, TEXT, WHOLE_NUMBER } from "./shapes.ts";

export function traceRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  const onRequest = needs(authorize, "reader");

  // Not in the path: an id may be any text, such as `..`.
  app.get<{ Querystring: { impression_id: string } }>(
    "/v1/trace",
    {
      onRequest,
      schema: {
        summary: "What the model saw, what happened next, and why each dataset labels it so",
        querystring: object({ impression_id: { ...TEXT, minLength: 1 } }, ["impression_id"]),
      },
    },
    ({ query }) => trace(project, query.impression_id),
  );

  app.get<{ Querystring: Omit<TailQuery, "after"> & { after?: string } }>(
    "/v1/tail",
    {
      onRequest,
      schema: {
        summary: "The latest events, accepted or not",
        description:
          "Pass the `position` of one answer as `after` in the next. `entries` has the newest 100 of each status, and `counts` counts them all.",
        querystring: object({
          after: WHOLE_NUMBER,
          status: { ...TEXT, enum: [...TAIL_STATUSES] },
          type: TEXT,
          app_version: TEXT,
          user_id: TEXT,
        }),
      },
    },
    ({ query }) => tail(project, { ...query, after: Number(query.after ?? 0) }),
  );
}
