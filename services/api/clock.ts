import { settleUpToNow } from "../../jobs/settle/settle.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

export function clockRoutes(route: AddRoute, { project }: ApiOptions): void {
  const { steady } = project;

  route("GET /v1/clock", () => steady.status());

  route("POST /v1/clock/acceptances", async () => {
    await steady.accept();
    await settleUpToNow(project);
    return steady.status();
  });
}
