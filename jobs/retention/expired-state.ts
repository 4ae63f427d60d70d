import { type Relation, relation, type Sql, sql, subquery } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { builtVersions, readRevision } from "../../lib/datasets/revisions.ts";
import { subjectHash, subjectHashes } from "../../lib/erasure/subjects.ts";
import {
  type AggregateSource,
  asImpressionKeyPart,
  type Feature,
  idOf,
  isAttribute,
  sourcesOf,
} from "../../lib/features/definition.ts";
import { withoutPrefix } from "../../lib/features/inheritance.ts";
import { compact, ROW_COLUMNS } from "../../lib/features/offline/compact.ts";
import { contributionRows, keyTerm, mayContribute } from "../../lib/features/offline/contributions.ts";
import { enrich, userOf } from "../../lib/features/offline/enrich.ts";
import { isExpiredStateOf } from "../../lib/features/offline/history.ts";
import { mayInherit, termReader } from "../../lib/features/offline/inherited.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import { isExpiredLoad, snapshotRows } from "../../lib/features/offline/snapshot-rows.ts";
import type { Project } from "../../lib/project/project.ts";
import { columnsOf, loadsOf } from "../../lib/store/loads.ts";
import { defineRecords, type Records } from "../../lib/store/records.ts";
import { inPieces } from "../../lib/store/slices.ts";
import { DAY } from "../../lib/time/duration.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { expiringEvents, isLiveSession, type Round } from "./round.ts";
import { withSignIns } from "./sign-ins.ts";

// Writes the expired aggregate state (see events.ts). Each row has the subject hashes of the people whom it is about,
// in the column `marks`, so that erasure can still find it when the events are gone.

/** The state of an aggregate that is no longer declared is kept for this long, in case its removal was a mistake. */
const GRACE = 30 * DAY;
const AGGREGATES_IN_USE: Records<{ id: string; source: AggregateSource; until: number }> = defineRecords(
  "aggregate",
  ({ until }) => until,
);
const PERSON_FIELDS: Record<string, string> = { user_id: "user", session_id: "session" };

/** Records which aggregates are in use, by the configuration or by a built dataset. */
export async function noteAggregates({ config, clock }: Project, db: Db): Promise<void> {
  const features: Feature[] = [...config.features];
  for (const id of await builtVersions(db))
    features.push(...Object.values((await readRevision(db, id))?.manifest.definition.features ?? {}));
  const declared = features
    .flatMap(sourcesOf)
    .flatMap((source) => (isAttribute(source) ? [] : { id: idOf(source), source }));
  await AGGREGATES_IN_USE.write(
    db,
    declared.map((wanted) => ({ ...wanted, until: clock() + GRACE })),
  );
}

/**
 * When any aggregate was last in use. `GRACE` is measured up to then, so that running without a configuration for a
 * long time does not delete the state of all aggregates.
 */
const lastNoted = async (db: Db): Promise<number> =>
  Math.max(0, ...(await AGGREGATES_IN_USE.read(db, 0)).map(({ until }) => until - GRACE));

/**
 * The aggregates whose state a round must write. An aggregate with a `baseline` column counts only the events after a
 * snapshot's time, so it needs a separate state for each snapshot that may still be read.
 */
export async function aggregatesToKeep({ db, view }: Reader, lastKnown: number): Promise<AggregateSource[]> {
  const aggregates: AggregateSource[] = [];
  for (const { source } of await AGGREGATES_IN_USE.read(db, await lastNoted(db))) {
    const { baseline, ...plain } = source;
    const loads = baseline
      ? await db.rows<{ as_of: number; known_at: number }>(
          sql`SELECT as_of, known_at FROM ${loadsOf(view, columnsOf(baseline))} ORDER BY known_at`,
        )
      : [];
    const inForce = loads.findLastIndex(({ known_at }) => known_at <= lastKnown);
    const times = [...(inForce < 0 ? [0] : []), ...loads.slice(Math.max(inForce, 0)).map(({ as_of }) => as_of)];
    aggregates.push(
      ...(baseline ? times.filter((since) => since <= lastKnown).map((since) => ({ ...plain, since })) : [source]),
    );
  }
  return [...new Map(aggregates.map((source) => [idOf(source), source])).values()];
}

/** One part of `key`, as `joinKey` wrote it. */
function partOfKey({ by }: AggregateSource, index: number): Sql {
  if (by.length === 1) return sql`key`;
  const lengthOf = (rest: Sql): Sql => sql`toUInt32OrZero(substringIndex(${rest}, ':', 1))`;
  let rest = sql`key`;
  for (let part = 0; part < index; part++)
    rest = sql`substring(${rest}, position(${rest}, ':') + 1 + ${lengthOf(rest)})`;
  return sql`substring(${rest}, position(${rest}, ':') + 1, ${lengthOf(rest)})`;
}

