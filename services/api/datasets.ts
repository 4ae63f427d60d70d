import type { FastifyInstance, FastifyRequest } from "fastify";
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
import { exportRevision, FILE_FORMATS, type FileFormat } from "../../jobs/datasets/export.ts";
import { labelRates } from "../../jobs/datasets/label-rates.ts";
import { delayReport } from "../../jobs/health/delays.ts";
import { parseDatasets } from "../../lib/config/config.ts";
import { notePull } from "../../lib/datasets/pulls.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import type { TextFile } from "../../lib/json/yaml-file.ts";
import { parseTimeOption, parseTimeRange } from "../../lib/time/instant.ts";
import { sendExport } from "../http/download.ts";
import { replyWhenDone } from "../http/long-work.ts";
import { checkTicket, issueTicket } from "../http/tickets.ts";
import {
  type ApiOptions,
  FLAG,
  LIMIT,
  needs,
  object,
  RANGE,
  type RangeQuery,
  TEXT,
  TEXT_FILE,
  WHOLE_NUMBER,
} from "./shapes.ts";

interface RevisionParams {
  dataset: string;
  revision: string;
}

interface Build {
  Params: { dataset: string };
  Querystring: { as_of?: string; position?: string };
  Body?: { config?: TextFile };
}

interface Download {
  Params: RevisionParams;
  Querystring: RangeQuery & { format?: FileFormat; sample?: string; ticket?: string };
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
  async function revisionOf({ dataset, revision }: RevisionParams): Promise<Revision> {
    const number = revision === "latest" ? undefined : Number(revision);
    const found = await store.use("api", (db) => findRevision(db, config.datasets, parseDatasetName(dataset), number));
    return number === undefined ? unlessFromTheFuture(found, project.clock()) : found;
  }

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

  app.post<{ Body: { config: TextFile } }>(
    "/v1/datasets/checks",
    {
      onRequest,
      schema: {
        summary: "Compare a configuration's datasets with the versions that are built",
        body: object({ config: TEXT_FILE }, ["config"]),
      },
    },
    async ({ body }) => ({ conflicts: await findConflicts(project, parseDatasets(body.config)) }),
  );

  app.post<Build>(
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
        querystring: object({ as_of: TEXT, position: WHOLE_NUMBER }),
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
      const position = query.position === undefined ? undefined : Number(query.position);
      return replyWhenDone(request, reply, (onProgress) =>
        buildDataset(project, chosen, { asOf, position, onProgress }),
      );
    },
  );

  app.get<{ Params: RevisionParams }>(
    "/v1/datasets/:dataset/revisions/:revision",
    { onRequest, schema: { summary: "Get a revision's manifest", params: revisionParams } },
    async ({ params }) => (await revisionOf(params)).manifest,
  );

  app.get<{ Params: RevisionParams; Querystring: RangeQuery }>(
    "/v1/datasets/:dataset/revisions/:revision/rates",
    {
      onRequest,
      schema: {
        summary: "Label rates by day and by position",
        description: "The range is on `shown_at`.",
        params: revisionParams,
        querystring: object(RANGE),
      },
    },
    async ({ params, query }) => {
      const revision = unlessExpired(await revisionOf(params));
      return store.use("api", (db) => labelRates(db, revision, parseTimeRange(query)));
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
    (request) => ({ ticket: issueTicket(project, ticketSubject(request.params), authorize(request, ["reader"]).name) }),
  );

  function pullerOf(request: FastifyRequest<Download>): string {
    const { ticket } = request.query;
    if (ticket === undefined) return authorize(request, ["reader"]).name;
    return checkTicket(project, ticketSubject(request.params), String(ticket));
  }

  app.get<Download>(
    "/v1/datasets/:dataset/revisions/:revision/examples",
    {
      onRequest: async (request) => void pullerOf(request),
      schema: {
        summary: "Download a revision's examples",
        description: "The range is on `shown_at`. The headers Joinery-Revision and Joinery-Rows describe the file.",
        params: revisionParams,
        querystring: object({
          format: { type: "string", enum: Object.keys(FILE_FORMATS) },
          sample: FLAG,
          ticket: TEXT,
          ...RANGE,
        }),
      },
    },
    async (request, reply) => {
      const { params, query } = request;
      const [actor, format, sample] = [pullerOf(request), query.format ?? "parquet", query.sample === "true"];
      const [range, revision] = [parseTimeRange(query), unlessExpired(await revisionOf(params))];
      const { dataset, version, revision: number } = revision.manifest;
      // First, so that an erasure which begins meanwhile lists it.
      await store.use("audit", (db) => notePull(db, revision.manifest, sample, actor, project.clock()));
      const exported = await exportRevision(project, revision, format, range, sample);
      const name = `${dataset}-v${version}-r${number}${sample ? "-sample" : ""}.${format}`;
      return sendExport(reply.header("joinery-revision", number), exported, name, FILE_FORMATS[format].mediaType);
    },
  );
}
