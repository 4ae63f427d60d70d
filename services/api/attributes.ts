import { readAttributes, swapAttributes } from "../../jobs/settle/attributes.ts";
import { createWriteLimits } from "../http/rate-limit.ts";
import type { AddRoute } from "../http/routes.ts";
import { senderAt } from "../http/sender.ts";
import type { ApiOptions } from "./options.ts";

export function attributeRoutes(route: AddRoute, { project, authorize }: ApiOptions): void {
  const limitOf = createWriteLimits(project);

  route("POST /v1/attributes/read", ({ body }) => readAttributes(project, body));

  route("POST /v1/attributes/write", (request) => {
    const rate = limitOf(authorize(request, ["server"]), senderAt(request.ip));
    rate.check();
    rate.charge(1, Buffer.byteLength(JSON.stringify(request.body)));
    return swapAttributes(project, request.body);
  });
}
