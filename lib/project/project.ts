import { createHmac, createSecretKey, randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Engine } from "../clickhouse/connection.ts";
import { embeddedEngine } from "../clickhouse/embedded.ts";
import { serverEngine } from "../clickhouse/server.ts";
import { type Db, openStore, type Store } from "../clickhouse/store.ts";
import type { Config } from "../config/config.ts";
import { createDirectLog } from "../event-log/direct.ts";
import type { EventLog } from "../event-log/event-log.ts";
import { type KafkaLog, openKafkaLog } from "../event-log/kafka.ts";
import { createUserHash, type HashUser } from "../events/user-hash.ts";
import { createMemoryStore } from "../features/online/memory.ts";
import { openRedisStore } from "../features/online/redis.ts";
import type { OnlineStore } from "../features/online/store.ts";
import { readKafkaSettings } from "../kafka/settings.ts";
import { insertIfAbsent } from "../store/commit-log.ts";
import { migrate } from "../store/migrate.ts";
import { openTimekeeper, type Timekeeper } from "../store/timekeeper.ts";
import type { Clock } from "../time/instant.ts";
import { createMonotonicClock, readBootId } from "../time/machine.ts";
import { messageOf, UserError } from "../user-error.ts";
import { createScratchDir } from "./scratch.ts";
import { ensureDataFolder, readOrCreate } from "./secret-files.ts";

/** What every job and service works with. */
export interface Project {
  config: Config;
  store: Store;
  eventLog: EventLog;
  /** `eventLog` again, if it is Kafka. */
  kafka?: KafkaLog;
  online: OnlineStore;
  secret: string;
  hashUser: HashUser;
  /** A signature that only processes of this store can make. */
  sign(text: string): string;
  /**
   * For timestamps. It follows the wall clock, but ignores its brief errors, and goes back only to undo a step ahead
   * that it had followed.
   */
  clock: Clock;
  /** Provides `clock`, and says when the wall clock is in doubt. */
  steady: Timekeeper;
  /** Milliseconds from an arbitrary start, for intervals. It never jumps, and means nothing to another process. */
  monotonic: Clock;
  /** Waits. Tests replace it, to advance their own clock. */
  sleep(ms: number): Promise<void>;
  env: NodeJS.ProcessEnv;
  dataDir: string;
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
  /** The wall clock. */
  clock: Clock;
  monotonic?: Clock;
  /** Processes with the same id have the same monotonic clock. */
  boot?: string;
  sleep?: Project["sleep"];
}

export const SECRET_FILE = "secret";
export const enginePath = (dataDir: string): string => resolve(dataDir, "clickhouse");

async function connect(dataDir: string, { CLICKHOUSE_URL, CLICKHOUSE_CLUSTER }: NodeJS.ProcessEnv): Promise<Store> {
  if (!CLICKHOUSE_URL) return openStore(embeddedEngine(enginePath(dataDir)), "joinery");
  const urls = CLICKHOUSE_URL.trim().split(/\s*,\s*(?=https?:)/);
  if (!urls.every((url) => url.startsWith("http") && URL.canParse(url))) {
    throw new UserError("invalid", "CLICKHOUSE_URL must look like http://user:password@host:8123/database");
  }
  const addresses = urls.map((url) => new URL(url));
  const [database = "", other] = new Set(
    addresses.map(({ pathname }) => decodeURIComponent(pathname.slice(1)) || "joinery"),
  );
  if (other) throw new UserError("invalid", "Every node in CLICKHOUSE_URL must name the same database");
  if (urls.length > 1 && !CLICKHOUSE_CLUSTER) {
    throw new UserError(
      "invalid",
      "CLICKHOUSE_URL lists several nodes, so set CLICKHOUSE_CLUSTER to their cluster's name",
    );
  }
  return openStore(serverEngine(urls, CLICKHOUSE_CLUSTER || undefined), database).catch((error) => {
    const origins = addresses.map(({ origin }) => origin).join(", ");
    throw new UserError("unavailable", `Cannot use ClickHouse at ${origins} (CLICKHOUSE_URL): ${messageOf(error)}`);
  });
}

