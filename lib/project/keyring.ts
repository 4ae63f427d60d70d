import { createHash } from "node:crypto";
import type { KeyListing } from "../../schemas/types/api.ts";
import { isIn, type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { invocation } from "../invocation.ts";
import { defineRecords, type Records } from "../store/records.ts";
import { formatTime } from "../time/instant.ts";
import { UserError } from "../user-error.ts";
import { type Keys, newKey, ROLES, type Role } from "./keys.ts";

export interface Caller {
  name: string;
  role: Role;
}

/** The store never holds a key itself. `id` is the key's digest. */
export interface StoredKey extends KeyListing {
  id: string;
}

export interface Keyring {
  callerOf(key: string): Caller | undefined;
  /** Learns what other processes have added and revoked. */
  refresh(db: Db): Promise<void>;
  list(db: Db): Promise<(KeyListing & { digest: string })[]>;
  add(db: Db, caller: Caller, now: number): Promise<KeyListing & { key: string }>;
  revoke(db: Db, name: string, now: number): Promise<KeyListing>;
}

/** The name under which commands on the data folder act. */
export const LOCAL = "local";
const RESERVED = new RegExp(`^(import.*|kafka|${LOCAL})$`);
export const STORED_KEYS: Records<StoredKey> = defineRecords("key", () => null);

/** Keys are looked up by digest, so that the time a lookup takes reveals nothing about a key. */
export const digestOf = (key: string): string => createHash("sha256").update(key).digest("base64");
const listed = ({ id, ...listing }: StoredKey): KeyListing => listing;

/** Returns a condition on `producer`: the row came with a client key, which anyone can read off a page. */
export async function sentByPublicKey(db: Db): Promise<Sql> {
  const added = (await STORED_KEYS.read(db, 0)).filter(({ role }) => role === "client");
  return isIn(sql`producer`, ["client", ...added.map(({ name }) => name)]);
}

export function createKeyring(own: Partial<Keys>, localKey?: string): Keyring {
  const known = new Map<string, StoredKey>();
  for (const role of ROLES) {
    const key = own[role];
    if (key) known.set(digestOf(key), { id: digestOf(key), name: role, role, created_at: null, revoked_at: null });
  }
  const local = localKey && digestOf(localKey);

  function learn(keys: StoredKey[]): void {
    // Never undo a revocation: a read that began before it may return after it.
    for (const key of keys) if (!known.get(key.id)?.revoked_at) known.set(key.id, key);
  }
  const refresh = async (db: Db): Promise<void> => learn(await STORED_KEYS.read(db, 0));
  const unrevokedNamed = (name: string): StoredKey[] =>
    [...known.values()].filter((key) => key.name === name && !key.revoked_at);
  async function write(db: Db, keys: StoredKey[]): Promise<void> {
    await STORED_KEYS.write(db, keys);
    learn(keys);
  }

  return {
    callerOf(key) {
      const digest = digestOf(key);
      if (digest === local) return { name: LOCAL, role: "admin" };
      const found = known.get(digest);
      return found?.revoked_at ? undefined : found;
    },
    refresh,
    list: (db) => refresh(db).then(() => [...known.values()].map((key) => ({ ...listed(key), digest: key.id }))),
    async add(db, { name, role }, now) {
      await refresh(db);
      if (RESERVED.test(name) || ROLES.includes(name as Role) || unrevokedNamed(name).length)
        throw new UserError("conflict", `The name ${name} is taken. Choose another.`);
      const [key, listing] = [newKey(role), { name, role, created_at: formatTime(now), revoked_at: null }];
      await write(db, [{ id: digestOf(key), ...listing }]);
      return { ...listing, key };
    },
    async revoke(db, name, now) {
      await refresh(db);
      const revoked = unrevokedNamed(name).map((key) => ({ ...key, revoked_at: formatTime(now) }));
      if (!revoked[0])
        throw new UserError("not_found", `No key in use is called ${name}. \`${invocation()} keys list\` shows them.`);
      await write(db, revoked);
      return listed(revoked[0]);
    },
  };
}
