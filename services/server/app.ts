import Fastify, {
  type FastifyBaseLogger,
  type FastifyInstance,
  type FastifySchemaCompiler,
  LogController,
} from "fastify";
import { Histogram, type Registry } from "prom-client";
import { createValidator, describeError, sentence } from "../../lib/json/schema-errors.ts";
import type { Keyring } from "../../lib/project/keyring.ts";
import type { Project } from "../../lib/project/project.ts";
import { UserError } from "../../lib/user-error.ts";
import { alertRoutes } from "../api/alerts.ts";
import { attributeRoutes } from "../api/attributes.ts";
import { backupRoutes } from "../api/backups.ts";
import { clockRoutes } from "../api/clock.ts";
import { commandRoutes } from "../api/command.ts";
import { datasetRoutes } from "../api/datasets.ts";
import { finishErasuresFirst } from "../api/erasure-gate.ts";
import { featureRoutes } from "../api/features.ts";
import { healthRoutes } from "../api/health.ts";
import { importRoutes } from "../api/imports.ts";
import { keyRoutes } from "../api/keys.ts";
import { loadRoutes } from "../api/loads.ts";
import { privacyRoutes } from "../api/privacy.ts";
import { quarantineRoutes } from "../api/quarantine.ts";
import { retentionRoutes } from "../api/retention.ts";
import { traceRoutes } from "../api/trace.ts";
import { uploadRoutes } from "../api/uploads.ts";
import { collectorRoutes } from "../collector/routes.ts";
import { consoleRoutes } from "../console/routes.ts";
import type { FeatureService } from "../features/service.ts";
import { auditAdminActions } from "../http/audit.ts";
import { createAuthorize } from "../http/auth.ts";
import { drainBeforeErrors } from "../http/drain.ts";
import { replyWithErrors } from "../http/errors.ts";
import { describeApi } from "../http/openapi.ts";
import { type AddRoute, createRouter } from "../http/routes.ts";
import { checkReadiness } from "./readiness.ts";
import { SERVER_ROLES, type ServerRole } from "./roles.ts";

export interface AppOptions {
  project: Project;
  features: FeatureService;
  keyring: Keyring;
  log: FastifyBaseLogger;
  registry: Registry;
  /** An id for this start of the server, by which a command tells it from an earlier one at the same address. */
  instance: string;
  site(): string;
  /** The roles of the process. The collector and the API have routes, and `/readyz` answers for all. */
  parts: Partial<Record<ServerRole, boolean>>;
}

const API_ROUTES = [
  datasetRoutes,
  healthRoutes,
  alertRoutes,
  traceRoutes,
  quarantineRoutes,
  uploadRoutes,
  importRoutes,
  backupRoutes,
  loadRoutes,
  attributeRoutes,
  featureRoutes,
  privacyRoutes,
  retentionRoutes,
  keyRoutes,
  clockRoutes,
  commandRoutes,
];

function validateStrictly(app: FastifyInstance): void {
  const ajv = createValidator();
  // A schema is compiled at its route's first request, since a command calls only a route or two. Ajv caches the result.
  app.setValidatorCompiler(({ schema }) => {
    const validate: ReturnType<FastifySchemaCompiler<unknown>> = (data) => {
      const compiled = ajv.compile(schema);
      const isValid = compiled(data);
      validate.errors = compiled.errors;
      return isValid;
    };
    return validate;
  });
  app.setSchemaErrorFormatter(
    (errors) => new UserError("invalid", errors.map((error) => sentence(describeError(error as never))).join("; ")),
  );
}

function operationRoutes(route: AddRoute, { project, registry, instance, parts }: AppOptions): void {
  route("GET /healthz", () => ({ status: "ok" as const, instance }));
  route("GET /readyz", async ({ query: { role } }) => {
    if (role && !parts[role]) throw new UserError("unavailable", `This process does not have the role ${role}`);
    await checkReadiness(project, role ? [role] : SERVER_ROLES.filter((each) => parts[each]));
    return { status: "ready" as const };
  });
  route("GET /metrics", async (_request, reply) => reply.type(registry.contentType).send(await registry.metrics()));
  route("GET /openapi.json", ({ server }) => ({ ...server.swagger() }));
}

function measureRequests(app: FastifyInstance, registry: Registry): void {
  const durations = new Histogram({
    name: "joinery_http_request_seconds",
    help: "Time to answer a request.",
    labelNames: ["route", "status"],
    registers: [registry],
  });
  app.addHook("onResponse", (request, reply, done) => {
    durations.observe({ route: request.routeOptions.url ?? "", status: reply.statusCode }, reply.elapsedTime / 1000);
    done();
  });
}

function refuseWhileClosing(app: FastifyInstance): void {
  let closing = false;
  app.addHook("preClose", async () => {
    closing = true;
  });
  // `preParsing` runs after the CORS hook, so a browser can read this error.
  app.addHook("preParsing", (_request, _reply, stream, done) => {
    done(closing ? new UserError("unavailable", "Joinery is shutting down. Try again.") : null, stream);
  });
  app.addHook("onSend", (_request, reply, payload, done) => {
    if (closing) reply.header("connection", "close");
    done(null, payload);
  });
}

/** The collector and the API, not yet listening. */
export async function createApp(options: AppOptions): Promise<FastifyInstance> {
  const { project, registry, site, parts, keyring, features } = options;
  const app = Fastify({
    loggerInstance: options.log,
    // Request logs would hold addresses, and client keys from URLs.
    logController: new LogController({ disableRequestLogging: true }),
    return503OnClosing: false,
    exposeHeadRoutes: false,
    pluginTimeout: 0,
    // Anyone can write X-Forwarded-For, so it is believed only of the proxies that the configuration names.
    trustProxy: project.config.trustedProxies,
  });
  replyWithErrors(app);
  validateStrictly(app);
  measureRequests(app, registry);
  drainBeforeErrors(app);
  refuseWhileClosing(app);
  await describeApi(app);

  await project.store.use("keys", keyring.refresh);
  const authorize = auditAdminActions(app, project, createAuthorize(keyring));
  const route = createRouter(app, authorize);
  if (parts.collector) await app.register(collectorRoutes, { project, authorize, registry });
  if (parts.api) {
    finishErasuresFirst(app, project, features);
    for (const addRoutes of API_ROUTES) addRoutes(route, { app, project, authorize, site, keyring, features });
    await app.register(consoleRoutes);
  }
  operationRoutes(route, options);
  return app;
}
