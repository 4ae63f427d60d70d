import { identifier, type Relation, type Sql, sql, tableNamed } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { listExampleTables } from "../datasets/examples.ts";
import { sentByPublicKey } from "../project/keyring.ts";
import { EXAMPLES_ENTRY, type IdColumns, type PersonalRows, type RowLayout, TABLES } from "../store/tables.ts";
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

/** Such a row has no batch and its time may be wrong, so it always counts as from before the erasure. */
function subjectsOfIds({ user, session, request, event, subjectHashes: stored }: IdColumns): SubjectColumns {
  const hashOf = (kind: Sql | string, column?: string): Sql[] =>
    column ? [subjectHash(kind, identifier(column))] : [];
  const links = subjectHashes(...hashOf("request", request), ...(event ? hashOf(identifier(event[0]), event[1]) : []));
  return {
    owner: user ? identifier(user) : sql`''`,
    people: subjectHashes(...hashOf("user", user)),
    links: stored ? sql`arrayConcat(${identifier(stored)}, ${links})` : links,
    sessions: subjectHashes(...hashOf("session", session)),
    time: sql`toInt64(0)`,
  };
}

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

const EXAMPLE_USER = sql`ifNull(user_id, '')`;
const EXAMPLE_SUBJECTS: SubjectColumns = {
  owner: EXAMPLE_USER,
  people: subjectHashes(subjectHash("user", EXAMPLE_USER)),
  links: subjectHashes(
    subjectHash("impression", sql`impression_id`),
    subjectHash("request", sql`ifNull(request_id, '')`),
  ),
  sessions: subjectHashes(subjectHash("session", sql`ifNull(session_id, '')`)),
  time: sql`toUnixTimestamp64Milli(shown_at)`,
};

const LAYOUT_RULES: Record<RowLayout, Omit<PersonalDataTable, "table" | "internal">> = {
  inbox: { traits: INBOX_SUBJECTS },
  event: { traits: EVENT_SUBJECTS, leads: eventLeads },
  copy: { traits: EVENT_SUBJECTS, leads: copyLeads },
  rejected: { traits: rejectedSubjects(sql`payload`, true), sure: REJECTED, leads: rejectedLeads },
  example: {
    traits: EXAMPLE_SUBJECTS,
    leads: () => ({ claimed: EXAMPLE_SUBJECTS.links, vouched: subjectHashes(), isHeeded: sql`true` }),
  },
};

/** Turns what the registry says of a table into SQL. */
function personalDataTable(table: string, rows: PersonalRows): PersonalDataTable {
  const { internal } = rows;
  if (rows.kind !== "ids") return { table, internal, ...LAYOUT_RULES[rows.kind] };
  const vouched = subjectsOfIds({ request: rows.columns.request }).links;
  const leads = (): Leads => ({ claimed: subjectHashes(), vouched, isHeeded: sql`true` });
  return { table, internal, traits: subjectsOfIds(rows.columns), leads: rows.ownsRequest && leads };
}

/** The tables with personal rows, except those of examples. */
export const EVENT_TABLES: PersonalDataTable[] = Object.entries(TABLES).flatMap(([table, { personalData }]) =>
  personalData.kind === "none" || personalData.kind === "custom" ? [] : personalDataTable(table, personalData),
);

export function subjectsOf(table: string): SubjectColumns {
  const found = EVENT_TABLES.find((one) => one.table === table);
  if (!found) throw new Error(`The registry gives ${table} no personal rows`);
  return found.traits;
}

export const exampleTables = async (db: Db): Promise<PersonalDataTable[]> =>
  (await listExampleTables(db)).map((table) => personalDataTable(table, EXAMPLES_ENTRY.personalData));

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
