import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { listExampleTables } from "../../lib/datasets/examples.ts";
import {
  EVENT_MARKS,
  EVENT_TRAITS,
  INBOX_TRAITS,
  markOf,
  marksOf,
  rejectedTraits,
  type Traits,
} from "../../lib/store/marks.ts";

/** How a person's row leads to further rows. Each list is an array of marks. */
export interface Leads {
  /** Ids that are the person's unless some row that is not yet known to be theirs bears them. */
  claimed: Sql;
  /** Ids that are the person's although one guest bears them, since the team's own backend says who that guest is. */
  vouched: Sql;
  /** Whether its session and its claims are followed at all. */
  isHeeded: Sql;
}

interface Origin {
  isPublic: Sql;
  /** The row arrived before the erasure was requested. */
  isEarlier: Sql;
}

/** A table with rows that can be a person's. Erasure and access go through the same ones. */
export interface Place {
  table: string;
  traits: Traits;
  /** Where those are guesses: the ones that are safe to act on beyond the row itself. */
  sure?: Traits;
  /** Its rows lead to others through their ids. */
  leads?(origin: Origin): Leads;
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

/** A logged read has no batch, and its time may be wrong, so none is too late. */
const READ = ofUser(sql`user_id`, sql`toInt64(0)`);
const REQUEST = marksOf(markOf("request", sql`request_id`));
const SESSION_KEY = marksOf(markOf("session", sql`key`));
export const SAMPLE_TRAITS: Traits = { ...READ, sessions: SESSION_KEY };

const { request, named, own } = EVENT_MARKS;
const when = (condition: Sql, marks: Sql): Sql => sql`if(${condition}, ${marks}, ${marksOf()})`;

function eventLeads({ isPublic, isEarlier }: Origin): Leads {
  const isVouching = sql`NOT ${isPublic} AND type != 'impression'`;
  return {
    claimed: marksOf(request),
    // The stored event with an id is the one that the id belongs to.
    vouched: sql`arrayConcat(${marksOf(own)}, ${when(isVouching, marksOf(request, named))})`,
    isHeeded: sql`(NOT ${isPublic} OR ${isEarlier})`,
  };
}

/** A copy may have taken the id of somebody else's event. */
const copyLeads = ({ isPublic }: Origin): Leads => ({
  claimed: EVENT_TRAITS.links,
  vouched: marksOf(),
  isHeeded: sql`NOT ${isPublic}`,
});

const REJECTED = rejectedTraits(sql`payload`, false);

/** From a public key, only its session is followed. */
const rejectedLeads = ({ isPublic, isEarlier }: Origin): Leads => ({
  claimed: when(sql`NOT ${isPublic}`, REJECTED.links),
  vouched: when(sql`NOT ${isPublic} AND event_type = 'prediction'`, REJECTED.links),
  isHeeded: sql`(NOT ${isPublic} OR ${isEarlier})`,
});

export const EVENT_PLACES: Place[] = [
  { table: "inbox", traits: INBOX_TRAITS, internal: ["source", "offset", "file"] },
  { table: "events", traits: EVENT_TRAITS, leads: eventLeads, internal: ["batch", "stored_on", "hour"] },
  { table: "copies", traits: EVENT_TRAITS, leads: copyLeads, internal: ["batch", "stored_on", "hour", "sign"] },
  {
    table: "displaced",
    traits: { ...NOBODY, links: marksOf(markOf(sql`type`, sql`id`)) },
    internal: ["batch", "hour", "row_batch"],
  },
  {
    table: "quarantine",
    traits: rejectedTraits(sql`payload`, true),
    sure: REJECTED,
    leads: rejectedLeads,
    internal: ["batch", "stored_on"],
  },
  { table: "remains", traits: { ...NOBODY, links: sql`marks` }, internal: ["stored_on", "marks"] },
  {
    table: "feature_requests",
    traits: { ...READ, links: REQUEST },
    leads: () => ({ claimed: marksOf(), vouched: REQUEST, isHeeded: sql`true` }),
    internal: ["stored_on"],
  },
  { table: "feature_fallbacks", traits: { ...READ, links: REQUEST, sessions: SESSION_KEY }, internal: ["stored_on"] },
  { table: "feature_samples", traits: SAMPLE_TRAITS, internal: ["stored_on", "position", "unchanged_by"] },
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
    leads: () => ({ claimed: EXAMPLE_TRAITS.links, vouched: marksOf(), isHeeded: sql`true` }),
    internal: ["_stored_on", "_hour", "_run", "_mistyped"],
  }));

export const allPlaces = async (db: Db): Promise<Place[]> => [...EVENT_PLACES, ...(await examplePlaces(db))];
