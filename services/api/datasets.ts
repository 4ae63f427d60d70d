import { buildDataset } from "../../jobs/datasets/build.ts";
import {
  choose,
  findRevision,
  listRevisions,
  listVersions,
  parseDatasetName,
  unlessExpired,
  unlessFromTheFuture,
} from "../../jobs/datasets/catalog.ts";
import { findConflicts } from "../../jobs/datasets/definition-guard.ts";
import { exportRevision, FILE_FORMATS } from "../../jobs/datasets/export.ts";
import { labelRates } from "../../jobs/datasets/label-rates.ts";
import { delayReport } from "../../jobs/health/delays.ts";
import { parseDatasets } from "../../lib/config/config.ts";
import { notePull } from "../../lib/datasets/pulls.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { parseTimeOption, parseTimeRange } from "../../lib/time/instant.ts";
import { sendExport } from "../http/download.ts";
import type { AddRoute, RequestOf } from "../http/routes.ts";
import { checkTicket, issueTicket } from "../http/tickets.ts";
import type { ApiOptions } from "./options.ts";

const EXAMPLES = "GET /v1/datasets/:dataset/revisions/:revision/examples";

type RevisionParams = RequestOf<typeof EXAMPLES>["params"];

const ticketSubject = ({ dataset, revision }: RevisionParams): string => `${dataset}/${revision}`;

export function datasetRoutes(route: AddRoute, { project, authorize }: ApiOptions): void {
  const { store, config } = project;

  async function revisionOf({ dataset, revision }: RevisionParams): Promise<Revision> {
    const number = revision === "latest" ? undefined : Number(revision);
    const found = await store.use("api", (db) => findRevision(db, config.datasets, parseDatasetName(dataset), number));
    return number === undefined ? unlessFromTheFuture(found, project.clock()) : found;
  }

  route("GET /v1/datasets", async () => ({
    datasets: await store.use("api", (db) => listVersions(db, config.datasets)),
  }));

  route("GET /v1/datasets/:dataset/revisions", async ({ params, query }) => ({
    revisions: await store.use("api", (db) =>
      listRevisions(db, config.datasets, parseDatasetName(params.dataset), Number(query.limit ?? 100)),
    ),
  }));

  route("POST /v1/datasets/checks", async ({ body }) => ({
    conflicts: await findConflicts(project, parseDatasets(body.config)),
  }));

  route(
    "POST /v1/datasets/:dataset/revisions",
    ({ params, query, body }) => {
      const datasets = body.config ? parseDatasets(body.config) : config.datasets;
      const chosen = choose(datasets, parseDatasetName(params.dataset));
      const asOf = query.as_of === undefined ? undefined : parseTimeOption("as_of", query.as_of);
      const position = query.position === undefined ? undefined : Number(query.position);
      return (onProgress) => buildDataset(project, chosen, { asOf, position, onProgress });
    },
    {
      preValidation: async (request) => {
        request.body ??= {};
      },
    },
  );

  route("GET /v1/datasets/:dataset/revisions/:revision", async ({ params }) => (await revisionOf(params)).manifest);

  route("GET /v1/datasets/:dataset/revisions/:revision/rates", async ({ params, query }) => {
    const revision = unlessExpired(await revisionOf(params));
    return store.use("api", (db) => labelRates(db, revision, parseTimeRange(query)));
  });

  route("GET /v1/datasets/:dataset/delays", ({ params, query }) =>
    delayReport(project, choose(config.datasets, parseDatasetName(params.dataset)), parseTimeRange(query)),
  );

  route("POST /v1/datasets/:dataset/revisions/:revision/tickets", (request) => ({
    ticket: issueTicket(project, ticketSubject(request.params), authorize(request, ["reader"]).name),
  }));

  /** The name of the key that downloads, or that asked for the ticket. It runs before validation too. */
  function pullerOf(request: RequestOf<typeof EXAMPLES>): string {
    const { ticket } = request.query;
    if (ticket === undefined) return authorize(request, ["reader"]).name;
    return checkTicket(project, ticketSubject(request.params), String(ticket));
  }

  route(
    EXAMPLES,
    async (request, reply) => {
      const { params, query } = request;
      const [actor, format, sample] = [pullerOf(request), query.format ?? "parquet", query.sample === "true"];
      const [range, revision] = [parseTimeRange(query), unlessExpired(await revisionOf(params))];
      const { dataset, version, revision: number } = revision.manifest;
      // Record the pull before exporting, so that an erasure which begins meanwhile lists this copy on its receipt.
      await store.use("audit", (db) => notePull(db, revision.manifest, sample, actor, project.clock()));
      const exported = await exportRevision(project, revision, format, range, sample);
      const name = `${dataset}-v${version}-r${number}${sample ? "-sample" : ""}.${format}`;
      return sendExport(reply.header("joinery-revision", number), exported, name, FILE_FORMATS[format].mediaType);
    },
    { onRequest: async (request) => void pullerOf(request as RequestOf<typeof EXAMPLES>) },
  );
}
