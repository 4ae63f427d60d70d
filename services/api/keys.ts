import { mirrorLedger } from "../../jobs/privacy/ledger-file.ts";
import { readAudit } from "../../lib/store/audit.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

export function keyRoutes(route: AddRoute, { project, keyring }: ApiOptions): void {
  const { store, clock } = project;

  route("GET /v1/keys", async () => ({ keys: await store.use("keys", keyring.list) }));

  route("POST /v1/keys/:name", ({ params, body }) =>
    store.withMutex("keys", () => store.use("keys", (db) => keyring.add(db, { ...params, ...body }, clock()))),
  );

  route("POST /v1/keys/:name/revocation", async ({ params }) => {
    const revoked = await store.use("keys", (db) => keyring.revoke(db, params.name, clock()));
    await mirrorLedger(project);
    return revoked;
  });

  route("GET /v1/audit", async ({ query }) => ({
    entries: await store.use("audit", (db) => readAudit(db, Number(query.limit ?? 100))),
  }));
}
