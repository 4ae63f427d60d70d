import { open, rm } from "node:fs/promises";
import type { FastifyInstance } from "fastify";
import { delayReport } from "../../jobs/health/delays.ts";
import { buildDataset } from "../../jobs/join/build.ts";
import { choose, findRevision, listRevisions, listVersions, parseDatasetName } from "../../jobs/pull/catalog.ts";
import { exportRevision, FILE_FORMATS, type FileFormat } from "../../jobs/pull/export.ts";
import { labelRates } from "../../jobs/pull/label-rates.ts";
import { parseDatasets } from "../../lib/config/config.ts";
import type { TextFile } from "../../lib/config/yaml-file.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { parseTimeOption, parseTimeRange } from "../../lib/time/instant.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { checkTicket, issueTicket } from "../http/tickets.ts";
import { type ApiOptions, LIMIT, needs, object, RANGE, type RangeQuery, TEXT, TEXT_FILE } from "./shapes.ts";

interface RevisionParams {
  dataset: string;
  revision: string;
}

const dataset = { type: "string", description: "A name and a version, such as feed@1." };
const revisionParams = object({
  dataset,
  revision: { type: "string", pattern: "^(latest|[0-9]{1,9})$", description: "a number, or latest" },
});

const ticketSubject = ({ dataset, revision }: RevisionParams): string => `${dataset}/${revision}`;

export function datasetRoutes(app: FastifyInstance, { project, authorize }: ApiOptions): void {
  const { store, config } = project;
  const onRequest = needs(authorize, "reader");
  const revisionOf = ({ dataset, revision }: RevisionParams): Promise<Revision> =>
    store.use("api", (db) =>
      findRevision(
        db,
        config.datasets,
        parseDatasetName(dataset),
        revision === "latest" ? undefined : Number(revision),
      ),
    );

  app.get("/v1/datasets", { onRequest, schema: { summary: "List datasets and versions" } }, async () => ({
    datasets: await store.use("api", (db) => listVersions(db, config.datasets)),
  }));

  app.get<{ Params: { dataset: string }; Querystring: { limit?: string } }>(
    "/v1/datasets/:dataset/revisions",
    {
      onRequest,
      schema: {
        summary: "List the manifests of a version's revisions, newest first",
        params: object({ dataset }),
        querystring: object({ limit: LIMIT }),
      },
    },
    async ({ params, query }) => ({
      revisions: await store.use("api", (db) =>
        listRevisions(db, config.datasets, parseDatasetName(params.dataset), Number(query.limit ?? 100)),
      ),
    }),
  );

  app.post<{ Params: { dataset: string }; Querystring: { as_of?: string }; Body?: { config?: TextFile } }>(
    "/v1/datasets/:dataset/revisions",
    {
      onRequest: needs(authorize),
      preValidation: async (request) => {
        request.body ??= {};
      },
      schema: {
        summary: "Build a revision",
        description: "Needs the admin key. With `config`, the dataset is read from it and not from the server's own.",
        params: object({ dataset }),
        querystring: object({ as_of: { type: "string" } }),
        body: object({ config: TEXT_FILE }),
      },
    },
    (request, reply) => {
      const { params, query, body } = request;
      const chosen = choose(
        body?.config ? parseDatasets(body.config) : config.datasets,
        parseDatasetName(params.dataset),
      );
      const asOf = query.as_of === undefined ? undefined : parseTimeOption("as_of", query.as_of);
      return replyWhenDone(request, reply, (onProgress) => buildDataset(project, chosen, { asOf, onProgress }));
    },
  );

  app.get<{ Params: RevisionParams }>(
    "/v1/datasets/:dataset/revisions/:revision",
    { onRequest, schema: { summary: "Get a revision's manifest", params: revisionParams } },
    async ({ params }) => (await revisionOf(params)).manifest,
  );

  app.get<{ Params: RevisionParams }>(
    "/v1/datasets/:dataset/revisions/:revision/rates",
    { onRequest, schema: { summary: "Label rates by day and by position", params: revisionParams } },
    async ({ params }) => {
      const revision = await revisionOf(params);
      return store.use("api", (db) => labelRates(db, revision));
    },
  );

  app.get<{ Params: { dataset: string }; Querystring: RangeQuery }>(
    "/v1/datasets/:dataset/delays",
    {
      onRequest,
      schema: {
        summary: "How long each label's outcomes take",
        params: object({ dataset }),
        querystring: object(RANGE),
      },
    },
    ({ params, query }) =>
      delayReport(project, choose(config.datasets, parseDatasetName(params.dataset)), parseTimeRange(query)),
  );

  app.post<{ Params: RevisionParams }>(
    "/v1/datasets/:dataset/revisions/:revision/tickets",
    {
      onRequest,
      schema: { summary: "Get a ticket with which a browser can download for a minute", params: revisionParams },
    },
    ({ params }) => ({ ticket: issueTicket(project, ticketSubject(params)) }),
  );

  app.get<{ Params: RevisionParams; Querystring: RangeQuery & { format?: FileFormat; ticket?: string } }>(
    "/v1/datasets/:dataset/revisions/:revision/examples",
    {
      async onRequest(request) {
        const { ticket } = request.query;
        if (ticket === undefined) authorize(request, ["reader"]);
        else checkTicket(project, ticketSubject(request.params), String(ticket));
      },
      schema: {
        summary: "Download a revision's examples",
        description: "The range is on `shown_at`. The headers Joinery-Revision and Joinery-Rows describe the file.",
        params: revisionParams,
        querystring: object({ format: { type: "string", enum: Object.keys(FILE_FORMATS) }, ticket: TEXT, ...RANGE }),
      },
    },
    async ({ params, query: { format = "parquet", ...range } }, reply) => {
      const revision = await revisionOf(params);
      const { dataset, version, revision: number } = revision.manifest;
      const { file, rows } = await exportRevision(project, revision, format, parseTimeRange(range));
      // Once it is open it needs no name, and it goes however the download ends.
      const handle = await open(file).finally(() => rm(file));
      return reply
        .type(FILE_FORMATS[format].mediaType)
        .headers({
          "content-length": (await handle.stat()).size,
          "content-disposition": `attachment; filename="${dataset}-v${version}-r${number}.${format}"`,
          "joinery-revision": number,
          "joinery-rows": rows,
        })
        .send(handle.createReadStream());
    },
  );
}
