import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { describesPerson } from "../../lib/events/row.ts";
import { plural } from "../../lib/figures.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { clearScratch } from "../../lib/project/scratch.ts";
import { Refusal } from "../../lib/refusal.ts";
import { BACKUP_ACTION, readAudit } from "../../lib/store/audit.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { readEntry } from "../../lib/store/ledger.ts";
import { EVENT_TRAITS, isTheirs, type Persons } from "../../lib/store/marks.ts";
import { inUpkeep, notePurge, type Purge, purgesSince } from "../../lib/store/purges.ts";
import { countRows, deleteRows, outwaitOldParts } from "../../lib/store/remove.ts";
import { nodesOf } from "../../lib/store/topology.ts";
import { FAR_FUTURE, formatTime } from "../../lib/time/instant.ts";
import { BASELINE_POSITION } from "../features/history.ts";
import { updateHealth } from "../health/update.ts";
import { listFeeds } from "../loads/runs.ts";
import type { Updater } from "../online/update.ts";
import { amendManifests, recount } from "../pull/amend.ts";
import { commitMarker } from "../settle/batch.ts";
import { sweepInbox } from "../settle/sweep.ts";
import { settleToWatermark } from "../settle/watermark.ts";
import { discover, marksOfUsers } from "./discover.ts";
import { mirrorLedger } from "./ledger-file.ts";
import { outwaitOnline } from "./online.ts";
import { allPlaces, EVENT_PLACES, examplePlaces } from "./places.ts";
import { ERASURES, newRequest, personsOf, type Receipt, readDownloads, readPending, tombstonesOf } from "./receipts.ts";

// One pass applies every pending request. Each step can be run again, so after a crash the pass simply starts over.

interface Pass {
  project: Project;
  db: Db;
  /** Its first request, under which it keeps what it finds. */
  first: Receipt;
  id: string;
  persons: Persons;
}

const MOST_TRIES = 3;
const MOST_BACKUPS = 1000;

async function describePurge({ db, id, persons }: Pass): Promise<Purge> {
  const gone = await db.stage(
    "gone",
    sql`
      SELECT type, impression_id, request_id, entity, ${KNOWN_AT} AS known_at FROM events
      WHERE ${isTheirs(EVENT_TRAITS, persons)}`,
  );
  const hours = await db.column<number>(sql`
    SELECT DISTINCT hour FROM events WHERE type = 'impression' AND (${isTheirs(EVENT_TRAITS, everOf(persons))}
      OR id IN (SELECT impression_id FROM ${gone}) OR request_id IN (SELECT request_id FROM ${gone} WHERE type = 'prediction'))`);
  const first = await db.one<Record<"events" | "attributes", number | null>>(sql`
    SELECT minOrNull(known_at) AS events, minOrNullIf(known_at, entity NOT IN ('', 'user', 'session')) AS attributes FROM ${gone}`);
  // What has expired may have given to an aggregate of others, such as the users who saw an item.
  const hasRemains = (await countRows(db, "remains", sql`arrayExists(mark -> mark IN (${persons.marks}), marks)`)) > 0;
  return {
    erasure: id,
    hours,
    eventsFrom: hasRemains ? 0 : (first.events ?? undefined),
    attributesFrom: first.attributes ?? undefined,
  };
}

/** All that this pass has noted, also before a crash. */
async function purgeSoFar({ db, id }: Pass): Promise<Purge> {
  const own = await purgesSince(db, 0, id);
  const earliest = (name: "eventsFrom" | "attributesFrom"): number | undefined =>
    own.flatMap((purge) => purge[name] ?? []).sort((a, b) => a - b)[0];
  const hours = [...new Set(own.flatMap((purge) => purge.hours))];
  return { erasure: id, hours, eventsFrom: earliest("eventsFrom"), attributesFrom: earliest("attributesFrom") };
}

/** From its batch on, settling looks for tombstones, and builds that began before it start again. */
async function mark({ project }: Pass, purge?: Purge, isLast = false): Promise<number> {
  const { position } = await commitMarker(project.store, async ({ number }, db) => {
    if (purge) await notePurge(db, number, purge);
    return { erasedAt: number, purgedAt: number, ...(isLast && { rewrittenAt: number }) };
  });
  return position;
}

async function remove({ project, db, first }: Pass, table: string, condition: Sql): Promise<void> {
  const rows = await deleteRows(project.store, table, condition);
  if (rows === 0 || table === "inbox") return;
  first.removed[table] = (first.removed[table] ?? 0) + rows;
  await ERASURES.write(db, [first]);
}

/** An example of what they did after the request may have features of what they did before. */
const everOf = (persons: Persons): Persons => ({ ...persons, until: FAR_FUTURE });

/** Gives the batch after which no event of theirs is left. */
async function removeEvents(pass: Pass, onProgress: OnProgress): Promise<number> {
  const { project, db, id, persons } = pass;
  onProgress({ step: "Finding what is theirs", done: 0, total: 1 });
  const { found } = await discover(db, persons.marks, persons.until);
  await db.run(sql`INSERT INTO tombstones SELECT mark, until, ${id} FROM ${found}`);
  await mark(pass, await describePurge(pass));
  // Health counts what it has yet to count from the rows themselves.
  await updateHealth(project);
  await sweepInbox(project);
  for (const [done, { table, traits }] of EVENT_PLACES.entries()) {
    onProgress({ step: "Erasing events", done, total: EVENT_PLACES.length });
    await remove(pass, table, isTheirs(traits, persons));
  }
  return mark(pass, await purgeSoFar(pass), true);
}

