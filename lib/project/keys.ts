import { createHash, randomBytes } from "node:crypto";
import { Refusal } from "../refusal.ts";
import { readOrCreate } from "./secret-files.ts";

export const ROLES = ["client", "server", "reader", "admin"] as const;
export type Role = (typeof ROLES)[number];
export type Keys = Record<Role, string>;

export const KEYS_FILE = "keys.json";

const generate = (): string =>
  JSON.stringify(
    Object.fromEntries(ROLES.map((role) => [role, `jk_${role}_${randomBytes(20).toString("hex")}`])),
    null,
    2,
  );

export function loadKeys(dataDir: string, env: NodeJS.ProcessEnv): Keys {
  const stored: Keys = JSON.parse(readOrCreate(dataDir, KEYS_FILE, generate));
  const entries = ROLES.map((role) => [role, env[`JOINERY_${role.toUpperCase()}_KEY`] || stored[role]]);
  if (new Set(entries.map(([, key]) => key)).size < ROLES.length) {
    throw new Refusal("invalid", "Two roles have the same key. Give each JOINERY_*_KEY its own value.");
  }
  return Object.fromEntries(entries);
}

/** Looks keys up by digest, so that the time taken says nothing about a key. */
export function createKeyring(keys: Keys, localAdminKey?: string): (key: string) => Role | undefined {
  const digest = (key: string): string => createHash("sha256").update(key).digest("base64");
  const roles = new Map(ROLES.map((role) => [digest(keys[role]), role]));
  if (localAdminKey) roles.set(digest(localAdminKey), "admin");
  return (key) => roles.get(digest(key));
}
