import type { FastifyRequest } from "fastify";
import type { Role } from "../../lib/project/keys.ts";
import { Refusal } from "../../lib/refusal.ts";

/** The caller's role, if it is one of `roles` or admin. */
export type Authorize = (request: FastifyRequest, roles: readonly Role[]) => Role;

export function createAuthorize(roleOf: (key: string) => Role | undefined): Authorize {
  return (request, roles) => {
    const inHeader = /^Bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1];
    const key = inHeader ?? (request.query as { key?: unknown }).key;
    const role = typeof key === "string" ? roleOf(key) : undefined;
    if (!role) {
      const problem = key ? "That key is not known" : 'Send a key as "Authorization: Bearer KEY"';
      throw new Refusal("unauthorized", `${problem}. \`joinery keys\` shows the keys.`);
    }
    if (!inHeader && role !== "client") {
      throw new Refusal(
        "forbidden",
        "Only a client key may be in the URL, which logs keep. Use the Authorization header.",
      );
    }
    if (role !== "admin" && !roles.includes(role)) {
      throw new Refusal(
        "forbidden",
        `This needs the ${[...roles, "admin"].join(" or ")} key; the ${role} key was sent.`,
      );
    }
    return role;
  };
}
