import type { FastifyInstance } from "fastify";
import { FILE_FORMATS } from "../../jobs/datasets/export.ts";
import { exportPerson } from "../../jobs/privacy/access.ts";
import { applyErasures } from "../../jobs/privacy/erase.ts";
import { exportLedger, LEDGER_FILE } from "../../jobs/privacy/ledger-file.ts";
import { requestErasure } from "../../jobs/privacy/request.ts";
import { applyRetention, planRetention } from "../../jobs/retention/retention.ts";
import { storageReport } from "../../jobs/retention/storage.ts";
import { ERASURES } from "../../lib/erasure/receipts.ts";
import { UserError } from "../../lib/user-error.ts";
import { eventSchemas, type JsonSchema } from "../../schemas/index.ts";
import { sendExport } from "../http/download.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { finishErasuresFirst } from "./erasure-gate.ts";
import { type ApiOptions, LIMIT, needs, object } from "./shapes.ts";

const MAX_USERS = 5000;
const ADMIN = "Needs the admin key.";
const userId = {
  ...(eventSchemas.impression.properties as Record<string, JsonSchema>).id,
  description: "The app's own id of the user.",
};
const { mediaType } = FILE_FORMATS.ndjson;

export function privacyRoutes(app: FastifyInstance, { project, authorize, features }: ApiOptions): void {
  const { store } = project;
  const onRequest = needs(authorize, "reader");
  finishErasuresFirst(app, project, features);

  app.post<{ Body: { user_ids: (string | number)[]; wait?: boolean } }>(
    "/v1/erasures",
    {
      onRequest: needs(authorize),
      schema: {
        summary: "Erase people",
        description: `${ADMIN} It answers with the receipt when that is verified, or with \`wait: false\` once it is recorded. \`matched\` is how many of the ids had any row.`,
        body: object(
          { user_ids: { type: "array", minItems: 1, maxItems: MAX_USERS, items: userId }, wait: { type: "boolean" } },
          ["user_ids"],
        ),
      },
    },
    (request, reply) =>
      replyWhenDone(request, reply, async (onProgress) => {
        const receipt = await requestErasure(project, request.body.user_ids, authorize(request, []).name);
        if (request.body.wait === false) return receipt;
        await features.flush();
        await applyErasures(project, features.updater, onProgress);
        return (await store.use("api", (db) => ERASURES.find(db, [receipt.id])))[0];
      }),
  );

  app.post(
    "/v1/erasures/runs",
    { onRequest: needs(authorize), schema: { summary: "Apply the pending erasures now", description: ADMIN } },
    (request, reply) =>
      replyWhenDone(request, reply, (onProgress) =>
        applyErasures(project, features.updater, onProgress).then(() => ({ pending: 0 })),
      ),
  );

  app.get<{ Querystring: { limit?: string } }>(
    "/v1/erasures",
    { onRequest, schema: { summary: "Receipts of erasures, newest first", querystring: object({ limit: LIMIT }) } },
    async ({ query }) => ({ erasures: await store.use("api", (db) => ERASURES.last(db, Number(query.limit ?? 100))) }),
  );

  app.get<{ Params: { id: string } }>(
    "/v1/erasures/:id",
    { onRequest, schema: { summary: "The receipt of an erasure" } },
    async ({ params }) => {
      const [receipt] = await store.use("api", (db) => ERASURES.find(db, [params.id]));
      if (receipt) return receipt;
      throw new UserError("not_found", "No erasure has this id.");
    },
  );

  app.get(
    "/v1/erasures/ledger",
    {
      onRequest: needs(authorize),
      schema: { summary: "Download the erasure ledger, for a restore", description: ADMIN },
    },
    async (_request, reply) => sendExport(reply, await exportLedger(project), LEDGER_FILE, mediaType),
  );

  // Not a GET, whose address would name the person in a proxy's log.
  app.post<{ Body: { user_id: string | number } }>(
    "/v1/access",
    {
      onRequest: needs(authorize),
      schema: {
        summary: "Download all that is held about a person",
        description: ADMIN,
        body: object({ user_id: userId }, ["user_id"]),
      },
    },
    async ({ body }, reply) => {
      await features.flush();
      return sendExport(reply, await exportPerson(project, body.user_id), "person.ndjson", mediaType);
    },
  );

  app.get("/v1/retention", { onRequest, schema: { summary: "The periods, and what is past them" } }, () =>
    store.use("api", (db) => planRetention(project, db)),
  );

  app.post<{ Body: { accept_shorter?: boolean } }>(
    "/v1/retention/runs",
    {
      onRequest: needs(authorize),
      schema: {
        summary: "Remove what is past its period now",
        description: ADMIN,
        body: object({ accept_shorter: { type: "boolean" } }),
      },
    },
    (request, reply) =>
      replyWhenDone(request, reply, (onProgress) =>
        applyRetention(project, features.updater, request.body.accept_shorter, onProgress),
      ),
  );

  app.get("/v1/storage", { onRequest, schema: { summary: "Bytes by table and by event, and in a year" } }, () =>
    storageReport(project),
  );
}
