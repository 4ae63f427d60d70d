import { type Relation, type Sql, sql, tableNamed } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { listExampleTables } from "../datasets/examples.ts";
import { sentByPublicKey } from "../project/keyring.ts";
import {
  EVENT_SUBJECT_HASHES,
  EVENT_SUBJECTS,
  INBOX_SUBJECTS,
  namesThem,
  type Persons,
  rejectedSubjects,
  type SubjectColumns,
  subjectHash,
  subjectHashes,
} from "./subjects.ts";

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
export interface PersonalDataTable {
  table: string;
  traits: SubjectColumns;
  /** If `traits` include guesses: the traits without them. Only these lead to other rows, or are given out by access. */
  sure?: SubjectColumns;
  /** Present if the ids on a person's rows in this table lead to further rows. */
  leads?(origin: Origin): Leads;
  /** The columns that mean nothing to the person. */
  internal: string[];
}

const NOBODY: SubjectColumns = {
  owner: sql`''`,
  people: subjectHashes(),
  links: subjectHashes(),
  sessions: subjectHashes(),
  time: sql`toInt64(0)`,
};
const ofUser = (user: Sql, time: Sql): SubjectColumns => ({
  ...NOBODY,
  owner: user,
  people: subjectHashes(subjectHash("user", user)),
  time,
});

/** A logged read has no batch and its time may be wrong, so every read of the person counts as before the erasure. */
const READ = ofUser(sql`user_id`, sql`toInt64(0)`);
const REQUEST = subjectHashes(subjectHash("request", sql`request_id`));
const SESSION_KEY = subjectHashes(subjectHash("session", sql`key`));
export const SAMPLE_SUBJECTS: SubjectColumns = { ...READ, sessions: SESSION_KEY };

const { request, named, own } = EVENT_SUBJECT_HASHES;
const when = (condition: Sql, marks: Sql): Sql => sql`if(${condition}, ${marks}, ${subjectHashes()})`;
const publicArrival = (isPublic: Sql): Sql => sql`if(${isPublic}, received_at, 0)`;

function eventLeads({ isPublic, isEarlier }: Origin): Leads {
  const isVouching = sql`NOT ${isPublic} AND type != 'impression'`;
  return {
    claimed: subjectHashes(request),
    // The stored event with an id is the one that the id belongs to.
    vouched: sql`arrayConcat(${subjectHashes(own)}, ${when(isVouching, subjectHashes(request, named))})`,
    isHeeded: sql`(NOT ${isPublic} OR ${isEarlier})`,
    claimedAt: publicArrival(isPublic),
  };
}

/** A copy is a later event with a stored event's id. That event may be somebody else's, so a copy vouches for no id. */
const copyLeads = ({ isPublic }: Origin): Leads => ({
  claimed: EVENT_SUBJECTS.links,
  vouched: subjectHashes(),
  isHeeded: sql`NOT ${isPublic}`,
  claimedAt: publicArrival(isPublic),
});

const REJECTED = rejectedSubjects(sql`payload`, false);

/** Of a rejected event that came with a public key, only the session is followed. */
const rejectedLeads = ({ isPublic, isEarlier }: Origin): Leads => ({
  claimed: when(sql`NOT ${isPublic}`, REJECTED.links),
  vouched: when(sql`NOT ${isPublic} AND event_type = 'prediction'`, REJECTED.links),
  isHeeded: sql`(NOT ${isPublic} OR ${isEarlier})`,
  claimedAt: publicArrival(isPublic),
});

export const EVENT_TABLES: PersonalDataTable[] = [
  { table: "inbox", traits: INBOX_SUBJECTS, internal: ["source", "offset", "file"] },
  { table: "events", traits: EVENT_SUBJECTS, leads: eventLeads, internal: ["batch", "stored_on", "hour"] },
  { table: "copies", traits: EVENT_SUBJECTS, leads: copyLeads, internal: ["batch", "stored_on", "hour", "sign"] },
  {
    table: "displaced",
    traits: { ...NOBODY, links: subjectHashes(subjectHash(sql`type`, sql`id`)) },
    internal: ["batch", "hour", "row_batch"],
  },
  {
    table: "quarantine",
    traits: rejectedSubjects(sql`payload`, true),
    sure: REJECTED,
    leads: rejectedLeads,
    internal: ["batch", "stored_on"],
  },
  { table: "remains", traits: { ...NOBODY, links: sql`marks` }, internal: ["stored_on", "marks"] },
  {
    table: "feature_requests",
    traits: { ...READ, links: REQUEST },
    leads: () => ({ claimed: subjectHashes(), vouched: REQUEST, isHeeded: sql`true` }),
    internal: ["stored_on"],
  },
  { table: "feature_fallbacks", traits: { ...READ, links: REQUEST, sessions: SESSION_KEY }, internal: ["stored_on"] },
  { table: "feature_samples", traits: SAMPLE_SUBJECTS, internal: ["stored_on", "position", "unchanged_by"] },
];

const EXAMPLE_SUBJECTS: SubjectColumns = {
  ...ofUser(sql`ifNull(user_id, '')`, sql`toUnixTimestamp64Milli(shown_at)`),
  links: subjectHashes(
    subjectHash("impression", sql`impression_id`),
    subjectHash("request", sql`ifNull(request_id, '')`),
  ),
  sessions: subjectHashes(subjectHash("session", sql`ifNull(session_id, '')`)),
};

export const exampleTables = async (db: Db): Promise<PersonalDataTable[]> =>
  (await listExampleTables(db)).map((table) => ({
    table,
    traits: EXAMPLE_SUBJECTS,
    leads: () => ({ claimed: EXAMPLE_SUBJECTS.links, vouched: subjectHashes(), isHeeded: sql`true` }),
    internal: ["_stored_on", "_hour", "_run", "_mistyped"],
  }));

export const personalDataTables = async (db: Db): Promise<PersonalDataTable[]> => [
  ...EVENT_TABLES,
  ...(await exampleTables(db)),
];

export interface LeadingTable extends Leads {
  table: Relation;
  traits: SubjectColumns;
}

const namesOrHasSession = (traits: SubjectColumns, persons: Persons): Sql =>
  namesThem({ ...traits, people: sql`arrayConcat(${traits.people}, ${traits.sessions})` }, persons);

/** The tables in which a person's rows lead to further rows. */
export async function leadingTables(db: Db, persons: Persons): Promise<LeadingTable[]> {
  const isPublic = await sentByPublicKey(db);
  return (await personalDataTables(db)).flatMap(({ table, traits, sure = traits, leads }) => {
    const isEarlier = namesOrHasSession({ ...sure, time: sql`received_at + 1`, batch: sql`batch` }, persons);
    return leads ? { table: tableNamed(table), traits: sure, ...leads({ isPublic, isEarlier }) } : [];
  });
}
