import { list, type Sql, sql } from "../clickhouse/sql.ts";
import { EVENT_FIELDS } from "../events/fields.ts";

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
  links: marksOf(...Object.values(EVENT_MARKS)),
  time: sql`event_time`,
};

/** A rejected event may have its user under any name. Its time may be what is wrong with it, so none is too late. */
export function rejectedTraits(payload: Sql): Traits {
  const field = (name: string): Sql => sql`JSONExtractString(${payload}, ${name})`;
  const keyOf = (entity: string): Sql =>
    sql`if(positionCaseInsensitive(${field("entity")}, ${entity}) > 0, ${field("key")}, '')`;
  const members = sql`arrayConcat(
    arrayFilter(member -> NOT has(${EVENT_FIELDS}, member.1), JSONExtractKeysAndValuesRaw(${payload})),
    JSONExtractKeysAndValuesRaw(${payload}, 'context'))`;
  const users = sql`arrayConcat(
    [${keyOf("user")}],
    extractAll(${payload}, '"([0-9a-f]{32})"'),
    arrayMap(json -> JSONExtractString(json), arrayConcat(
      extractAll(${payload}, ${String.raw`(?i)"(?:[^"]*user[^"]*|uid)":("(?:[^"\\]|\\.)*")`}),
      arrayMap(member -> member.2, ${members}))))`;
  return {
    owner: field("user_id"),
    people: sql`arrayMap(named_user -> ${markOf("user", sql`named_user`)}, ${users})`,
    links: marksOf(
      markOf("session", field("session_id")),
      markOf("session", keyOf("session")),
      markOf("request", field("request_id")),
      markOf("impression", field("impression_id")),
      markOf(field("type"), field("id")),
    ),
    time: sql`toInt64(0)`,
  };
}

function eitherOf(condition: Sql, first: Traits, second: Traits): Traits {
  const either = (name: keyof Traits): Sql => sql`if(${condition}, ${first[name]}, ${second[name]})`;
  return { owner: either("owner"), people: either("people"), links: either("links"), time: either("time") };
}

export const INBOX_TRAITS = eitherOf(
  sql`type = 'rejected'`,
  rejectedTraits(sql`JSONExtractString(rejection, 'payload')`),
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

export const isTheirs = (traits: Traits, persons: Persons): Sql =>
  sql`(${namesThem(traits, persons)} OR ${bearsAny(traits.links, persons)} AND NOT ${hasOtherOwner(traits, persons)})`;