/** Baselines and samples of served values mix many people's events. All go, and are made again. */
async function removeDerived(pass: Pass, erasedAt: number): Promise<void> {
  const { project, db, id, persons } = pass;
  const { store, clock } = project;
  await deleteRows(store, "baselines", sql`position < ${erasedAt}`);
  await deleteRows(store, "baseline_values", sql`${BASELINE_POSITION} < ${erasedAt}`);
  await deleteRows(store, "feature_samples", sql`position < ${erasedAt}`);
  await deleteRows(store, "records", sql`kind = 'feature' AND JSONHas(value, 'parity', 'example', 'key')`);
  await store.inTurn("export", async () => {
    for (const { table, traits } of await examplePlaces(db)) {
      await recount(db, table, isTheirs(traits, everOf(persons)));
      await remove(pass, table, isTheirs(traits, everOf(persons)));
    }
    await amendManifests(db, { by: "erasure", at: formatTime(clock()), erasure: id });
  });
}

async function isAnythingLeft({ db, persons }: Pass): Promise<boolean> {
  for (const { table, traits } of await allPlaces(db)) {
    // A retry that has only just come is dropped by the next settling.
    if (table !== "inbox" && (await countRows(db, table, isTheirs(traits, persons)))) return true;
  }
  return false;
}

async function warningsOf({ project, db }: Pass): Promise<string[]> {
  const { store, online } = project;
  const running = (await listFeeds(project)).filter(
    ({ entity, runs }) =>
      describesPerson({ type: "attribute", entity }) && runs.some(({ state }) => state === "running"),
  );
  let detached = 0;
  for (const node of nodesOf(store)) {
    const query = sql`SELECT name FROM system.detached_parts WHERE database = currentDatabase()`;
    detached += (await store.use("erase", (own) => own.column(query), node)).length;
  }
  const missesRedis = !online.shared && (await readEntry(db, "online"));
  return [
    ...running.map(
      ({ name }) => `A load of ${name} is running. It will store nothing of theirs, and its files go when it ends.`,
    ),
    ...(detached
      ? [`ClickHouse has set aside ${plural(detached, "part")} that no query reads. See system.detached_parts.`]
      : []),
    ...(missesRedis ? ["This store has used Redis, which was not checked, since this process has no REDIS_URL."] : []),
  ];
}

async function runPass(
  project: Project,
  db: Db,
  requests: Receipt[],
  updater: Updater,
  onProgress: OnProgress,
): Promise<void> {
  const { store, clock } = project;
  const [first] = requests as [Receipt];
  const pass: Pass = { project, db, first, id: first.id, persons: personsOf(requests) };
  // What is still on its way is stored first, so that its ids are followed too.
  const wanted = Math.min(pass.persons.until, clock());
  if ((await settleToWatermark(project, wanted)).asOf < wanted)
    throw new Refusal("unavailable", "The sinks are behind, so the erasure stays pending until they have caught up.");
  await db.run(
    sql`INSERT INTO tombstones SELECT DISTINCT mark, -until, erasure FROM ${tombstonesOf(requests)} AND until < 0`,
  );
  await mark(pass);
  for (let tries = 1; ; tries++) {
    const erasedAt = await removeEvents(pass, onProgress);
    onProgress({ step: "Erasing examples", done: 0, total: 1 });
    await removeDerived(pass, erasedAt);
    onProgress({ step: "Loading the online features again", done: 0, total: 1 });
    await outwaitOnline(project, updater, erasedAt);
    onProgress({ step: "Verifying", done: 0, total: 1 });
    if (!(await isAnythingLeft(pass))) break;
    if (tries === MOST_TRIES)
      throw new Refusal("unavailable", "Rows of the erased keep coming. The erasure stays pending.");
  }
  await store.inTurn("import", () => store.inTurn("export", () => clearScratch(project)));
  await outwaitOldParts(store);
  await mirrorLedger(project);
  const findings = {
    removed: first.removed,
    downloads: await readDownloads(db, pass.id),
    backups: (await readAudit(db, MOST_BACKUPS, BACKUP_ACTION)).map(({ at, actor }) => ({ at, actor })),
    warnings: await warningsOf(pass),
    verified_at: formatTime(clock()),
  };
  await ERASURES.write(
    db,
    requests.map((request) => ({ ...request, ...findings })),
  );
}

/** Once this resolves, the erasure will be applied whatever happens. */
export async function requestErasure(project: Project, userIds: (string | number)[], actor: string): Promise<Receipt> {
  const now = project.clock();
  const request = newRequest(new Set(userIds.map(String)).size, actor, now);
  await project.store.use("erase", async (db) => {
    const marks = await marksOfUsers(db, project.hashUser, userIds);
    await db.run(sql`INSERT INTO tombstones SELECT mark, ${-now}, ${request.id} FROM (${marks})`);
    await ERASURES.write(db, [request]);
  });
  await mirrorLedger(project);
  return request;
}

/** Returns when every request that was recorded before the call is verified. */
export async function applyErasures(
  project: Project,
  updater: Updater,
  onProgress: OnProgress = () => {},
): Promise<void> {
  const { store } = project;
  if ((await store.use("erase", readPending)).length === 0) return;
  await inUpkeep(store, () =>
    store.use("erase", async (db) => {
      const requests = await readPending(db);
      if (requests.length) await runPass(project, db, requests, updater, onProgress);
    }),
  );
}
