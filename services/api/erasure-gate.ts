import type { FastifyInstance, FastifyRequest } from "fastify";
import { applyErasures } from "../../jobs/privacy/erase.ts";
import { readWithheld } from "../../jobs/privacy/withheld.ts";
import type { Project } from "../../lib/project/project.ts";
import { UserError } from "../../lib/user-error.ts";
import type { AttributeKey } from "../../schemas/types/api.ts";
import type { FeatureService } from "../features/service.ts";

// One rule keeps an erased person from being served: a request to the API first finishes the erasures that are pending,
// and fails if they cannot be finished. It holds for every route that is not named here, so a new one is safe.

/** Routes that return no person's rows, or that must answer while an erasure is stuck. */
const IMPERSONAL = new RegExp(
  `^/v1/(${[
    "(events|erasures|restores|uploads|imports|keys|audit|retention|storage|command|clock)(/.*)?",
    "(health|alerts|loads|snapshots|vectors)(/.*)?",
    "datasets(/checks|/:dataset/delays|/:dataset/revisions/:revision/(rates|tickets))?",
    "features/(reloads|worth)",
  ].join("|")})$`,
);

/** Feature reads cannot wait for an erasure, so features/without-erased.ts hides the people instead. */
const FEATURE_READ = "/v1/features/read";
/** Attribute routes wait only if the requested key belongs to a person who is being erased. */
const BY_KEY = /^\/v1\/attributes\//;

async function isKeyWithheld(project: Project, { entity, key }: AttributeKey): Promise<boolean> {
  const withheld = await readWithheld(project);
  if (withheld.isEmpty) return false;
  if (entity === "user") return withheld.has(entity, project.hashUser(key));
  return entity === "session" && (!(await withheld.knowsSessions()) || withheld.has(entity, String(key)));
}

/** Applies the rule to all of the app's routes. It runs after a route has checked its key and its input. */
export function finishErasuresFirst(app: FastifyInstance, project: Project, { updater }: FeatureService): void {
  async function finish({ body }: FastifyRequest, route: string): Promise<void> {
    if (BY_KEY.test(route) && !(await isKeyWithheld(project, body as AttributeKey))) return;
    await applyErasures(project, updater).catch((cause) => {
      if (cause instanceof UserError) throw cause;
      const message =
        "An erasure is pending and could not be finished, so this is not served. The server's log has the cause.";
      throw new UserError("unavailable", message, { cause });
    });
  }

  app.addHook("preHandler", (request, _reply, done) => {
    const route = request.routeOptions.url ?? "";
    if (!route.startsWith("/v1/") || route === FEATURE_READ || IMPERSONAL.test(route)) return done();
    finish(request, route).then(() => done(), done);
  });
}
