import type { FastifyBaseLogger, FastifyInstance } from "fastify";
import { messageOf, UserError } from "../../lib/user-error.ts";
import type { ErrorBody } from "../../schemas/types/api.ts";

const STATUS: Record<ErrorBody["error"], number> = {
  invalid: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  too_large: 413,
  busy: 429,
  failed: 500,
  unavailable: 503,
};

let loggedCause: unknown;

/**
 * Only a `UserError` or a client error is shown to the caller. Others are logged, since the engine can quote stored
 * data.
 */
export function describeFailure(error: unknown, log: FastifyBaseLogger): ErrorBody {
  if (error instanceof UserError) {
    // Many requests share one write to the store, so its failure is logged only for the first of them.
    if (error.cause && error.cause !== loggedCause) log.error({ err: error.cause }, error.message);
    loggedCause = error.cause ?? loggedCause;
    return { error: error.code, message: error.message };
  }
  const { statusCode = 500 } = error as { statusCode?: number };
  if (statusCode < 500) return { error: statusCode === 413 ? "too_large" : "invalid", message: messageOf(error) };
  log.error({ err: error }, "A request failed");
  return { error: "failed", message: "The request failed inside Joinery. The server's log has the cause." };
}

export function replyWithErrors(app: FastifyInstance): void {
  app.setErrorHandler((error, request, reply) => {
    const body = describeFailure(error, request.log);
    if (body.error === "busy" || body.error === "unavailable") reply.header("retry-after", "1");
    if (body.error === "unauthorized") reply.header("www-authenticate", "Bearer");
    return reply.code(STATUS[body.error]).type("application/json").send(body);
  });
  app.setNotFoundHandler(async () => {
    throw new UserError("not_found", "There is no such route. GET /openapi.json lists them.");
  });
}
