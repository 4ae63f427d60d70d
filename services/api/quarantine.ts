import { browseQuarantine, type QuarantineFilter } from "../../jobs/quarantine/browse.ts";
import { replayQuarantine } from "../../jobs/quarantine/replay.ts";
import { parseTimeRange } from "../../lib/time/instant.ts";
import type { BodyOf } from "../../schemas/api/calls.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

const parseFilter = ({ from, to, ...rest }: BodyOf<"POST /v1/quarantine/replays">): QuarantineFilter => ({
  ...rest,
  ...parseTimeRange({ from, to }),
});

export function quarantineRoutes(route: AddRoute, { project }: ApiOptions): void {
  route("GET /v1/quarantine", ({ query }) => browseQuarantine(project, parseFilter(query), Number(query.limit ?? 20)));

  route("POST /v1/quarantine/replays", ({ body }) => {
    const filter = parseFilter(body);
    return (onProgress) => replayQuarantine(project, filter, body.dry_run ?? false, onProgress);
  });
}
