import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { listExampleTables } from "../../lib/datasets/examples.ts";
import { EVENT_TRAITS, INBOX_TRAITS, markOf, marksOf, rejectedTraits, type Traits } from "../../lib/store/marks.ts";

/** A table with rows that can be a person's. Erasure and access go through the same ones. */
export interface Place {
  table: string;
  traits: Traits;
  /** The columns that mean nothing to the person. */
  internal: string[];
}

const NONE = marksOf();
const ALWAYS = sql`toInt64(0)`;

const ofUser = (user: Sql, time: Sql, ...links: Sql[]): Traits => ({
  owner: user,
  people: marksOf(markOf("user", user)),
  links: marksOf(...links),
  time,
});

const REQUEST = markOf("request", sql`request_id`);
export const QUARANTINE_TRAITS = rejectedTraits(sql`payload`);

export const EVENT_PLACES: Place[] = [
  { table: "inbox", traits: INBOX_TRAITS, internal: ["source", "offset", "file"] },
  { table: "events", traits: EVENT_TRAITS, internal: ["batch", "stored_on", "hour"] },
  { table: "copies", traits: EVENT_TRAITS, internal: ["batch", "stored_on", "hour", "sign"] },
  {
    table: "displaced",
    traits: { owner: sql`''`, people: NONE, links: marksOf(markOf(sql`type`, sql`id`)), time: ALWAYS },
    internal: ["batch", "hour", "row_batch"],
  },
  { table: "quarantine", traits: QUARANTINE_TRAITS, internal: ["batch", "stored_on"] },
  {
    table: "remains",
    traits: { owner: sql`''`, people: NONE, links: sql`marks`, time: ALWAYS },
    internal: ["stored_on", "marks"],
  },
  { table: "feature_requests", traits: ofUser(sql`user_id`, sql`at`, REQUEST), internal: ["stored_on"] },
  {
    table: "feature_fallbacks",
    traits: ofUser(sql`user_id`, sql`at`, REQUEST, markOf("session", sql`key`)),
    internal: ["stored_on"],
  },
  {
    table: "feature_samples",
    traits: ofUser(sql`user_id`, sql`at`, markOf("session", sql`key`)),
    internal: ["stored_on", "position"],
  },
];

const EXAMPLE_TRAITS = ofUser(
  sql`ifNull(user_id, '')`,
  sql`toUnixTimestamp64Milli(shown_at)`,
  markOf("impression", sql`impression_id`),
  markOf("request", sql`ifNull(request_id, '')`),
  markOf("session", sql`ifNull(session_id, '')`),
);

export const examplePlaces = async (db: Db): Promise<Place[]> =>
  (await listExampleTables(db)).map((table) => ({
    table,
    traits: EXAMPLE_TRAITS,
    internal: ["_stored_on", "_hour", "_run", "_mistyped"],
  }));
