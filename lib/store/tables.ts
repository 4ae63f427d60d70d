import { type Sql, sql } from "../clickhouse/sql.ts";

// The registry of tables. A migration creates a table, and its entry here tells sharding, retention, erasure, access,
// backup and restore what to do with it. test/lib/tables.test.ts compares the entries with the engine's catalogue.

/** No general rule fits the table, and this file has code for it. */
interface Custom {
  kind: "custom";
  file: string;
}

export type Retention =
  /** Drops the partitions of `stored_on` that are older than a configured period, or than `atMost` if that is shorter. */
  | { kind: "period"; period: "events" | "quarantine"; atMost?: string }
  /** Drops the partitions of `stored_on` that a round of event expiry has hidden. See jobs/retention/events.ts. */
  | { kind: "withEvents" }
  | { kind: "forever"; because: string }
  | Custom;

/** The columns that say whose a row is. Erasure takes all of a person's rows in such a table, whatever their time. */
export interface IdColumns {
  /** A user id, hashed as in `events`. */
  user?: string;
  session?: string;
  request?: string;
  /** The type and the id of an event. */
  event?: [type: string, id: string];
  /** An array of subject hashes. See lib/erasure/subjects.ts. */
  subjectHashes?: string;
}

/** The layouts of rows for which lib/erasure/tables.ts has a rule of its own. */
export type RowLayout = "inbox" | "event" | "copy" | "rejected" | "example";

/** Erasure deletes a person's rows, and an access request exports them without the `internal` columns. */
export type PersonalRows = { internal: string[] } & (
  | { kind: RowLayout }
  /** With `ownsRequest`, a row proves that its request is its user's, so the request's events are erased too. */
  | { kind: "ids"; columns: IdColumns; ownsRequest?: true }
);

export type PersonalData = PersonalRows | { kind: "none"; because: string } | Custom;

export interface CopiedRows {
  /** If the table has a column `batch`, only the rows up to the backup's last batch are copied. */
  kind: "rows";
  where?: Sql;
  /** Its rows say up to which batch they were computed, so they are copied before the backup's last batch is chosen. */
  beforeLastBatch?: true;
  /** For a large table without `stored_on`: an evenly spread UInt64 column, by which it is cut into pieces. */
  splitBy?: string;
  /** A restore adds to the rows that the new store has already, such as its keys. It empties other tables first. */
  keptOnRestore?: true;
}

export type Backup = CopiedRows | { kind: "none"; because: string } | Custom;

export interface TableEntry {
  /**
   * An expression that spreads rows evenly over the shards, or "firstNode". Shard a table that is large or that builds
   * read. Every read asks all shards, so related rows need not stay together.
   */
  sharding: Sql | "firstNode";
  retention: Retention;
  personalData: PersonalData;
  backup: Backup;
}

const custom = (file: string): Custom => ({ kind: "custom", file });

const BOOKKEEPING: TableEntry = {
  sharding: "firstNode",
  retention: { kind: "forever", because: "It is needed to open the store." },
  personalData: { kind: "none", because: "It describes the database." },
  backup: { kind: "none", because: "A new store writes its own." },
};

const BUILD_STATISTICS: TableEntry = {
  sharding: "firstNode",
  retention: { kind: "forever", because: "Later revisions share the hours of earlier ones." },
  personalData: { kind: "none", because: "It holds counts and checksums for each hour." },
  backup: { kind: "rows" },
};

const HEALTH: TableEntry = {
  sharding: "firstNode",
  retention: { kind: "forever", because: "It is small, and is the only history of expired traffic." },
  personalData: { kind: "none", because: "It holds counts and histograms, and no ids or values." },
  backup: { kind: "rows", beforeLastBatch: true },
};

const EVENT_INDEX: Omit<TableEntry, "sharding" | "backup"> = {
  retention: custom("jobs/retention/indexes.ts"),
  personalData: { kind: "none", because: "It holds only hashes, times and batch numbers." },
};

