import { finished } from "node:stream/promises";
import type { FastifyInstance } from "fastify";

/** How long a body may take to arrive. A sender that stalls would otherwise hold its connection for ever. */
export const BODY_DEADLINE_MS = 60_000;

/**
 * Under `Connection: close`, Node closes the socket as soon as it has answered. A sender that is still writing then gets
 * a broken pipe in place of the answer, so an error reply waits until the rest of the body has been read and discarded.
 */
export function drainBeforeErrors(app: FastifyInstance): void {
  app.addHook("onSend", ({ raw: body }, reply, payload, done) => {
    if (reply.statusCode < 400 || reply.raw.shouldKeepAlive || body.complete !== false) return done(null, payload);
    const answer = (): void => done(null, payload);
    finished(body.unpipe().resume(), { signal: AbortSignal.timeout(BODY_DEADLINE_MS) }).then(answer, answer);
  });
}
