import { createHmac, randomBytes } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Engine } from "../clickhouse/connection.ts";
import { embeddedEngine } from "../clickhouse/embedded.ts";
import { serverEngine } from "../clickhouse/server.ts";
import { type Db, openStore, type Store } from "../clickhouse/store.ts";
import type { Config } from "../config/config.ts";
import { createUserHash, type HashUser } from "../events/user-hash.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { createInboxWriter, type InboxWriter } from "../store/inbox.ts";
import { claim } from "../store/ledger.ts";
import { migrate } from "../store/migrate.ts";
import type { Clock } from "../time/instant.ts";
import { ensureDataFolder, readOrCreate } from "./secret-files.ts";

/** What every job and service works with. */
export interface Project {
  config: Config;
  store: Store;
  inbox: InboxWriter;
  hashUser: HashUser;
  /** A signature that only processes of this store can make. */
  sign(text: string): string;
  clock: Clock;
  env: NodeJS.ProcessEnv;
  /** An engine that can read this machine's files. */
  localEngine: Engine;
  /** For uploads and exports on their way. Emptied on close. */
  scratchDir: string;
  close(): Promise<void>;
}

export interface ProjectOptions {
  config: Config;
  dataDir: string;
  env: NodeJS.ProcessEnv;
  clock: Clock;
}

export const enginePath = (dataDir: string): string => resolve(dataDir, "clickhouse");

async function connect(dataDir: string, url: string | undefined): Promise<Store> {
  if (!url) return openStore(embeddedEngine(enginePath(dataDir)), "joinery");
  const address = URL.canParse(url) ? new URL(url) : undefined;
  if (!address?.protocol.startsWith("http")) {
    throw new Refusal("invalid", "CLICKHOUSE_URL must look like http://user:password@host:8123/database");
  }
  return openStore(serverEngine(url), decodeURIComponent(address.pathname.slice(1)) || "joinery").catch((error) => {
    throw new Refusal(
      "unavailable",
      `Cannot use ClickHouse at ${address.origin} (CLICKHOUSE_URL): ${messageOf(error)}`,
    );
  });
}

/** With another secret or mode, one person would be stored under two ids. */
async function checkIdentity(db: Db, secret: string, userIds: Config["userIds"]): Promise<void> {
  const fingerprint = createHmac("sha256", secret).update("\0store fingerprint").digest("hex");
  const { value: stored } = await claim(db, "identity", 1, { fingerprint, userIds });
  if (stored.fingerprint !== fingerprint) {
    throw new Refusal(
      "conflict",
      "The hashing secret is not the one that this store was created with. Set JOINERY_SECRET to that one " +
        "(a generated secret is in the file `secret` of the first data folder).",
    );
  }
  if (stored.userIds !== userIds) {
    throw new Refusal(
      "conflict",
      `This store was created with user_ids: ${stored.userIds}. Keep that setting, or start a new store.`,
    );
  }
}

/** Takes a store that is already connected, and closes it with the project or on failure. */
export async function openProjectOn(store: Store, { config, dataDir, env, clock }: ProjectOptions): Promise<Project> {
  const secret = env.JOINERY_SECRET || readOrCreate(dataDir, "secret", () => randomBytes(32).toString("hex"));
  try {
    await store.use("migrate", async (db) => {
      await migrate(db);
      await checkIdentity(db, secret, config.userIds);
    });
  } catch (error) {
    await store.close();
    throw error;
  }
  const scratchRoot = resolve(dataDir, "scratch");
  if (store.engine.exclusive) rmSync(scratchRoot, { recursive: true, force: true });
  const scratchDir = join(scratchRoot, randomBytes(6).toString("hex"));
  mkdirSync(scratchDir, { recursive: true, mode: 0o700 });
  const inbox = createInboxWriter(store);
  return {
    config,
    store,
    inbox,
    hashUser: createUserHash(secret, config.userIds),
    sign: (text) => createHmac("sha256", `signing ${secret}`).update(text).digest("base64url"),
    clock,
    env,
    localEngine: store.engine.exclusive ? store.engine : embeddedEngine(join(scratchDir, "engine")),
    scratchDir,
    async close() {
      await inbox.drain();
      await store.close();
      rmSync(scratchDir, { recursive: true, force: true });
    },
  };
}

export async function openProject(options: ProjectOptions): Promise<Project> {
  ensureDataFolder(options.dataDir);
  return openProjectOn(await connect(options.dataDir, options.env.CLICKHOUSE_URL), options);
}
