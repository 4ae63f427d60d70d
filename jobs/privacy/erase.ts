import { isIn, type Relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { revisionKey } from "../../lib/datasets/revisions.ts";
import { BY_SETTLING, idsOf, readPending, tombstonesOf } from "../../lib/erasure/receipts.ts";
import {
  EVENT_SUBJECT_HASHES,
  EVENT_SUBJECTS,
  hasAnyTombstone,
  ignoringTime,
  isTheirs,
  type Persons,
  type SubjectColumns,
  subjectHashes,
} from "../../lib/erasure/subjects.ts";
import {
  exampleTables,
  FIXED_PERSONAL_TABLES,
  type PersonalDataTable,
  personalDataTables,
} from "../../lib/erasure/tables.ts";
import { CHECKPOINT_POSITION } from "../../lib/features/offline/history.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { clearScratch } from "../../lib/project/scratch.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { notePurge, type Purge, purgesSince, requestsWithPurge, withUpkeepLease } from "../../lib/store/purges.ts";
import { countRows, deleteRows, rewriteRows, waitForOldParts } from "../../lib/store/remove.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Receipt } from "../../schemas/types/api.ts";
import { amendManifests, dropOutdatedRecounts, recount } from "../datasets/amend.ts";
import { updateHealth } from "../health/update.ts";
import type { Updater } from "../online/update.ts";
import { commitMarker } from "../settle/batch.ts";
import { correctTombstonesAhead } from "../settle/erased.ts";
import { sweepInbox } from "../settle/sweep.ts";
import { settleToWatermark } from "../settle/watermark.ts";
import { discover } from "./discover.ts";
import { mirrorLedger } from "./ledger-file.ts";
import { findMentions } from "./mentions.ts";
import { waitForOnlineStore } from "./online.ts";
import { createReceiptWriter, type ReceiptWriter } from "./receipt-writer.ts";
import { replaceSamples, stageUnchangedSamples } from "./samples.ts";
import { invalidateWithheld } from "./withheld.ts";

// The erasure pass, which applies all pending requests together.
//
// The problem: a person's rows are in many tables, some name no user, and more may arrive while they are being deleted.
//
// 1. Settle what is on its way, and put the requests' tombstones in force, so that settling drops later arrivals.
// 2. Follow ids from the rows that name the people, and store a tombstone for each id found (discover.ts).
// 3. Delete their events, then what was derived from events: checkpoints, examples and online values.
// 4. Search every table again. If nothing is left, wait for the old files to leave the disk, and verify the receipts.
//
// Invariant: an id's tombstone is stored before any row that leads to it is deleted. So after a crash the pass can
// simply start again.
//
// Example: Eve's impression i1 has a click that names only i1. Step 2 stores a tombstone for i1. If the process dies
// after deleting the impression, the next pass still finds the click by that tombstone.

interface Pass {
  project: Project;
  db: Db;
  requests: Receipt[];
  /** The id of the pass's first request. The pass's purges, which tell builds what to compute again, are kept under it. */
  id: string;
  persons: Persons;
  receiptWriter: ReceiptWriter;
}

const MAX_TRIES = 3;

/** Which hours and features the removal will change. It must be called while the events are still stored. */
async function describePurge({ db, id, requests, persons }: Pass): Promise<Purge> {
  const gone = await db.stage(
    "gone",
    sql`
      SELECT type, impression_id, request_id, entity, ${KNOWN_AT} AS known_at FROM events
      WHERE ${isTheirs(EVENT_SUBJECTS, persons)}`,
  );
  const hours = await db.column<number>(sql`
    SELECT DISTINCT hour FROM events WHERE type = 'impression' AND (${isTheirs(ignoringTime(EVENT_SUBJECTS), persons)}
      OR id IN (SELECT impression_id FROM ${gone}) OR request_id IN (SELECT request_id FROM ${gone} WHERE type = 'prediction'))`);
  const first = await db.one<Record<"events" | "attributes", number | null>>(sql`
    SELECT minOrNull(known_at) AS events, minOrNullIf(known_at, entity NOT IN ('', 'user', 'session')) AS attributes FROM ${gone}`);
  // Their expired events may still count in a shared aggregate, such as the users who saw an item, from any time on.
  const hasExpiredState = (await countRows(db, "remains", hasAnyTombstone(sql`marks`, persons))) > 0;
  return {
    erasure: id,
    requests: idsOf(requests),
    hours,
    eventsFrom: hasExpiredState ? 0 : (first.events ?? undefined),
    attributesFrom: first.attributes ?? undefined,
  };
}

/** One purge that covers all those which this pass has noted, also in a try that crashed. */
async function purgeSoFar({ db, id, requests }: Pass): Promise<Purge> {
  const own = await purgesSince(db, 0, id);
  const earliest = (name: "eventsFrom" | "attributesFrom"): number | undefined =>
    own.flatMap((purge) => purge[name] ?? []).sort((a, b) => a - b)[0];
  const hours = [...new Set(own.flatMap((purge) => purge.hours))];
  return {
    erasure: id,
    requests: idsOf(requests),
    hours,
    eventsFrom: earliest("eventsFrom"),
    attributesFrom: earliest("attributesFrom"),
  };
}

/**
 * Commits an empty batch that announces the erasure, and returns its number. From that batch on, settling checks
 * arrivals against the tombstones, and builds that began earlier start again. `isLast` also makes the online store
 * reload.
 */
async function commitErasureBatch({ project }: Pass, purge?: Purge, isLast = false): Promise<number> {
  const { position } = await commitMarker(project.store, async ({ number }, db) => {
    if (purge) await notePurge(db, number, purge);
    return { erasedAt: number, purgedAt: number, ...(isLast && { rewrittenAt: number }) };
  });
  return position;
}

/**
 * When settling drops an erased person's late impression, it requests the erasure of the outcomes that name its id. If
 * somebody else's impression with that id has been stored since, those outcomes belong to it, and are spared.
 */
async function spareClaimedOutcomes({ project, db, requests }: Pass): Promise<void> {
  const ids = idsOf(requests.filter(({ requested_by, people }) => requested_by === BY_SETTLING && people === 0));
  if (ids.length === 0) return;
  const marks = await db.column<string>(sql`
    SELECT DISTINCT toString(${EVENT_SUBJECT_HASHES.own}) FROM events
    WHERE type = 'impression' AND ${EVENT_SUBJECT_HASHES.own} IN (SELECT mark FROM ${tombstonesOf(ids)})`);
  const isClaimed = sql`${isIn(sql`erasure`, ids)} AND ${isIn(sql`toString(mark)`, marks)}`;
  await deleteRows(project.store, "tombstones", isClaimed);
}

/** The batches after which settling has checked every event against all of the pass's tombstones. */
interface CheckedAfter {
  events: number;
  /**
   * Settling keeps an outcome while its impression is stored, so this batch comes after the impressions are deleted.
   */
  outcomes: number;
}

/**
 * A condition for the rows that a pass must delete. If settling has checked an event against the tombstones and let it
 * in, and the event only shares an id with the persons', it is somebody else's. Otherwise anyone could keep a pass from
 * ending by sending such events.
 */
function mustGo({ table, subjects }: PersonalDataTable, persons: Persons, checkedAfter: CheckedAfter): Sql {
  // An impression that only shares a request with the persons' may be a guest's, so it is left for settling to decide.
  if (table === "inbox")
    return sql`${isTheirs(subjects, persons)} AND (type != 'impression' OR ${isSurelyTheirs(subjects, persons)})`;
  if (subjects !== EVENT_SUBJECTS) return isTheirs(subjects, persons);
  const isUnchecked = sql`batch <= if(type = 'outcome', ${checkedAfter.outcomes}, ${checkedAfter.events})`;
  return sql`${isTheirs(subjects, persons)} AND (${isUnchecked} OR ${isSurelyTheirs(subjects, persons)})`;
}

/** The event is theirs by its user, its session or its own id, and not only by a request or impression that it names. */
const isSurelyTheirs = (subjects: SubjectColumns, persons: Persons): Sql =>
  isTheirs({ ...subjects, links: subjectHashes(EVENT_SUBJECT_HASHES.own) }, persons);

interface Removal {
  /** The batch after which no event of theirs is left. */
  erasedAt: number;
  checkedAfter: CheckedAfter;
  /** The samples of served values that are still right. */
  samples?: Relation;
}

async function removeEvents(pass: Pass, onProgress: OnProgress): Promise<Removal> {
  const { project, db, id, persons, receiptWriter } = pass;
  onProgress({ step: "Finding what is theirs", done: 0, total: 1 });
  // Do not search for sessions twice. An earlier try has stored those that it found, and may have deleted the rows that
  // showed other sessions not to be the persons'.
  const searched = await requestsWithPurge(db, idsOf(pass.requests));
  const { found, doubted } = await discover(db, persons, searched);
  await db.run(sql`
    INSERT INTO tombstones (mark, until, position, erasure) SELECT mark, until, position, erasure FROM ${found}`);
  await receiptWriter.count(doubted);
  // If an earlier try has deleted events, we cannot tell which samples they contributed to, so no sample is kept.
  const isFirstTry = (await purgesSince(db, 0, id)).length === 0;
  const samples = isFirstTry ? await stageUnchangedSamples(project, db, persons) : undefined;
  const announcedAt = await commitErasureBatch(pass, await describePurge(pass));
  const checkedAfter = { events: announcedAt, outcomes: announcedAt };
  // Health counts stay after an erasure, so they are brought up to date while the rows are still there to count.
  await updateHealth(project);
  await sweepInbox(project);
  for (const [done, personal] of FIXED_PERSONAL_TABLES.entries()) {
    onProgress({ step: "Erasing events", done, total: FIXED_PERSONAL_TABLES.length });
    await deleteRows(project.store, personal.table, mustGo(personal, persons, checkedAfter));
  }
  checkedAfter.outcomes = await commitErasureBatch(pass);
  for (const personal of FIXED_PERSONAL_TABLES.filter(({ subjects }) => subjects === EVENT_SUBJECTS))
    await deleteRows(
      project.store,
      personal.table,
      sql`batch > ${announcedAt} AND ${mustGo(personal, persons, checkedAfter)}`,
    );
  return { erasedAt: await commitErasureBatch(pass, await purgeSoFar(pass), true), checkedAfter, samples };
}

/**
 * Removes what was computed from the events. Checkpoints mix many people's events, so all are deleted and made again.
 */
async function removeDerived({ project, db, id, requests, persons }: Pass, erasedAt: number): Promise<void> {
  const { store, clock } = project;
  await deleteRows(store, "baselines", sql`position < ${erasedAt}`);
  await deleteRows(store, "baseline_values", sql`${CHECKPOINT_POSITION} < ${erasedAt}`);
  await deleteRows(store, "records", sql`kind = 'feature' AND JSONHas(value, 'parity', 'example', 'key')`);
  await store.withMutex("export", async () => {
    for (const { table, subjects } of await exampleTables(db)) {
      // Their examples from after the request are deleted too, since the features may come from events before it.
      const isDeleted = isTheirs(ignoringTime(subjects), persons);
      const mentions = await findMentions(db, table, persons);
      await db.withScope(() => recount(db, table, isDeleted, mentions));
      if (mentions) {
        await dropOutdatedRecounts(store);
        await rewriteRows(store, table, mentions);
      }
      await deleteRows(store, table, isDeleted);
    }
    await amendManifests(db, (manifest) => ({
      by: "erasure",
      at: formatTime(clock()),
      erasure: requests.findLast(({ revisions }) => revisions.includes(revisionKey(manifest)))?.id ?? id,
    }));
  });
}

async function isAnythingLeft({ db, persons }: Pass, checkedAfter: CheckedAfter): Promise<boolean> {
  for (const personal of await personalDataTables(db)) {
    // Skip the inbox: a retry that has only just reached it is dropped by the next settling.
    if (personal.table !== "inbox" && (await countRows(db, personal.table, mustGo(personal, persons, checkedAfter))))
      return true;
  }
  return false;
}

async function runPass(
  project: Project,
  db: Db,
  requests: Receipt[],
  updater: Updater,
  onProgress: OnProgress,
): Promise<void> {
  const { store, clock } = project;
  const ids = idsOf(requests) as [string, ...string[]];
  // What is still on its way is stored first, so that its ids are followed too.
  const wanted = Math.min(Math.max(...requests.map(({ requested_at }) => Date.parse(requested_at))), clock());
  if ((await settleToWatermark(project, wanted)).asOf < wanted)
    throw new UserError("unavailable", "The sinks are behind, so the erasure stays pending until they have caught up.");
  const persons = { tombstones: tombstonesOf(ids), now: clock() };
  const pass: Pass = {
    project,
    db,
    requests,
    id: ids[0],
    persons,
    receiptWriter: createReceiptWriter(project, db, requests, persons),
  };
  // A request stores its tombstones with `until` negated, which settling ignores. This puts them in force.
  await db.run(sql`
    INSERT INTO tombstones (mark, until, position, erasure)
    SELECT DISTINCT mark, -until, position, erasure FROM tombstones WHERE ${isIn(sql`erasure`, ids)} AND until < 0`);
  await correctTombstonesAhead(db, persons.tombstones, persons.now);
  await spareClaimedOutcomes(pass);
  await commitErasureBatch(pass);
  for (let tries = 1; ; tries++) {
    const isDone = await db.withScope(async () => {
      const { erasedAt, checkedAfter, samples } = await removeEvents(pass, onProgress);
      onProgress({ step: "Erasing examples", done: 0, total: 1 });
      await removeDerived(pass, erasedAt);
      onProgress({ step: "Loading the online features again", done: 0, total: 1 });
      await waitForOnlineStore(project, updater, erasedAt);
      await replaceSamples(store, db, erasedAt, samples);
      onProgress({ step: "Verifying", done: 0, total: 1 });
      return !(await isAnythingLeft(pass, checkedAfter));
    });
    if (isDone) break;
    if (tries === MAX_TRIES)
      throw new UserError("unavailable", "Rows of the erased keep coming. The erasure stays pending.");
  }
  await store.withMutex("import", () => store.withMutex("export", () => clearScratch(project)));
  await waitForOldParts(store);
  await mirrorLedger(project);
  await pass.receiptWriter.verify();
  invalidateWithheld(project);
}

/** Returns when every request that was recorded before the call is verified. */
export async function applyErasures(
  project: Project,
  updater: Updater,
  onProgress: OnProgress = () => {},
): Promise<void> {
  const { store } = project;
  const awaited = new Set(idsOf(await store.use("erase", readPending)));
  if (awaited.size === 0) return;
  await withUpkeepLease(store, () =>
    store.use("erase", async (db) => {
      const requests = await readPending(db);
      // Callers that waited for one pass do not each start another for the requests that came meanwhile.
      if (requests.some(({ id }) => awaited.has(id))) await runPass(project, db, requests, updater, onProgress);
    }),
  );
}
