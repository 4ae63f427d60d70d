import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { listExampleTables } from "../../lib/datasets/examples.ts";
import { EVENT_TRAITS, INBOX_TRAITS, markOf, marksOf, rejectedTraits, type Traits } from "../../lib/store/marks.ts";

/** A table with rows that can be a person's. Erasure and access go through the same ones. */
export interface Place {
  table: string;
  traits: Traits;
  /** Where those are guesses: the ones that are safe to act on beyond the row itself. */
  sure?: Traits;
  /** Its rows lead to others through their ids. */
  leads?: boolean;
  /** The columns that mean nothing to the person. */
  internal: string[];
}

const NOBODY: Traits = {
  owner: sql`''`,
  people: marksOf(),
  links: marksOf(),
  sessions: marksOf(),
  time: sql`toInt64(0)`,
};
const ofUser = (user: Sql, time: Sql): Traits => ({
  ...NOBODY,
  owner: user,
  people: marksOf(markOf("user", user)),
  time,
});

const READ = ofUser(sql`user_id`, sql`at`);
const REQUEST = marksOf(markOf("request", sql`request_id`));
const SESSION_KEY = marksOf(markOf("session", sql`key`));

export const EVENT_PLACES: Place[] = [
  { table: "inbox", traits: INBOX_TRAITS, internal: ["source", "offset", "file"] },
  { table: "events", traits: EVENT_TRAITS, leads: true, internal: ["batch", "stored_on", "hour"] },
  { table: "copies", traits: EVENT_TRAITS, leads: true, internal: ["batch", "stored_on", "hour", "sign"] },
  {
    table: "displaced",
    traits: { ...NOBODY, links: marksOf(markOf(sql`type`, sql`id`)) },
    internal: ["batch", "hour", "row_batch"],
  },
  {
    table: "quarantine",
    traits: rejectedTraits(sql`payload`, true),
    sure: rejectedTraits(sql`payload`, false),
    leads: true,
    internal: ["batch", "stored_on"],
  },
  { table: "remains", traits: { ...NOBODY, links: sql`marks` }, internal: ["stored_on", "marks"] },
  { table: "feature_requests", traits: { ...READ, links: REQUEST }, leads: true, internal: ["stored_on"] },
  { table: "feature_fallbacks", traits: { ...READ, links: REQUEST, sessions: SESSION_KEY }, internal: ["stored_on"] },
  { table: "feature_samples", traits: { ...READ, sessions: SESSION_KEY }, internal: ["stored_on", "position"] },
];

const EXAMPLE_TRAITS: Traits = {
  ...ofUser(sql`ifNull(user_id, '')`, sql`toUnixTimestamp64Milli(shown_at)`),
  links: marksOf(markOf("impression", sql`impression_id`), markOf("request", sql`ifNull(request_id, '')`)),
  sessions: marksOf(markOf("session", sql`ifNull(session_id, '')`)),
};

export const examplePlaces = async (db: Db): Promise<Place[]> =>
  (await listExampleTables(db)).map((table) => ({
    table,
    traits: EXAMPLE_TRAITS,
    leads: true,
    internal: ["_stored_on", "_hour", "_run", "_mistyped"],
  }));

export const allPlaces = async (db: Db): Promise<Place[]> => [...EVENT_PLACES, ...(await examplePlaces(db))];
