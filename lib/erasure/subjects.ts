import { list, type Relation, relation, type Sql, sql } from "../clickhouse/sql.ts";
import { IN_FLIGHT } from "../event-log/event-log.ts";
import { CONTEXT_FIELDS, EVENT_FIELDS } from "../events/fields.ts";
import { IS_LOADED } from "../store/loads.ts";
import { FAR_FUTURE } from "../time/instant.ts";

// Recognises a person's rows without storing who the person is.
//
// A subject hash is the hash of the id of a user, a session, a request or an event. Its column is called `mark`. A
// tombstone is a stored subject hash that means "erased". The tombstone of a user or a session covers the rows that
// happened up to its `until`, or were stored up to the batch `position`. Other tombstones cover rows of any time.
//
// The hashes are stored, so a change to how they are computed changes the store's format.

/** `kind` is `user`, `session`, `request` or a type of event. An empty id gives 0, which no tombstone has. */
export const subjectHash = (kind: Sql | string, id: Sql): Sql =>
  sql`if(${id} = '', toUInt128(0), reinterpretAsUInt128(sipHash128(toString(${kind}), toString(${id}))))`;

/** SQL expressions that say whose a table's rows are. */
export interface SubjectColumns {
  /** The user whose row it is, or empty text. */
  owner: Sql;
  /** An array of the hashes of the users that the row names. Any one of them makes the row that user's. */
  people: Sql;
  /** An array of the hashes of its request and event ids. One makes the row a person's, unless it has another owner. */
  links: Sql;
  /** Like `links`, for sessions. They are apart because a session may go on after an erasure, so time matters. */
  sessions: Sql;
  time: Sql;
  /** The batch that stored the row, if the table records it. */
  batch?: Sql;
}

export const subjectHashes = (...hashes: Sql[]): Sql => sql`CAST([${list(hashes)}], 'Array(UInt128)')`;

const EVENT_OWNER = sql`if(entity = 'user', key, user_id)`;

/** The subject hashes of an event's ids. `named` is of the impression that an outcome names. */
export const EVENT_SUBJECT_HASHES = {
  session: subjectHash("session", sql`if(entity = 'session', key, session_id)`),
  request: subjectHash("request", sql`request_id`),
  named: subjectHash("impression", sql`impression_id`),
  own: subjectHash(sql`type`, sql`id`),
};

export const EVENT_SUBJECTS: SubjectColumns = {
  owner: EVENT_OWNER,
  people: subjectHashes(subjectHash("user", sql`user_id`), subjectHash("user", sql`if(entity = 'user', key, '')`)),
  links: subjectHashes(EVENT_SUBJECT_HASHES.request, EVENT_SUBJECT_HASHES.named, EVENT_SUBJECT_HASHES.own),
  sessions: subjectHashes(EVENT_SUBJECT_HASHES.session),
  // A load copies old data from a warehouse, so its rows count as from before any erasure, whatever their date.
  time: sql`if(${IS_LOADED}, 0, event_time)`,
  batch: sql`batch`,
};

const USER_FIELD = String.raw`(?i)"(?:[^"]*user[ _.-]?(?:ids?)?|uid)":("(?:[^"\\]|\\.)*")`;

/**
 * Whose a rejected event is. Its time may be the reason for its rejection, so it always counts as before the erasure.
 * If it has no `user_id`, its user is looked for in fields with a similar name, and with `loosely` in every unknown
 * field. Such a loose guess is enough to delete the event, but not to give it out in an access file.
 */
export function rejectedSubjects(payload: Sql, loosely: boolean): SubjectColumns {
  const field = (name: string): Sql => sql`JSONExtractString(${payload}, ${name})`;
  const keyOf = (entity: string): Sql =>
    sql`if(positionCaseInsensitive(${field("entity")}, ${entity}) > 0, ${field("key")}, '')`;
  const unknownValues = sql`arrayMap(member -> member.2, arrayConcat(
    arrayFilter(member -> NOT has(${EVENT_FIELDS}, member.1), JSONExtractKeysAndValuesRaw(${payload})),
    arrayFilter(member -> NOT has(${CONTEXT_FIELDS}, member.1), JSONExtractKeysAndValuesRaw(${payload}, 'context'))))`;
  const guesses = sql`arrayMap(json -> JSONExtractString(json), arrayConcat(extractAll(${payload}, ${USER_FIELD}), ${loosely ? unknownValues : []}))`;
  const owner = field("user_id");
  const users = sql`arrayConcat([${keyOf("user")}], if(${owner} = '', ${guesses}, [${owner}]))`;
  return {
    owner,
    people: sql`arrayMap(named_user -> ${subjectHash("user", sql`named_user`)}, ${users})`,
    links: subjectHashes(
      subjectHash("request", field("request_id")),
      subjectHash("impression", field("impression_id")),
      subjectHash(field("type"), field("id")),
    ),
    sessions: subjectHashes(subjectHash("session", field("session_id")), subjectHash("session", keyOf("session"))),
    time: sql`toInt64(0)`,
  };
}

