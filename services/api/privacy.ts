import { FILE_FORMATS } from "../../jobs/datasets/export.ts";
import { exportPerson } from "../../jobs/privacy/access.ts";
import { applyErasures } from "../../jobs/privacy/erase.ts";
import { exportLedger, LEDGER_FILE } from "../../jobs/privacy/ledger-file.ts";
import { requestErasure } from "../../jobs/privacy/request.ts";
import { ERASURES } from "../../lib/erasure/receipts.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Receipt } from "../../schemas/types/api.ts";
import { sendExport } from "../http/download.ts";
import type { AddRoute } from "../http/routes.ts";
import type { ApiOptions } from "./options.ts";

const { mediaType } = FILE_FORMATS.ndjson;

export function privacyRoutes(route: AddRoute, { project, authorize, features }: ApiOptions): void {
  const { store } = project;

  async function findReceipt(id: string): Promise<Receipt> {
    const [receipt] = await store.use("api", (db) => ERASURES.find(db, [id]));
    if (receipt) return receipt;
    throw new UserError("not_found", "No erasure has this id.");
  }

  route("POST /v1/erasures", (request) => async (onProgress) => {
    const receipt = await requestErasure(project, request.body.user_ids, authorize(request, []).name);
    if (request.body.wait === false) return receipt;
    await features.flush();
    await applyErasures(project, features.updater, onProgress);
    return findReceipt(receipt.id);
  });

  route("POST /v1/erasures/runs", () => async (onProgress) => {
    await applyErasures(project, features.updater, onProgress);
    return { pending: 0 };
  });

  route("GET /v1/erasures", async ({ query }) => ({
    erasures: await store.use("api", (db) => ERASURES.last(db, Number(query.limit ?? 100))),
  }));

  route("GET /v1/erasures/:id", ({ params }) => findReceipt(params.id));

  route("GET /v1/erasures/ledger", async (_request, reply) =>
    sendExport(reply, await exportLedger(project), LEDGER_FILE, mediaType),
  );

  route("POST /v1/access", async ({ body }, reply) => {
    await features.flush();
    return sendExport(reply, await exportPerson(project, body.user_id), "person.ndjson", mediaType);
  });
}
