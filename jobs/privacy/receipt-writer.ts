import { isIn, type Relation, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { builtVersions, hoursOfRevision, liveRevisions, revisionKey } from "../../lib/datasets/revisions.ts";
import { ERASURES, idsOf, requestedUsers } from "../../lib/erasure/receipts.ts";
import { ignoringTime, isTheirs, type Persons, type SubjectColumns } from "../../lib/erasure/subjects.ts";
import { exampleTables, FIXED_PERSONAL_TABLES } from "../../lib/erasure/tables.ts";
import { describesPerson } from "../../lib/events/row.ts";
import { count, plural } from "../../lib/figures.ts";
import type { Project } from "../../lib/project/project.ts";
import { BACKUP_ACTION, readAudit } from "../../lib/store/audit.ts";
import { readEntry } from "../../lib/store/commit-log.ts";
import { currentView } from "../../lib/store/read-view.ts";
import { nodesOf } from "../../lib/store/topology.ts";
import { formatTime } from "../../lib/time/instant.ts";
import type { Receipt } from "../../schemas/types/api.ts";
import { listManagedSources } from "../loads/runs.ts";
import { ownerHashes } from "./discover.ts";
import { addDownloads } from "./downloads.ts";
import { findMentions } from "./mentions.ts";
import type { Sessions } from "./sessions.ts";

/** What a pass finds for each of its requests. It changes their receipts in place, and stores them. */
export interface ReceiptWriter {
  /** Counts the rows that are about to go. It comes before the removal, so that a crash loses no finding. */
  count(doubted: Sessions["doubted"]): Promise<void>;
  /** Completes the receipts, which ends the erasure. */
  verify(): Promise<void>;
}

const MAX_BACKUPS = 1000;

async function storeWarnings(project: Project, db: Db): Promise<string[]> {
  const { store, online } = project;
  const running = (await listManagedSources(project)).filter(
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

/** Says why some of a request's ids may have matched nobody. `repeated` of them were in an earlier request. */
function unmatchedWarning({ config }: Project, { people, matched }: Receipt, repeated: number): string[] {
  if (matched === null || matched === people) return [];
  const reasons = [
    "be mistyped, or differ in case or spaces from what your app sends",
    ...(config.userIds === "hashed"
      ? ["be the hash that pulled files and the console show, where your app's own id is needed"]
      : []),
    "be of someone whose events came without consent, have expired or were already erased",
  ];
  const headline = matched
    ? `${count(people - matched)} of the ${count(people)} ids matched nobody.`
    : "Nobody matched.";
  const earlier = `${people === 1 ? "This id was" : `${count(repeated)} of the ids ${repeated === 1 ? "was" : "were"}`} in an earlier request.`;
  return [[headline, ...(repeated ? [earlier] : []), `An id may ${reasons.join("; or ")}.`].join(" ")];
}

const doubtedWarning = (sessions: number): string =>
  `The guest events of ${plural(sessions, "session")} were kept. Only a client key named the person in them, and in too many at once for sign-ins.`;

export function createReceiptWriter(project: Project, db: Db, requests: Receipt[], persons: Persons): ReceiptWriter {
  const ids = idsOf(requests);
  const byId = new Map(requests.map((request) => [request.id, request]));
  const receiptOf = (id: string): Receipt => byId.get(id) as Receipt;
  /**
   * The rows that this run has counted, by request and table. A run that crashed may have counted more before deleting
   * them.
   */
  const counted = new Map<string, number>();

  /**
   * Counts the persons' rows of a table into the receipts. Returns a table of those rows, each with its `place` and
   * every `erasure` and `mark` that covers it, and adds those pairs to `matched`.
   */
  async function countTable(
    table: string,
    subjects: SubjectColumns,
    place: Sql,
    matched: Relation,
  ): Promise<Relation | undefined> {
    const rows = await db.stage(
      "their_rows",
      sql`
        SELECT generateUUIDv4() AS row_id, ${ownerHashes(subjects, persons)} AS owners, ${place} AS place
        FROM ${tableNamed(table)} WHERE ${isTheirs(subjects, persons)}`,
    );
    if ((await db.rows(sql`SELECT 1 FROM ${rows} LIMIT 1`)).length === 0) return undefined;
    const held = await db.stage(
      "held_rows",
      sql`
        SELECT row_id, place, mark, erasure FROM (SELECT *, arrayJoin(owners) AS mark FROM ${rows})
        JOIN (SELECT DISTINCT mark, erasure FROM ${persons.tombstones}) USING mark`,
    );
    const totals = sql`SELECT erasure, uniqExact(row_id) AS rows FROM ${held} GROUP BY erasure`;
    for (const { erasure, rows } of await db.rows<{ erasure: string; rows: number }>(totals)) {
      const { removed } = receiptOf(erasure);
      const total = (counted.get(`${erasure} ${table}`) ?? 0) + rows;
      counted.set(`${erasure} ${table}`, total);
      removed[table] = Math.max(removed[table] ?? 0, total);
    }
    await db.run(sql`INSERT INTO ${matched} SELECT DISTINCT mark, erasure FROM ${held}`);
    return held;
  }

  async function noteRevisions(table: string, held: Relation): Promise<void> {
    for (const version of await builtVersions(db)) {
      for (const revision of (await liveRevisions(db, version)).filter((one) => one.table === table)) {
        const query = sql`SELECT DISTINCT erasure FROM ${held} WHERE place IN (SELECT hour, run FROM ${hoursOfRevision(revision)})`;
        for (const receipt of (await db.column<string>(query)).map(receiptOf))
          receipt.revisions = [...new Set([...receipt.revisions, revisionKey(revision.manifest)])];
      }
    }
  }

  /** For each request, how many of its users meet a condition on `mark` and `erasure`. */
  async function countUsers(condition: Sql): Promise<Map<string, number>> {
    const rows = await db.rows<{ erasure: string; users: number }>(sql`
      SELECT erasure, countIf(${condition}) AS users FROM ${requestedUsers(ids)} GROUP BY erasure`);
    return new Map(rows.map(({ erasure, users }) => [erasure, users]));
  }

  return {
    async count(doubted) {
      for (const { erasure, sessions } of await db.rows<{ erasure: string; sessions: number }>(
        sql`SELECT * FROM ${doubted}`,
      ))
        receiptOf(erasure).warnings = [doubtedWarning(sessions)];
      const matched = await db.stage("matched_marks", sql`SELECT toUInt128(0) AS mark, '' AS erasure LIMIT 0`);
      // Skip the inbox: its rows are in other tables too, or are about to be dropped.
      for (const { table, subjects } of FIXED_PERSONAL_TABLES)
        if (table !== "inbox") await db.withScope(() => countTable(table, subjects, sql`0`, matched));
      for (const { table, subjects } of await exampleTables(db)) {
        await db.withScope(async () => {
          const place = sql`(_hour, toString(_run))`;
          const held = await countTable(table, ignoringTime(subjects), place, matched);
          if (held) await noteRevisions(table, held);
          const mentions = await findMentions(db, table, persons);
          if (!mentions) return;
          const mentioning = sql`
          SELECT DISTINCT place, erasure
          FROM (SELECT ${place} AS place, arrayJoin(${mentions.marks}) AS mark FROM ${tableNamed(table)}
          WHERE ${mentions.where})
          JOIN ${persons.tombstones} USING mark`;
          await noteRevisions(table, await db.stage("mentioning", mentioning));
        });
      }
      for (const [id, users] of await countUsers(sql`(mark, erasure) IN (SELECT * FROM ${matched})`)) {
        const receipt = receiptOf(id);
        const hasRows = Object.keys(receipt.removed).length > 0;
        if (receipt.people > 0) receipt.matched = Math.max(receipt.matched ?? 0, users, Number(hasRows));
      }
      await ERASURES.write(db, requests);
    },

    async verify() {
      const repeated = await countUsers(sql`mark IN (
        SELECT mark FROM tombstones
        WHERE mark IN (SELECT mark FROM ${requestedUsers(ids)}) AND until >= 0 AND NOT ${isIn(sql`erasure`, ids)})`);
      // If nobody matched, a pulled file or a backup can hold the person only if their rows have expired since.
      const { expiry } = await currentView(db);
      const mayBeCopied = requests.filter(({ matched }) => matched !== 0 || expiry);
      await addDownloads(db, mayBeCopied);
      const backups = (await readAudit(db, MAX_BACKUPS, BACKUP_ACTION)).map(({ at, actor }) => ({ at, actor }));
      for (const receipt of mayBeCopied) receipt.backups = backups;
      const warnings = await storeWarnings(project, db);
      for (const receipt of requests) {
        receipt.warnings = [
          ...unmatchedWarning(project, receipt, repeated.get(receipt.id) ?? 0),
          ...receipt.warnings,
          ...warnings,
        ];
        receipt.verified_at = formatTime(project.clock());
      }
      await ERASURES.write(db, requests);
    },
  };
}
