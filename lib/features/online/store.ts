import { HOUR } from "../../time/duration.ts";

/** An entry is kept this long after its window has ended, so that a step which runs late still finds it. */
export const LINGER = HOUR;

/** How far a table has read: it holds what was committed up to batch `position` and known before `knownBefore`. */
export interface Watermark {
  position: number;
  knownBefore: number;
}

/** The state of a group of tables. It is stored in Redis as JSON, so its keys must not be renamed. */
export interface Cursor {
  /** Every commit raises it by one, so of two writers that start from the same version, one fails. */
  version: number;
  served?: Watermark & {
    /** Each reload fills a new generation of entries, and then switches to it. */
    generation: number;
    step: number;
    /** The event store's epoch when this generation was filled. A later epoch means that past events changed. */
    epoch: number;
    /** Every event acknowledged before this moment is in the tables, or waits only for the feature's delay. */
    wholeUpTo: number;
    /** When `position` last moved. */
    movedAt: number;
    /** The load in force, for each table that depends on loads. */
    loads?: Record<string, { batch: number; asOf: number; knownAt?: number }>;
  };
  /** The watermark of a step that is partly applied, so that the same step can be repeated after a crash. */
  pending?: Watermark;
  /** The generation that is being filled. An updater that finds it set by another discards it and starts anew. */
  loading?: number;
}

export interface Write {
  key: string;
  entry: string;
  /** For how many milliseconds the entry must be kept. Undefined for ever. */
  lifetime?: number;
  /** For a distinct count: its members, each with its expiry. */
  members?: Map<string, number>;
  /** `members` replaces the key's stored members. Otherwise it adds to them. */
  replacesMembers?: boolean;
}

export interface Commit {
  table: string;
  cursor: Cursor;
  generation: number;
  writes: Write[];
  /** Members that have expired by this moment may be dropped. */
  moment: number;
}

export interface Found {
  cursor?: Cursor;
  /** The entries of the served generation, in the order of the keys. */
  entries: (string | undefined)[];
  /** Keys have been evicted, so one without an entry may still have a value. */
  isPartial: boolean;
}

/** The seam between memory and Redis. */
export interface OnlineStore {
  /** Other processes read and write it too. */
  shared: boolean;
  /** How much of this process's memory it takes. */
  bytes(): number;
  read(requests: { table: string; keys: string[] }[]): Promise<Found[]>;
  /** The expiry of each pair of a key and a member. */
  members(table: string, generation: number, pairs: [string, string][]): Promise<(number | undefined)[]>;
  /** Writes all or nothing. Returns false unless the stored cursor's version is the one before the commit's. */
  commit(commit: Commit): Promise<boolean>;
  /** Drops all other tables, and the generations of these tables that are older than the served one. */
  retain(tables: string[]): Promise<void>;
  /** Drops a generation that will not be served. */
  discard(table: string, generation: number): Promise<void>;
  close(): Promise<void>;
}