const keepsEvents = ({ aggregate }: AggregateSource): boolean => aggregate === "last" || aggregate === "list";

/** For an event that is enriched for `source`: the subject hash of its user or, for a guest, of its session. */
function ownerHash(source: AggregateSource): Sql {
  const [user, session] = [userOf(source), termReader(source.from, mayInherit(source))(keyTerm("session_id"))];
  return sql`if(${user} != '', ${subjectHash("user", user)}, ${subjectHash("session", session)})`;
}

/**
 * Compacts `rows`, and gives each result the subject hashes of the people in its key or its value. A row of `last` or
 * `list` still stands for one event, and also keeps that event's hashes from the column `marks`.
 */
function compactWithSubjects(source: AggregateSource, rows: Relation, cut: number): Sql {
  const inKey = source.by
    .map(asImpressionKeyPart)
    .flatMap((part, index) =>
      typeof part === "string" && PERSON_FIELDS[part] ? subjectHash(PERSON_FIELDS[part], partOfKey(source, index)) : [],
    );
  const counted = PERSON_FIELDS[withoutPrefix(source.of ?? "")];
  const marks = subjectHashes(...inKey, ...(counted ? [subjectHash(counted, sql`JSONExtractString(json)`)] : []));
  const compacted = subquery(compact(source, rows, cut));
  const withEventHashes = relation`
    SELECT * FROM ${compacted} ANY LEFT JOIN (SELECT key, id, marks AS own FROM ${rows}) USING (key, id)`;
  return sql`
    SELECT ${ROW_COLUMNS}, arrayFilter(mark -> mark != 0, arrayDistinct(arrayConcat(${marks}, ${keepsEvents(source) ? sql`own` : subjectHashes()}))) AS marks
    FROM ${keepsEvents(source) ? withEventHashes : compacted}`;
}

/**
 * Writes each aggregate's new state: its previous state, plus the contributions of the events that this round deletes.
 */
export async function writeExpiredState(round: Round, isRetained: Sql): Promise<void> {
  const { db, view, next } = round;
  const cut = next.lastKnown + 1;
  for (const source of round.aggregates) {
    await db.withScope(async () => {
      const isEarlier = view.expiry ? isExpiredStateOf(view.expiry, source) : false;
      const gathered = await db.stage(
        "remains",
        sql`SELECT ${ROW_COLUMNS}, marks FROM remains WHERE ${isEarlier}`,
        sql`MergeTree ORDER BY key`,
      );
      // A retained event is left out of the state, because readers still count it from `events`. The exception is a
      // retained attribute event, which aggregates do not read.
      const deleted = relation`
      SELECT * FROM ${expiringEvents(round, source.from)}
      WHERE ${mayContribute(source)} AND (${source.from === "attribute"} OR NOT ${isRetained})`;
      // An outcome may name its user only through its impression. `enrich` joins that if the user is part of the key.
      const withOwner = keepsEvents(source) ? { ...source, by: [...source.by, ...Object.keys(PERSON_FIELDS)] } : source;
      const marks = sql`${keepsEvents(source) ? subjectHashes(ownerHash(withOwner)) : subjectHashes()} AS marks`;
      const loaded = await snapshotRows(round, source, isExpiredLoad(next));
      for (const piece of [...(await inPieces(db, deleted, round.sliceRows)), ...loaded]) {
        await db.withScope(async () => {
          const given = contributionRows(source, await enrich(round, piece, [withOwner], FAR_FUTURE), [marks]);
          const rows = await db.stage(
            "going",
            sql`SELECT ${ROW_COLUMNS}, marks FROM ${given}`,
            sql`MergeTree ORDER BY tuple()`,
          );
          await db.run(sql`INSERT INTO ${gathered} ${compactWithSubjects(source, rows, cut)}`);
        });
      }
      const session = source.by.map(asImpressionKeyPart).indexOf("session_id");
      const isKept = session < 0 ? true : await isLiveSession(round, partOfKey(source, session), gathered);
      const compacted = relation`SELECT * FROM (${compactWithSubjects(source, gathered, cut)}) WHERE ${isKept}`;
      const kept = keepsEvents(source)
        ? await withSignIns(round, await db.stage("kept_remains", sql`SELECT * FROM ${compacted}`))
        : compacted;
      await db.run(sql`
      INSERT INTO remains (stored_on, source, ${ROW_COLUMNS}, marks)
      SELECT ${next.carriedOn}, ${idOf(source)}, ${ROW_COLUMNS}, marks FROM ${kept}`);
    });
  }
}
