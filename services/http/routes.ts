import type { FastifyInstance, FastifyReply, FastifyRequest, RouteHandlerMethod, RouteShorthandOptions } from "fastify";
import type { OnProgress } from "../../lib/progress.ts";
import { methodOf, patternOf, type ReplyOf, type RouteName } from "../../schemas/api/calls.ts";
import { type RouteEntry, readRoutes } from "../../schemas/api/routes.ts";
import { resolveRefs } from "../../schemas/files.ts";
import type { Routes } from "../../schemas/types/api.ts";
import type { Authorize } from "./auth.ts";
import { replyWhenDone } from "./long-work.ts";

type PartOf<Name extends RouteName, Part> = Part extends keyof Routes[Name] ? NonNullable<Routes[Name][Part]> : unknown;

export type RequestOf<Name extends RouteName> = FastifyRequest<{
  Params: PartOf<Name, "params">;
  Querystring: PartOf<Name, "query">;
  Body: PartOf<Name, "body">;
}>;

/**
 * A handler returns its route's reply. If the route reports progress, it returns a function that does the work, so that
 * what it throws before that still gets an HTTP status. If the route is a download, it sends the file itself.
 */
type Result<Name extends RouteName> = Routes[Name] extends { progress: true }
  ? (onProgress: OnProgress) => Promise<ReplyOf<Name>>
  : Routes[Name] extends { reply: unknown }
    ? ReplyOf<Name> | Promise<ReplyOf<Name>>
    : Promise<FastifyReply>;

/** Gives a route of schemas/api its handler. `options` override what comes from the route's entry. */
export type AddRoute = <Name extends RouteName>(
  name: Name,
  handler: (request: RequestOf<Name>, reply: FastifyReply) => Result<Name>,
  options?: RouteShorthandOptions,
) => void;

/**
 * Fastify is not given the schemas of replies, since it would use them to drop, convert and reorder fields. openapi.ts adds
 * them to the document.
 */
function requestSchema({ summary, description, key, params, query, body }: RouteEntry): Record<string, unknown> {
  if (key === "none") return { summary, description, security: [], params, querystring: query, body };
  return {
    summary,
    description: `Needs the ${key} key. ${description ?? ""}`.trim(),
    params,
    querystring: query,
    body,
  };
}

export function createRouter(app: FastifyInstance, authorize: Authorize): AddRoute {
  const routes = readRoutes();
  return (name, handler, options = {}) => {
    const [entry, file] = routes.get(name) as [RouteEntry, string];
    const { key, progress } = entry;
    const untyped = handler as RouteHandlerMethod;
    app.route({
      method: methodOf(name),
      url: patternOf(name),
      onRequest: key === "none" ? [] : async (request) => void authorize(request, key === "admin" ? [] : [key]),
      ...options,
      schema: { ...resolveRefs(requestSchema(entry), file), ...options.schema },
      handler: progress
        ? (request, reply) => replyWhenDone(request, reply, untyped.call(app, request, reply) as never)
        : untyped,
    });
  };
}
