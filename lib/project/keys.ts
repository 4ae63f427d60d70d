import { randomBytes } from "node:crypto";
import { UserError } from "../user-error.ts";
import { readOrCreate } from "./secret-files.ts";

export const ROLES = ["client", "server", "reader", "admin"] as const;
export type Role = (typeof ROLES)[number];
export type Keys = Record<Role, string>;

export const KEYS_FILE = "keys.json";

export const newKey = (role: Role): string => `jk_${role}_${randomBytes(20).toString("hex")}`;

const generate = (): string => JSON.stringify(Object.fromEntries(ROLES.map((role) => [role, newKey(role)])), null, 2);

export function loadKeys(dataDir: string, env: NodeJS.ProcessEnv): Keys {
  const stored: Keys = JSON.parse(readOrCreate(dataDir, KEYS_FILE, generate));
  const entries = ROLES.map((role) => [role, env[`JOINERY_${role.toUpperCase()}_KEY`] || stored[role]]);
  if (new Set(entries.map(([, key]) => key)).size < ROLES.length) {
    throw new UserError("invalid", "Two roles have the same key. Give each JOINERY_*_KEY its own value.");
  }
  return Object.fromEntries(entries);
}
