import cors from "@fastify/cors";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { Counter, type Registry } from "prom-client";
import type { Project } from "../../lib/project/project.ts";
import type { EventReceipt } from "../../schemas/types/api.ts";
import type { Authorize } from "../http/auth.ts";
import { BODY_DEADLINE_MS } from "../http/drain.ts";
import { responseSchema } from "../http/openapi.ts";
import { createWriteLimits } from "../http/rate-limit.ts";
import { createRouter } from "../http/routes.ts";
import { senderAt } from "../http/sender.ts";
import { decompress, isGzip, readBody } from "./body.ts";
import { createBudget } from "./budget.ts";
import { receive } from "./receive.ts";
import { createRecentIds, readLatestIds } from "./recent-ids.ts";

export interface CollectorOptions {
  project: Project;
  authorize: Authorize;
  registry: Registry;
}

const NDJSON_TYPE = "application/x-ndjson";
const NDJSON = /^\s*\w+\/(x-)?(ndjson|jsonl|jsonlines)\b/i;

export async function collectorRoutes(
  app: FastifyInstance,
  { project, authorize, registry }: CollectorOptions,
): Promise<void> {
  const { limits, corsOrigins } = project.config;
  const reserve = createBudget(limits.pending_bytes, project.monotonic);
  const limitOf = createWriteLimits(project);
  const seeId = createRecentIds();
  // The latest ids only feed the `duplicates` count in replies, so the collector starts even if they cannot be read.
  const latestIds = await project.store.use("warm", readLatestIds).catch((error) => {
    app.log.warn({ err: error }, "The collector starts without the latest ids");
    return [];
  });
  for (const id of latestIds.splice(0)) seeId(id);
  const counter = new Counter({
    name: "joinery_events_total",
    help: "Events posted, by the collector's answer.",
    labelNames: ["result"],
    registers: [registry],
  });

  // Beacons are sent with credentials, and so need their own origin echoed. Cookies mean nothing here.
  const origin = !corsOrigins || corsOrigins.includes("*") || corsOrigins;
  await app.register(cors, {
    origin,
    credentials: true,
    methods: ["POST"],
    exposedHeaders: ["Retry-After"],
    maxAge: 7200,
  });
  // Any content type will do, even a malformed one, which Fastify would refuse. The route reads the body itself.
  app.addHook("onRequest", ({ raw: { headers } }, _reply, done) => {
    headers["content-type"] = NDJSON.test(headers["content-type"] ?? "") ? NDJSON_TYPE : "application/json";
    done();
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", (_request, _stream, done) => done(null));
  // The schema is for OpenAPI. Events are checked one by one, so that a bad one does not cost the others.
  app.setValidatorCompiler(() => () => true);

  async function postEvents(request: FastifyRequest, reply: FastifyReply): Promise<EventReceipt> {
    const caller = authorize(request, ["client", "server"]);
    const sender = senderAt(request.ip);
    const rate = limitOf(caller, sender);
    rate.check();
    const gzipped = isGzip(request.headers["content-encoding"]);
    const memory = reserve(sender);
    const deadline = setTimeout(() => request.raw.destroy(), BODY_DEADLINE_MS);
    try {
      const sent = await readBody(request.raw, limits, memory, rate).finally(() => clearTimeout(deadline));
      // Check again: any number of requests can pass the first check while their bodies arrive. Nothing is awaited
      // between this check and the charge.
      rate.check();
      const body = gzipped ? decompress(sent, limits, rate) : sent;
      rate.charge(0, body.length);
      memory.add(Math.max(0, body.length - sent.length));
      const { status, receipt } = await receive(project, seeId, {
        body,
        isNdjson: request.headers["content-type"] === NDJSON_TYPE,
        role: caller.role,
        producer: caller.name,
        charge(events, sharedBytes) {
          rate.charge(events, sharedBytes);
          memory.add(sharedBytes);
        },
      });
      counter.inc({ result: "accepted" }, receipt.accepted);
      counter.inc({ result: "duplicate" }, receipt.duplicates);
      counter.inc({ result: "rejected" }, receipt.rejected.length);
      reply.code(status);
      return receipt;
    } finally {
      memory.release();
    }
  }

  // The handler checks the key itself, since it needs the caller. Receipts go through Fastify's compiled serialiser,
  // for speed.
  const options = { onRequest: [], schema: { response: responseSchema("POST /v1/events") } };
  createRouter(app, authorize)("POST /v1/events", postEvents, options);
}
