import type { FastifyInstance } from "fastify";
import type { Keyring } from "../../lib/project/keyring.ts";
import type { Project } from "../../lib/project/project.ts";
import type { FeatureService } from "../features/service.ts";
import type { Authorize } from "../http/auth.ts";

export interface ApiOptions {
  app: FastifyInstance;
  project: Project;
  authorize: Authorize;
  keyring: Keyring;
  features: FeatureService;
  /** The server's own address, for links in alerts. */
  site(): string;
}