/** Chooses between two sets of expressions, row by row. The result has the members that `first` has. */
const eitherOf = (condition: Sql, first: SubjectColumns, second: SubjectColumns): SubjectColumns =>
  Object.fromEntries(
    (Object.keys(first) as (keyof SubjectColumns)[]).map((name) => [
      name,
      sql`if(${condition}, ${first[name] ?? null}, ${second[name] ?? null})`,
    ]),
  ) as never;

export const INBOX_SUBJECTS = eitherOf(
  sql`type = 'rejected'`,
  rejectedSubjects(sql`JSONExtractString(rejection, 'payload')`, true),
  EVENT_SUBJECTS,
);

/** The same expressions, with every row taken to be from before any erasure. */
export const ignoringTime = ({ batch, ...subjects }: SubjectColumns): SubjectColumns => ({
  ...subjects,
  time: sql`toInt64(0)`,
});

/**
 * The people whom an erasure or an access request is about. What they do after their erasure is new data, and is kept.
 */
export interface Persons {
  /** Has the columns of the table `tombstones`. Except for users and sessions, `until` is `FAR_FUTURE`. */
  tombstones: Relation;
  now: number;
}

/**
 * A condition on `tombstones`: `until` is in the future, because the clock was ahead at the request or has gone back
 * since. Such an `until` cannot tell old rows from new ones.
 */
export const isAhead = (now: number): Sql => sql`(until > ${now + IN_FLIGHT} AND until < ${FAR_FUTURE})`;

export const isSubjectOf = (mark: Sql, { tombstones }: Persons): Sql =>
  sql`(${mark} IN (SELECT mark FROM ${tombstones}))`;

export const hasAnyTombstone = (hashes: Sql, persons: Persons): Sql =>
  sql`arrayExists(one_hash -> ${isSubjectOf(sql`one_hash`, persons)}, ${hashes})`;

/**
 * A condition: one of `hashes` has a tombstone, and the row happened or was stored before that tombstone's request. A
 * deletion cannot join, so each tombstone's cutoffs are looked up in constant arrays.
 */
export function isCoveredByTombstone(hashes: Sql, { time, batch }: SubjectColumns, persons: Persons): Sql {
  const cutoffs = relation`
    SELECT mark, maxIf(until, NOT ${isAhead(persons.now)}) AS last_time, max(position) AS last_batch
    FROM ${persons.tombstones} WHERE until < ${FAR_FUTURE} GROUP BY mark ORDER BY mark`;
  const all = (column: Sql): Sql => sql`assumeNotNull((SELECT groupArray(${column}) FROM ${cutoffs}))`;
  const cutoff = (column: Sql): Sql =>
    sql`transform(one_hash, ${all(sql`mark`)}, ${all(sql`toInt64(${column})`)}, toInt64(-1))`;
  const isStoredBefore = batch ? sql`${batch} <= ${cutoff(sql`last_batch`)}` : false;
  return sql`arrayExists(one_hash -> ${time} <= ${cutoff(sql`last_time`)} OR ${isStoredBefore}, ${hashes})`;
}

export const namesThem = (subjects: SubjectColumns, persons: Persons): Sql =>
  isCoveredByTombstone(subjects.people, subjects, persons);

export const hasOtherOwner = ({ owner }: SubjectColumns, persons: Persons): Sql =>
  sql`(${owner} != '' AND NOT ${isSubjectOf(subjectHash("user", owner), persons)})`;

/** The rule for whether a row is one of the persons': it names one, or it has one of their ids and no other owner. */
export function isTheirs(subjects: SubjectColumns, persons: Persons): Sql {
  const isLinked = sql`(${hasAnyTombstone(subjects.links, persons)} OR ${isCoveredByTombstone(subjects.sessions, subjects, persons)})`;
  return sql`(${namesThem(subjects, persons)} OR ${isLinked} AND NOT ${hasOtherOwner(subjects, persons)})`;
}
