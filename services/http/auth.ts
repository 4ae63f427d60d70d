import type { FastifyRequest } from "fastify";
import type { Caller, Keyring } from "../../lib/project/keyring.ts";
import type { Role } from "../../lib/project/keys.ts";
import { UserError } from "../../lib/user-error.ts";

/** Returns the caller if its role is one of `roles` or admin, and throws otherwise. */
export type Authorize = (request: FastifyRequest, roles: readonly Role[]) => Caller;

export function createAuthorize({ callerOf }: Keyring): Authorize {
  return (request, roles) => {
    const inHeader = /^Bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1];
    const key = inHeader ?? (request.query as { key?: unknown }).key;
    const caller = typeof key === "string" ? callerOf(key) : undefined;
    if (!caller) {
      const problem = key ? "That key is not known, or has been revoked" : 'Send a key as "Authorization: Bearer KEY"';
      throw new UserError("unauthorized", `${problem}. \`joinery keys\` shows the keys.`);
    }
    const { role } = caller;
    if (!inHeader && role !== "client") {
      throw new UserError(
        "forbidden",
        "Only a client key may be in the URL, which logs keep. Use the Authorization header.",
      );
    }
    if (role !== "admin" && !roles.includes(role)) {
      throw new UserError(
        "forbidden",
        `This needs the ${[...roles, "admin"].join(" or ")} key; the ${role} key was sent.`,
      );
    }
    return caller;
  };
}