/** Erasure and access go through the tables in this order. */
export const TABLES: Record<string, TableEntry> = {
  migrations: BOOKKEEPING,
  topology: BOOKKEEPING,
  /** The commit log. */
  ledger: {
    sharding: "firstNode",
    retention: custom("jobs/retention/indexes.ts"),
    personalData: { kind: "none", because: "It describes batches and revisions." },
    backup: custom("jobs/backup/backup.ts"),
  },
  records: {
    sharding: "firstNode",
    retention: custom("jobs/retention/retention.ts"),
    // A parity result may quote the key of a value that differed.
    personalData: custom("jobs/privacy/erase.ts"),
    backup: { kind: "rows", where: sql`kind NOT IN ('lease', 'clock')`, keptOnRestore: true },
  },

  inbox: {
    sharding: "firstNode",
    retention: custom("jobs/settle/sweep.ts"),
    personalData: { kind: "inbox", internal: ["source", "offset", "file"] },
    backup: { kind: "none", because: "A backup settles it first." },
  },
  events: {
    sharding: sql`cityHash64(id)`,
    retention: { kind: "withEvents" },
    personalData: { kind: "event", internal: ["batch", "stored_on", "hour"] },
    backup: { kind: "rows" },
  },
  copies: {
    sharding: sql`cityHash64(id)`,
    retention: { kind: "withEvents" },
    personalData: { kind: "copy", internal: ["batch", "stored_on", "hour", "sign"] },
    backup: { kind: "rows" },
  },
  displaced: {
    sharding: sql`cityHash64(id)`,
    retention: custom("jobs/retention/indexes.ts"),
    personalData: { kind: "ids", columns: { event: ["type", "id"] }, internal: ["batch", "hour", "row_batch"] },
    backup: { kind: "rows" },
  },
  deliveries: { ...EVENT_INDEX, sharding: sql`id_low`, backup: { kind: "rows", splitBy: "id_high" } },
  links: { ...EVENT_INDEX, sharding: sql`target`, backup: { kind: "rows", splitBy: "target" } },
  quarantine: {
    sharding: "firstNode",
    retention: { kind: "period", period: "quarantine" },
    personalData: { kind: "rejected", internal: ["batch", "stored_on"] },
    backup: { kind: "rows" },
  },
  loads: {
    sharding: sql`batch`,
    retention: { kind: "forever", because: "Each load confirms values that earlier ones wrote." },
    personalData: { kind: "none", because: "It holds a load's times and counts. The values are in `events`." },
    backup: { kind: "rows" },
  },

  /** The expired aggregate state. */
  remains: {
    sharding: sql`cityHash64(key)`,
    retention: { kind: "withEvents" },
    personalData: { kind: "ids", columns: { subjectHashes: "marks" }, internal: ["stored_on", "marks"] },
    backup: { kind: "rows" },
  },
  /** The list of feature checkpoints. */
  baselines: {
    sharding: sql`cityHash64(baseline)`,
    retention: custom("jobs/retention/events.ts"),
    personalData: custom("jobs/privacy/erase.ts"),
    backup: { kind: "rows", beforeLastBatch: true },
  },
  /** The rows of the feature checkpoints. */
  baseline_values: {
    sharding: sql`cityHash64(key)`,
    retention: custom("jobs/retention/events.ts"),
    personalData: custom("jobs/privacy/erase.ts"),
    backup: { kind: "rows" },
  },

  feature_counts: {
    sharding: "firstNode",
    retention: { kind: "forever", because: "It has one row for each feature and minute." },
    personalData: { kind: "none", because: "It holds counts." },
    backup: { kind: "rows" },
  },
  // The report on the impact of staleness reads 14 days of the next two tables.
  feature_requests: {
    sharding: "firstNode",
    retention: { kind: "period", period: "events", atMost: "30d" },
    personalData: {
      kind: "ids",
      columns: { user: "user_id", request: "request_id" },
      ownsRequest: true,
      internal: ["stored_on"],
    },
    backup: { kind: "rows" },
  },
  feature_fallbacks: {
    sharding: "firstNode",
    retention: { kind: "period", period: "events", atMost: "30d" },
    personalData: {
      kind: "ids",
      columns: { user: "user_id", request: "request_id", session: "key" },
      internal: ["stored_on"],
    },
    backup: { kind: "rows" },
  },
  feature_samples: {
    sharding: "firstNode",
    // The parity check reads the last hour.
    retention: { kind: "period", period: "events", atMost: "1d" },
    personalData: {
      kind: "ids",
      columns: { user: "user_id", session: "key" },
      internal: ["stored_on", "position", "unchanged_by"],
    },
    backup: { kind: "rows" },
  },

  health_counts: HEALTH,
  health_fields: HEALTH,
  dataset_hours: BUILD_STATISTICS,
  recounts: BUILD_STATISTICS,
  pulls: {
    sharding: "firstNode",
    retention: { kind: "forever", because: "A pulled file may be kept for ever, and erasure receipts must list it." },
    personalData: { kind: "none", because: "It names revisions and API keys." },
    backup: { kind: "rows" },
  },
  tombstones: {
    sharding: sql`cityHash64(mark)`,
    retention: { kind: "forever", because: "An erased person's events may be sent or imported again at any time." },
    personalData: { kind: "none", because: "It holds only hashes, which are what keeps erased people out." },
    backup: { kind: "rows", keptOnRestore: true },
  },
  audit: {
    sharding: "firstNode",
    retention: { kind: "period", period: "events" },
    personalData: { kind: "none", because: "It names API keys and actions, and never the person acted on." },
    backup: { kind: "rows", keptOnRestore: true },
  },
};

export const EXAMPLES_PREFIX = "examples_";

/** One entry for all tables of examples, which builds create and no migration does. */
export const EXAMPLES_ENTRY: TableEntry & { personalData: PersonalRows } = {
  sharding: sql`cityHash64(impression_id)`,
  retention: custom("jobs/retention/examples.ts"),
  personalData: { kind: "example", internal: ["_stored_on", "_hour", "_run", "_mistyped"] },
  backup: { kind: "rows" },
};

export const entryOf = (table: string): TableEntry | undefined =>
  table.startsWith(EXAMPLES_PREFIX) ? EXAMPLES_ENTRY : TABLES[table];
