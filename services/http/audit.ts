import type { FastifyInstance, FastifyRequest } from "fastify";
import type { Project } from "../../lib/project/project.ts";
import { audit } from "../../lib/store/audit.ts";
import type { Authorize } from "./auth.ts";

/**
 * Wraps `authorize` so that each admin-only request is written to the audit log before its handler runs. The entry has
 * the path but not the query or the body, which may name a person.
 */
export function auditAdminActions(app: FastifyInstance, { store, clock }: Project, authorize: Authorize): Authorize {
  const actors = new WeakMap<FastifyRequest, string>();
  app.addHook("preHandler", (request, _reply, done) => {
    const actor = actors.get(request);
    if (actor === undefined) return done();
    const action = `${request.method} ${request.url.replace(/\?.*/s, "")}`;
    store.use("audit", (db) => audit(db, clock(), actor, action)).then(() => done(), done);
  });
  return (request, roles) => {
    const caller = authorize(request, roles);
    if (roles.length === 0) actors.set(request, caller.name);
    return caller;
  };
}
