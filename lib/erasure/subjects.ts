import { list, type Relation, relation, type Sql, sql } from "../clickhouse/sql.ts";
import { IN_FLIGHT } from "../event-log/event-log.ts";
import { CONTEXT_FIELDS, EVENT_FIELDS } from "../events/fields.ts";
import { IS_LOADED } from "../store/loads.ts";
import { FAR_FUTURE } from "../time/instant.ts";

// How a row is known to be a person's, without keeping who that is. A mark is the hash of an id: a user's, a session's, a
// request's or an event's. A tombstone is a stored mark that says "erased". A user's or a session's tombstone covers what
// happened up to its `until` or was stored up to its `position`. Marks are stored: changing one changes the format.

/** `kind` is `user`, `session`, `request` or a type of event. An empty id gives 0, which is nobody's. */
export const subjectHash = (kind: Sql | string, id: Sql): Sql =>
  sql`if(${id} = '', toUInt128(0), reinterpretAsUInt128(sipHash128(toString(${kind}), toString(${id}))))`;

/** SQL expressions that say whose a table's rows are. */
export interface SubjectColumns {
  /** The user whose row it is, or empty text. */
  owner: Sql;
  /** An array of marks, each of which makes it that person's. */
  people: Sql;
  /** An array of marks that make it a person's unless it has another owner. */
  links: Sql;
  /** The same for sessions, which may go on after an erasure. */
  sessions: Sql;
  time: Sql;
  /** The batch that stored it, if the table says. */
  batch?: Sql;
}

export const subjectHashes = (...marks: Sql[]): Sql => sql`CAST([${list(marks)}], 'Array(UInt128)')`;

const EVENT_OWNER = sql`if(entity = 'user', key, user_id)`;

/** The ids of an event, each as a mark. */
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
  // What a load writes comes from the past, whatever its date.
  time: sql`if(${IS_LOADED}, 0, event_time)`,
  batch: sql`batch`,
};

const USER_FIELD = String.raw`(?i)"(?:[^"]*user[ _.-]?(?:ids?)?|uid)":("(?:[^"\\]|\\.)*")`;

/**
 * A rejected event's time may be what is wrong with it, so each counts as before the erasure. Without `user_id`, its
 * user may be in a field with a similar name, or with `loosely` in any unknown field. Such a loose guess is enough to
 * delete the event, but not to give it out in an access file.
 */
export function rejectedSubjects(payload: Sql, loosely: boolean): SubjectColumns {
  const field = (name: string): Sql => sql`JSONExtractString(${payload}, ${name})`;
  const keyOf = (entity: string): Sql =>
    sql`if(positionCaseInsensitive(${field("entity")}, ${entity}) > 0, ${field("key")}, '')`;
  const strays = sql`arrayMap(member -> member.2, arrayConcat(
    arrayFilter(member -> NOT has(${EVENT_FIELDS}, member.1), JSONExtractKeysAndValuesRaw(${payload})),
    arrayFilter(member -> NOT has(${CONTEXT_FIELDS}, member.1), JSONExtractKeysAndValuesRaw(${payload}, 'context'))))`;
  const guesses = sql`arrayMap(json -> JSONExtractString(json), arrayConcat(extractAll(${payload}, ${USER_FIELD}), ${loosely ? strays : []}))`;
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

/** The result has the traits that `first` has. */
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

/** The same rows, each taken to be from before any erasure. */
export const whenever = ({ batch, ...traits }: SubjectColumns): SubjectColumns => ({
  ...traits,
  time: sql`toInt64(0)`,
});

/** Some people. What they do after their erasure is a new beginning. */
export interface Persons {
  /** A subquery with the columns of `tombstones`. Only the marks of users and sessions have an `until` that ever comes. */
  tombstones: Relation;
  now: number;
}

/**
 * Over `tombstones`: its request was made under a clock that was ahead, or the clock has gone back since. Such an `until`
 * says nothing of what is past.
 */
export const isAhead = (now: number): Sql => sql`(until > ${now + IN_FLIGHT} AND until < ${FAR_FUTURE})`;

export const isSubjectOf = (mark: Sql, { tombstones }: Persons): Sql =>
  sql`(${mark} IN (SELECT mark FROM ${tombstones}))`;

export const bearsAny = (marks: Sql, persons: Persons): Sql =>
  sql`arrayExists(one_mark -> ${isSubjectOf(sql`one_mark`, persons)}, ${marks})`;

/**
 * The row bears one of `marks`, and either happened or was stored before that mark's own request. A deletion cannot join,
 * so each mark's cutoffs are looked up in constant arrays.
 */
export function bearsFromBefore(marks: Sql, { time, batch }: SubjectColumns, persons: Persons): Sql {
  const cutoffs = relation`
    SELECT mark, maxIf(until, NOT ${isAhead(persons.now)}) AS last_time, max(position) AS last_batch
    FROM ${persons.tombstones} WHERE until < ${FAR_FUTURE} GROUP BY mark ORDER BY mark`;
  const all = (column: Sql): Sql => sql`assumeNotNull((SELECT groupArray(${column}) FROM ${cutoffs}))`;
  const cutoff = (column: Sql): Sql =>
    sql`transform(one_mark, ${all(sql`mark`)}, ${all(sql`toInt64(${column})`)}, toInt64(-1))`;
  const isStoredBefore = batch ? sql`${batch} <= ${cutoff(sql`last_batch`)}` : false;
  return sql`arrayExists(one_mark -> ${time} <= ${cutoff(sql`last_time`)} OR ${isStoredBefore}, ${marks})`;
}

export const namesThem = (traits: SubjectColumns, persons: Persons): Sql =>
  bearsFromBefore(traits.people, traits, persons);

export const hasOtherOwner = ({ owner }: SubjectColumns, persons: Persons): Sql =>
  sql`(${owner} != '' AND NOT ${isSubjectOf(subjectHash("user", owner), persons)})`;

export function isTheirs(traits: SubjectColumns, persons: Persons): Sql {
  const isLinked = sql`(${bearsAny(traits.links, persons)} OR ${bearsFromBefore(traits.sessions, traits, persons)})`;
  return sql`(${namesThem(traits, persons)} OR ${isLinked} AND NOT ${hasOtherOwner(traits, persons)})`;
}
