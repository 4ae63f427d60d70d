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

/**
 * SQL expressions for the ids on a person's row that erasure follows to further rows. The first two are arrays of
 * hashes.
 */
export interface Leads {
  /** Ids that are taken to be the person's, unless they are also on somebody else's rows. */
  claimed: Sql;
  /**
   * Ids that are the person's even if one guest's rows have them too, since the team's backend says who that guest is.
   */
  vouched: Sql;
  /** Whether the row's session and its `claimed` ids are followed at all. */
  isFollowed: Sql;
  /** When the row arrived with a public key, or 0 if it came from the team. Absent if the table does not say. */
  claimedAt?: Sql;
}

interface Origin {
  /** The row came with a client key, which anyone can read off a page. */
  isPublic: Sql;
  /** The row arrived before the erasure was requested. */
  isEarlier: Sql;
}

/** A table with rows that can be a person's. Erasure and access go through the same ones. */
export interface PersonalDataTable {
  table: string;
  subjects: SubjectColumns;
  /** If `subjects` includes guesses: the same without them. Only this leads to other rows, or is used by access. */
  certain?: SubjectColumns;
  /** Present if the ids on a person's rows in this table lead to further rows. */
  leads?(origin: Origin): Leads;
  /** Bookkeeping columns, which an access file leaves out. */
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
    // An event's own id is always vouched for, because only one stored event can have it.
    vouched: sql`arrayConcat(${subjectHashes(own)}, ${when(isVouching, subjectHashes(request, named))})`,
    isFollowed: sql`(NOT ${isPublic} OR ${isEarlier})`,
    claimedAt: publicArrival(isPublic),
  };
}

/** A copy is a later event with a stored event's id. That event may be somebody else's, so a copy vouches for no id. */
const copyLeads = ({ isPublic }: Origin): Leads => ({
  claimed: EVENT_SUBJECTS.links,
  vouched: subjectHashes(),
  isFollowed: sql`NOT ${isPublic}`,
  claimedAt: publicArrival(isPublic),
});

const REJECTED = rejectedSubjects(sql`payload`, false);

/** Of a rejected event that came with a public key, only the session is followed. */
const rejectedLeads = ({ isPublic, isEarlier }: Origin): Leads => ({
  claimed: when(sql`NOT ${isPublic}`, REJECTED.links),
  vouched: when(sql`NOT ${isPublic} AND event_type = 'prediction'`, REJECTED.links),
  isFollowed: sql`(NOT ${isPublic} OR ${isEarlier})`,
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
  inbox: { subjects: INBOX_SUBJECTS },
  event: { subjects: EVENT_SUBJECTS, leads: eventLeads },
  copy: { subjects: EVENT_SUBJECTS, leads: copyLeads },
  rejected: { subjects: rejectedSubjects(sql`payload`, true), certain: REJECTED, leads: rejectedLeads },
  example: {
    subjects: EXAMPLE_SUBJECTS,
    leads: () => ({ claimed: EXAMPLE_SUBJECTS.links, vouched: subjectHashes(), isFollowed: sql`true` }),
  },
};

/** Turns what the registry says of a table into SQL. */
function personalDataTable(table: string, rows: PersonalRows): PersonalDataTable {
  const { internal } = rows;
  if (rows.kind !== "ids") return { table, internal, ...LAYOUT_RULES[rows.kind] };
  const vouched = subjectsOfIds({ request: rows.columns.request }).links;
  const leads = (): Leads => ({ claimed: subjectHashes(), vouched, isFollowed: sql`true` });
  return { table, internal, subjects: subjectsOfIds(rows.columns), leads: rows.ownsRequest && leads };
}

/** The tables with personal rows, except those of examples. */
export const FIXED_PERSONAL_TABLES: PersonalDataTable[] = Object.entries(TABLES).flatMap(([table, { personalData }]) =>
  personalData.kind === "none" || personalData.kind === "custom" ? [] : personalDataTable(table, personalData),
);

export function subjectsOf(table: string): SubjectColumns {
  const found = FIXED_PERSONAL_TABLES.find((one) => one.table === table);
  if (!found) throw new Error(`The registry gives ${table} no personal rows`);
  return found.subjects;
}

export const exampleTables = async (db: Db): Promise<PersonalDataTable[]> =>
  (await listExampleTables(db)).map((table) => personalDataTable(table, EXAMPLES_ENTRY.personalData));

export const personalDataTables = async (db: Db): Promise<PersonalDataTable[]> => [
  ...FIXED_PERSONAL_TABLES,
  ...(await exampleTables(db)),
];

export interface LeadingTable extends Leads {
  table: Relation;
  subjects: SubjectColumns;
}

const namesOrHasSession = (subjects: SubjectColumns, persons: Persons): Sql =>
  namesThem({ ...subjects, people: sql`arrayConcat(${subjects.people}, ${subjects.sessions})` }, persons);

/** The tables in which a person's rows lead to further rows. */
export async function leadingTables(db: Db, persons: Persons): Promise<LeadingTable[]> {
  const isPublic = await sentByPublicKey(db);
  return (await personalDataTables(db)).flatMap(({ table, subjects, certain = subjects, leads }) => {
    const isEarlier = namesOrHasSession({ ...certain, time: sql`received_at + 1`, batch: sql`batch` }, persons);
    return leads ? { table: tableNamed(table), subjects: certain, ...leads({ isPublic, isEarlier }) } : [];
  });
}
