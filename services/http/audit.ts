import type { FastifyInstance, FastifyRequest } from "fastify";
import type { Project } from "../../lib/project/project.ts";
import { audit } from "../../lib/store/audit.ts";
import type { Authorize } from "./auth.ts";

/**
 * Gives an `authorize` under which every request that only admin may make is audited before it acts. The entry has its
 * path, and never its query or body.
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
