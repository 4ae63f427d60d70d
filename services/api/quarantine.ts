import type { FastifyInstance } from "fastify";
import { browseQuarantine, QUARANTINE_FILTERS, type QuarantineFilter } from "../../jobs/quarantine/browse.ts";
import { replayQuarantine } from "../../jobs/quarantine/replay.ts";
import { parseTimeRange } from "../../lib/time/instant.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { type ApiOptions, needs, object, RANGE, type RangeQuery, TEXT } from "./shapes.ts";

export type FilterQuery = Omit<QuarantineFilter, "from" | "to"> & RangeQuery;

const FILTER = { ...RANGE, ...Object.fromEntries(Object.keys(QUARANTINE_FILTERS).map((name) => [name, TEXT])) };
const limit = { type: "string", pattern: "^([0-9]{1,2}|1[0-9]{2}|200)$", description: "a number up to 200" };

const parseFilter = ({ from, to, ...rest }: FilterQuery): QuarantineFilter => ({
  ...rest,
  ...parseTimeRange({ from, to }),
});

export function quarantineRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  app.get<{ Querystring: FilterQuery & { limit?: string } }>(
    "/v1/quarantine",
    {
      onRequest: needs(authorize, "reader"),
      schema: { summary: "Rejected events, grouped and the newest", querystring: object({ ...FILTER, limit }) },
    },
    ({ query }) => browseQuarantine(project, parseFilter(query), Number(query.limit ?? 20)),
  );

  app.post<{ Body: FilterQuery & { dry_run?: boolean } }>(
    "/v1/quarantine/replays",
    {
      onRequest: needs(authorize),
      schema: {
        summary: "Store the rejected events that now pass the team schemas",
        description: "Needs the admin key.",
        body: object({ ...FILTER, dry_run: { type: "boolean" } }),
      },
    },
    (request, reply) => {
      const filter = parseFilter(request.body);
      return replyWhenDone(request, reply, (onProgress) =>
        replayQuarantine(project, filter, request.body.dry_run ?? false, onProgress),
      );
    },
  );
}
