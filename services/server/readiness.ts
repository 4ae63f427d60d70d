import { statfs } from "node:fs/promises";
import { sql } from "../../lib/clickhouse/sql.ts";
import { layOut } from "../../lib/features/online/tables.ts";
import type { Project } from "../../lib/project/project.ts";
import { currentView } from "../../lib/store/read-view.ts";
import { UserError } from "../../lib/user-error.ts";
import type { ServerRole } from "./roles.ts";

/** Throws a `UserError` that says what is missing. */
type Check = (project: Project) => Promise<unknown>;

/** ClickHouse reserves this much disk before it writes any part. */
const MIN_FREE_BYTES = 2 ** 20;

const noAnswerFrom =
  (service: string) =>
  (cause: unknown): never => {
    throw cause instanceof UserError ? cause : new UserError("unavailable", `${service} does not answer`, { cause });
  };

const kafkaAnswers: Check = async ({ kafka }) => kafka?.probe().catch(noAnswerFrom("Kafka"));

const inboxTakesEvents: Check = async ({ store, dataDir }) => {
  await store.use("ready", (db) => db.rows(sql`SELECT 1 FROM inbox LIMIT 0`)).catch(noAnswerFrom("The store"));
  if (!store.engine.exclusive) return;
  const { bavail, bsize } = await statfs(dataDir);
  if (bavail * bsize < MIN_FREE_BYTES) throw new UserError("unavailable", "The store's disk is full");
};

/** `currentView` refuses a store whose restore has not finished, and the query needs every shard. */
const eventsCanBeRead: Check = ({ store }) =>
  store
    .use("ready", (db) => currentView(db).then(() => db.rows(sql`SELECT 1 FROM events WHERE batch = 0 LIMIT 1`)))
    .catch(noAnswerFrom("The store"));

const featuresAreLoaded: Check = async ({ config, online }) => {
  const requests = layOut(config).tableGroups.map(({ name }) => ({ table: name, keys: [] }));
  if (requests.length === 0) return;
  const found = await online.read(requests).catch(noAnswerFrom("The online store"));
  if (found.some(({ cursor }) => !cursor?.served))
    throw new UserError("unavailable", "The online features are not loaded yet");
};

const checksFor = ({ kafka }: Project): Record<ServerRole, Check[]> => ({
  collector: [kafka ? kafkaAnswers : inboxTakesEvents],
  sink: [kafkaAnswers, inboxTakesEvents],
  api: [eventsCanBeRead, featuresAreLoaded],
  jobs: [eventsCanBeRead],
});

/** Resolves if each of the roles can do its work now. */
export async function checkReadiness(project: Project, roles: ServerRole[]): Promise<void> {
  const checks = new Set(roles.flatMap((role) => checksFor(project)[role]));
  await Promise.all([...checks].map((check) => check(project)));
}
