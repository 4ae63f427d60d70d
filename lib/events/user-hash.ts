import { createHmac, createSecretKey } from "node:crypto";

export type HashUser = (id: string | number) => string;

const REMEMBERED_USERS = 20_000;
/** Longer ids are not cached. Quarantine hashes whatever a rejected event has for a user, which can be of any length. */
const LONGEST_REMEMBERED = 128;

/** The first 128 bits of HMAC-SHA-256, in hex. */
export function createUserHash(secret: string, mode: "hashed" | "as_sent"): HashUser {
  if (mode === "as_sent") return (id) => String(id).toWellFormed();
  const key = createSecretKey(Buffer.from(secret));
  // A user's events come in runs, and the hash costs more than all other checks of an event together.
  const recent = new Map<string | number, string>();
  return (id) => {
    let hash = recent.get(id);
    if (hash === undefined) {
      hash = createHmac("sha256", key).update(String(id)).digest("hex").slice(0, 32);
      if (String(id).length > LONGEST_REMEMBERED) return hash;
      if (recent.size >= REMEMBERED_USERS) recent.clear();
      // A copy, since an id that was cut out of a file's text keeps all of that text in memory.
      recent.set(typeof id === "string" ? Buffer.from(id).toString() : id, hash);
    }
    return hash;
  };
}
