import type { FastifyInstance } from "fastify";
import {
  type AttributeKey,
  type AttributeWrite,
  readAttributes,
  swapAttributes,
} from "../../jobs/settle/compare-and-swap.ts";
import { createWriteLimits } from "../http/rate-limit.ts";
import { senderAt } from "../http/sender.ts";
import { type ApiOptions, needs, object, TEXT } from "./shapes.ts";

const KEY = { entity: TEXT, key: { type: ["string", "integer"] } };

export function attributeRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  const onRequest = needs(authorize, "server");
  const limitOf = createWriteLimits(project);

  // A POST, so that no user id stands in a URL.
  app.post<{ Body: AttributeKey }>(
    "/v1/attributes/read",
    {
      onRequest,
      schema: {
        summary: "Read a key's attributes and their version",
        description: "Needs the server key.",
        body: object(KEY, ["entity", "key"]),
      },
    },
    ({ body }) => readAttributes(project, body),
  );

  app.post<{ Body: AttributeWrite }>(
    "/v1/attributes/write",
    {
      onRequest,
      schema: {
        summary: "Write attributes if they still have the version that was read",
        description: "Needs the server key. A stale version gets 409. With the same `id`, a retry counts once.",
        body: object(
          {
            ...KEY,
            values: { type: "object" },
            version: { type: "integer", minimum: 0 },
            id: TEXT,
            consent: { type: "boolean" },
          },
          ["entity", "key", "values", "version"],
        ),
      },
    },
    (request) => {
      const rate = limitOf(authorize(request, ["server"]), senderAt(request.ip));
      rate.check();
      rate.charge(1, Buffer.byteLength(JSON.stringify(request.body)));
      return swapAttributes(project, request.body);
    },
  );
}
