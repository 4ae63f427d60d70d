import { identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { listExampleTables } from "../../lib/datasets/examples.ts";
import { sentByPublicKey } from "../../lib/project/keyring.ts";
import {
  EVENT_MARKS,
  EVENT_TRAITS,
  INBOX_TRAITS,
  markOf,
  marksOf,
  namesThem,
  type Persons,
  rejectedTraits,
  type Traits,
} from "../../lib/store/marks.ts";

/** How a person's row leads to further rows. Each list is an array of marks. */
export interface Leads {
  /** Ids that are the person's unless some row that is not yet known to be theirs bears them. */
  claimed: Sql;
  /** Ids that are the person's although one guest bears them, since the team's own backend says who that guest is. */
  vouched: Sql;
  /** Whether the row's session and its `claimed` ids are followed at all. */
  isHeeded: Sql;
  /** When the row arrived with a public key, or 0 if it came from the team. Absent if the table does not say. */
  claimedAt?: Sql;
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
  /** If `traits` include guesses: the traits without them. Only these lead to other rows, or are given out by access. */
  sure?: Traits;
  /** Present if the ids on a person's rows in this table lead to further rows. */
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

/** A logged read has no batch and its time may be wrong, so every read of the person counts as before the erasure. */
const READ = ofUser(sql`user_id`, sql`toInt64(0)`);
const REQUEST = marksOf(markOf("request", sql`request_id`));
const SESSION_KEY = marksOf(markOf("session", sql`key`));
export const SAMPLE_TRAITS: Traits = { ...READ, sessions: SESSION_KEY };

const { request, named, own } = EVENT_MARKS;
const when = (condition: Sql, marks: Sql): Sql => sql`if(${condition}, ${marks}, ${marksOf()})`;
const publicArrival = (isPublic: Sql): Sql => sql`if(${isPublic}, received_at, 0)`;

function eventLeads({ isPublic, isEarlier }: Origin): Leads {
  const isVouching = sql`NOT ${isPublic} AND type != 'impression'`;
  return {
    claimed: marksOf(request),
    // The stored event with an id is the one that the id belongs to.
    vouched: sql`arrayConcat(${marksOf(own)}, ${when(isVouching, marksOf(request, named))})`,
    isHeeded: sql`(NOT ${isPublic} OR ${isEarlier})`,
    claimedAt: publicArrival(isPublic),
  };
}

/** A copy is a later event with a stored event's id. That event may be somebody else's, so a copy vouches for no id. */
const copyLeads = ({ isPublic }: Origin): Leads => ({
  claimed: EVENT_TRAITS.links,
  vouched: marksOf(),
  isHeeded: sql`NOT ${isPublic}`,
  claimedAt: publicArrival(isPublic),
});

const REJECTED = rejectedTraits(sql`payload`, false);

/** Of a rejected event that came with a public key, only the session is followed. */
const rejectedLeads = ({ isPublic, isEarlier }: Origin): Leads => ({
  claimed: when(sql`NOT ${isPublic}`, REJECTED.links),
  vouched: when(sql`NOT ${isPublic} AND event_type = 'prediction'`, REJECTED.links),
  isHeeded: sql`(NOT ${isPublic} OR ${isEarlier})`,
  claimedAt: publicArrival(isPublic),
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

export interface LeadingTable extends Leads {
  table: Sql;
  traits: Traits;
}

const namesOrHasSession = (traits: Traits, persons: Persons): Sql =>
  namesThem({ ...traits, people: sql`arrayConcat(${traits.people}, ${traits.sessions})` }, persons);

/** The tables in which a person's rows lead to further rows. */
export async function leadingTables(db: Db, persons: Persons): Promise<LeadingTable[]> {
  const isPublic = await sentByPublicKey(db);
  return (await allPlaces(db)).flatMap(({ table, traits, sure = traits, leads }) => {
    const isEarlier = namesOrHasSession({ ...sure, time: sql`received_at + 1`, batch: sql`batch` }, persons);
    return leads ? { table: identifier(table), traits: sure, ...leads({ isPublic, isEarlier }) } : [];
  });
}
