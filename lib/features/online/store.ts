import { HOUR } from "../../time/duration.ts";

/** An entry outlives its window by this much, so that a step which runs late still finds it. */
export const LINGER = HOUR;

/** How far a table has read: it holds what was committed up to `position` and known before `knownBefore`. */
export interface Watermark {
  position: number;
  knownBefore: number;
}

export interface Cursor {
  /** Every commit raises it, so of two writers that start from the same one, one fails. */
  version: number;
  served?: Watermark & {
    generation: number;
    step: number;
    /** The store's epoch when this generation was loaded. */
    epoch: number;
    /** Every event acknowledged by then is in it, or waits for the feature's delay. */
    wholeUpTo: number;
    /** When `position` last moved. */
    movedAt: number;
    /** For each table that loads bear on, the one in force. */
    loads?: Record<string, { batch: number; asOf: number; knownAt?: number }>;
  };
  /** The step that is being applied. Entries carry its number, so that it can be applied again after a crash. */
  pending?: Watermark;
  /** The generation that is being filled. Whoever finds it and is not filling it starts another. */
  loading?: number;
}

export interface Write {
  key: string;
  entry: string;
  /** In how many milliseconds it will have become useless. */
  lifetime?: number;
  /** Of a distinct count: members with their expiry. */
  members?: Map<string, number>;
  /** It replaces the key's members, and does not add to them. */
  isWhole?: boolean;
}

export interface Commit {
  table: string;
  cursor: Cursor;
  generation: number;
  writes: Write[];
  /** Members that have expired by then may go. */
  moment: number;
}

export interface Found {
  cursor?: Cursor;
  /** Of the served generation, in the order of the keys. */
  entries: (string | undefined)[];
  /** Keys have been evicted, so one without an entry may still have a value. */
  isPartial: boolean;
}

/** The seam between memory and Redis. */
export interface OnlineStore {
  /** Other processes read and write it too. */
  shared: boolean;
  /** What it takes of this process's memory. */
  bytes(): number;
  read(requests: { table: string; keys: string[] }[]): Promise<Found[]>;
  /** The expiry of each pair of a key and a member. */
  members(table: string, generation: number, pairs: [string, string][]): Promise<(number | undefined)[]>;
  /** All or nothing, and only if the table's cursor has the version before this one. */
  commit(commit: Commit): Promise<boolean>;
  /** Drops other tables, and these tables' earlier generations. */
  retain(tables: string[]): Promise<void>;
  /** Drops a generation that will not be served. */
  discard(table: string, generation: number): Promise<void>;
  close(): Promise<void>;
}
