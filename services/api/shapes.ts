import type { FastifyRequest } from "fastify";
import type { Keyring } from "../../lib/project/keyring.ts";
import type { Role } from "../../lib/project/keys.ts";
import type { Project } from "../../lib/project/project.ts";
import type { JsonSchema } from "../../schemas/index.ts";
import type { FeatureService } from "../features/service.ts";
import type { Authorize } from "../http/auth.ts";

export interface ApiOptions {
  project: Project;
  authorize: Authorize;
  keyring: Keyring;
  features: FeatureService;
  /** The server's own address, for links in alerts. */
  site(): string;
}

/** A hook that lets in these roles and admin. */
export const needs =
  (authorize: Authorize, ...roles: Role[]) =>
  async (request: FastifyRequest): Promise<void> => {
    authorize(request, roles);
  };

/** A misspelt parameter is refused: ignored, it would give a result that looks right. */
export const object = (properties: Record<string, JsonSchema>, required: string[] = []): JsonSchema => ({
  type: "object",
  additionalProperties: false,
  required,
  properties,
});

export const RANGE = {
  from: { type: "string", description: "A date or an RFC 3339 time. Included." },
  to: { type: "string", description: "A date or an RFC 3339 time. Not included." },
};

export const TEXT_FILE = object({ name: { type: "string" }, text: { type: "string" } }, ["name", "text"]);

export const TEXT = { type: "string" };
export const FLAG = { type: "string", enum: ["true", "false"] };
export const WHOLE_NUMBER = { type: "string", pattern: "^[0-9]{1,15}$", description: "a whole number" };
export const LIMIT = { type: "string", pattern: "^[0-9]{1,4}$", description: "a number up to 9999" };

export type RangeQuery = { from?: string; to?: string };
