import { resolve } from "node:path";
import { invocation } from "../../lib/invocation.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

export function commandRoutes(route: AddRoute, { project }: ApiOptions): void {
  route("GET /v1/command", () => ({ program: invocation(), data: resolve(project.dataDir) }));
}