/**
 * Refuses another secret or `user_ids` setting than the store's, under which one person would be stored with two ids.
 */
async function checkIdentity(db: Db, secret: string, userIds: Config["userIds"]): Promise<void> {
  const fingerprint = createHmac("sha256", secret).update("\0store fingerprint").digest("hex");
  const { value: stored } = await insertIfAbsent(db, "identity", 1, { fingerprint, userIds });
  if (stored.fingerprint !== fingerprint) {
    throw new UserError(
      "conflict",
      "The hashing secret is not the one that this store was created with. Set JOINERY_SECRET to that one " +
        "(a generated secret is in the file `secret` of the first data folder).",
    );
  }
  if (stored.userIds !== userIds) {
    throw new UserError(
      "conflict",
      `This store was created with user_ids: ${stored.userIds}. Keep that setting, or start a new store.`,
    );
  }
}

/** Each store has its own key prefix in Redis, so that another or a restored store never continues from its values. */
async function openOnlineStore(store: Store, { config, env }: ProjectOptions, monotonic: Clock): Promise<OnlineStore> {
  if (!env.REDIS_URL) return createMemoryStore(config.limits.online_bytes, monotonic);
  const { value: id } = await store.use("open", (db) =>
    insertIfAbsent(db, "online", 1, randomBytes(4).toString("hex")),
  );
  return openRedisStore(env.REDIS_URL, id);
}

/** Takes a store that is already connected, and closes it with the project or on failure. */
export async function openProjectOn(store: Store, options: ProjectOptions): Promise<Project> {
  const {
    config,
    dataDir,
    env,
    clock: wall,
    monotonic = createMonotonicClock(),
    boot = readBootId(),
    sleep = setTimeout,
  } = options;
  const secret = env.JOINERY_SECRET || readOrCreate(dataDir, SECRET_FILE, () => randomBytes(32).toString("hex"));
  const signingKey = createSecretKey(Buffer.from(`signing ${secret}`));
  const sign = (text: string): string => createHmac("sha256", signingKey).update(text).digest("base64url");
  let kafka: KafkaLog | undefined;
  let online: OnlineStore;
  let steady: Timekeeper;
  // A store that cannot be written to, as on a full disk, can still be read.
  const noteTime = (): Promise<void> => steady.sync().catch(() => {});
  try {
    const kafkaSettings = readKafkaSettings(env);
    await migrate(store);
    await store.use("open", (db) => checkIdentity(db, secret, config.userIds));
    steady = await openTimekeeper(store, { wall, monotonic, boot });
    await noteTime();
    kafka = kafkaSettings && (await openKafkaLog(kafkaSettings, store, config.limits, sign));
    online = await openOnlineStore(store, options, monotonic);
  } catch (error) {
    await store.close();
    throw error;
  }
  const scratchDir = createScratchDir(dataDir, store.engine.exclusive);
  const eventLog = kafka ?? createDirectLog(store);
  return {
    config,
    store,
    eventLog,
    kafka,
    online,
    secret,
    hashUser: createUserHash(secret, config.userIds),
    sign,
    clock: steady.now,
    steady,
    monotonic,
    sleep,
    env,
    dataDir,
    localEngine: store.engine.exclusive ? store.engine : embeddedEngine(join(scratchDir, "engine")),
    scratchDir,
    async close() {
      await eventLog.close();
      await noteTime();
      await store.close();
      await online.close();
      rmSync(scratchDir, { recursive: true, force: true });
    },
  };
}

export async function openProject(options: ProjectOptions): Promise<Project> {
  ensureDataFolder(options.dataDir);
  return openProjectOn(await connect(options.dataDir, options.env), options);
}
