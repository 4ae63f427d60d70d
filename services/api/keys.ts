import type { FastifyInstance } from "fastify";
import { mirrorLedger } from "../../jobs/privacy/ledger-file.ts";
import type { Caller } from "../../lib/project/keyring.ts";
import { ROLES } from "../../lib/project/keys.ts";
import { readAudit } from "../../lib/store/audit.ts";
import { type ApiOptions, LIMIT, needs, object } from "./shapes.ts";

const name = { type: "string", pattern: "^[a-z][a-z0-9_-]{0,63}$", description: "lower-case letters, digits, - and _" };
const ADMIN = "Needs the admin key.";

export function keyRoutes(app: FastifyInstance, { project, authorize, keyring }: ApiOptions): void {
  const { store, clock } = project;
  const onRequest = needs(authorize);

  app.get(
    "/v1/keys",
    { onRequest, schema: { summary: "List the keys' names and roles", description: ADMIN } },
    async () => ({
      keys: await store.use("keys", keyring.list),
    }),
  );

  app.post<{ Params: { name: string }; Body: Pick<Caller, "role"> }>(
    "/v1/keys/:name",
    {
      onRequest,
      schema: {
        summary: "Add a key",
        description: `${ADMIN} This answer is the only place that shows it.`,
        params: object({ name }),
        body: object({ role: { type: "string", enum: ROLES } }, ["role"]),
      },
    },
    ({ params, body }) =>
      store.withMutex("keys", () => store.use("keys", (db) => keyring.add(db, { ...params, ...body }, clock()))),
  );

  app.post<{ Params: { name: string } }>(
    "/v1/keys/:name/revocation",
    { onRequest, schema: { summary: "Revoke a key", description: ADMIN, params: object({ name }) } },
    async ({ params }) => {
      const revoked = await store.use("keys", (db) => keyring.revoke(db, params.name, clock()));
      await mirrorLedger(project);
      return revoked;
    },
  );

  app.get<{ Querystring: { limit?: string } }>(
    "/v1/audit",
    {
      onRequest,
      schema: {
        summary: "Pulls and admin actions, newest first",
        description: ADMIN,
        querystring: object({ limit: LIMIT }),
      },
    },
    async ({ query }) => ({ entries: await store.use("audit", (db) => readAudit(db, Number(query.limit ?? 100))) }),
  );
}
