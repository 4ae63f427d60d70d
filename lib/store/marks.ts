import { list, type Sql, sql } from "../clickhouse/sql.ts";
import { CONTEXT_FIELDS, EVENT_FIELDS } from "../events/fields.ts";
import { IS_LOADED } from "./loads.ts";

// How a row is known to be a person's, without keeping who that is. Marks are stored: changing one changes the format.

/** `kind` is `user`, `session`, `request` or a type of event. An empty id gives 0, which is nobody's. */
export const markOf = (kind: Sql | string, id: Sql): Sql =>
  sql`if(${id} = '', toUInt128(0), reinterpretAsUInt128(sipHash128(toString(${kind}), toString(${id}))))`;

/** Expressions over a table's rows. */
export interface Traits {
  /** The user whose row it is, or empty text. */
  owner: Sql;
  /** An array of marks, each of which makes it that person's. */
  people: Sql;
  /** An array of marks that make it a person's unless it has another owner. */
  links: Sql;
  /** The same for sessions, which may go on after an erasure. */
  sessions: Sql;
  time: Sql;
}

export const marksOf = (...marks: Sql[]): Sql => sql`CAST([${list(marks)}], 'Array(UInt128)')`;

const EVENT_OWNER = sql`if(entity = 'user', key, user_id)`;

/** The ids of an event, each as a mark. */
export const EVENT_MARKS = {
  session: markOf("session", sql`if(entity = 'session', key, session_id)`),
  request: markOf("request", sql`request_id`),
  named: markOf("impression", sql`impression_id`),
  own: markOf(sql`type`, sql`id`),
};

export const EVENT_TRAITS: Traits = {
  owner: EVENT_OWNER,
  people: marksOf(markOf("user", sql`user_id`), markOf("user", sql`if(entity = 'user', key, '')`)),
  links: marksOf(EVENT_MARKS.request, EVENT_MARKS.named, EVENT_MARKS.own),
  sessions: marksOf(EVENT_MARKS.session),
  // What a load writes comes from the past, whatever its date.
  time: sql`if(${IS_LOADED}, 0, event_time)`,
};

const USER_FIELD = String.raw`(?i)"(?:[^"]*user[ _.-]?(?:ids?)?|uid)":("(?:[^"\\]|\\.)*")`;

/**
 * A rejected event's time may be what is wrong with it, so none is too late. Without `user_id`, its user may be under
 * a name like that, or `loosely` under any unknown one. That is enough to delete it, and not to hand it out.
 */
export function rejectedTraits(payload: Sql, loosely: boolean): Traits {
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
    people: sql`arrayMap(named_user -> ${markOf("user", sql`named_user`)}, ${users})`,
    links: marksOf(
      markOf("request", field("request_id")),
      markOf("impression", field("impression_id")),
      markOf(field("type"), field("id")),
    ),
    sessions: marksOf(markOf("session", field("session_id")), markOf("session", keyOf("session"))),
    time: sql`toInt64(0)`,
  };
}

const eitherOf = (condition: Sql, first: Traits, second: Traits): Traits =>
  Object.fromEntries(
    (Object.keys(first) as (keyof Traits)[]).map((name) => [
      name,
      sql`if(${condition}, ${first[name]}, ${second[name]})`,
    ]),
  ) as never;

export const INBOX_TRAITS = eitherOf(
  sql`type = 'rejected'`,
  rejectedTraits(sql`JSONExtractString(rejection, 'payload')`, true),
  EVENT_TRAITS,
);

/** Some people: `marks` is a query that gives theirs. What they do after `until` is a new beginning. */
export interface Persons {
  marks: Sql;
  until: number;
}

const bearsAny = (own: Sql, { marks }: Persons): Sql => sql`arrayExists(one_mark -> one_mark IN (${marks}), ${own})`;

export const namesThem = ({ people, time }: Traits, persons: Persons): Sql =>
  sql`(${time} <= ${persons.until} AND ${bearsAny(people, persons)})`;

export const hasOtherOwner = ({ owner }: Traits, { marks }: Persons): Sql =>
  sql`(${owner} != '' AND ${markOf("user", owner)} NOT IN (${marks}))`;

export function isTheirs(traits: Traits, persons: Persons): Sql {
  const { links, sessions, time } = traits;
  const isLinked = sql`(${bearsAny(links, persons)} OR ${time} <= ${persons.until} AND ${bearsAny(sessions, persons)})`;
  return sql`(${namesThem(traits, persons)} OR ${isLinked} AND NOT ${hasOtherOwner(traits, persons)})`;
}
