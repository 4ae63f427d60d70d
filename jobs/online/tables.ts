import { idOf, isAttribute, type ServedFeature, type Source } from "../../lib/features/definition.ts";
import { expiryOf, type Span, spanOf } from "../../lib/features/span.ts";
import type { Cursor, OnlineStore, Write } from "../../lib/online/store.ts";
import { DAY, HOUR, parseDuration } from "../../lib/time/duration.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { type Aggregator, aggregatorOf, type Entry, latestOf, type Members, type Row, writeEntry } from "./entry.ts";

/** One source at one delay. */
export interface Table {
  name: string;
  source: Source;
  delay: number;
  span: Span;
  aggregator: Aggregator;
}

/** An entry outlives its window by this much, so that a step which runs late still finds it. */
const LINGER = HOUR;
/** Reads wait while a commit is prepared. */
export const KEYS_PER_COMMIT = 250;

export function tableOf(source: Source, delayText = "0s"): Table {
  const delay = parseDuration(delayText);
  return { name: idOf({ source, delay }), source, delay, span: spanOf(source), aggregator: aggregatorOf(source) };
}

export function tablesOf(features: ServedFeature[]): Table[] {
  const all = features.flatMap(({ source, delay, key }) => [
    ...key.filter(isAttribute).map((part) => tableOf(part)),
    tableOf(source, delay),
  ]);
  return [...new Map(all.map((table) => [table.name, table])).values()];
}

/** Adds rows to an entry, which is as it was at `moment`. */
export function toWrite(
  { span, aggregator }: Table,
  key: string,
  entry: Entry,
  rows: Row[],
  members: Members,
  moment: number,
): Write {
  for (const row of rows) if (expiryOf(span, row[0]) > moment) aggregator.add(entry.cells, row, members);
  const expiry = entry.cells.length ? expiryOf(span, latestOf(entry.cells)) : moment + DAY;
  return {
    key,
    entry: writeEntry(entry),
    members,
    lifetime: expiry < FAR_FUTURE ? expiry - moment + LINGER : undefined,
  };
}

/** Another process has written to the table, and this one starts again from what it finds. */
export class Overtaken extends Error {}

export type Committer = (
  changes: Omit<Cursor, "version">,
  generation: number,
  writes: Write[],
  moment: number,
) => Promise<void>;

/** Gives a function that commits one change of the cursor after another. */
export function committerOf(store: OnlineStore, { name: table }: Table, start: Cursor = { version: 0 }): Committer {
  let cursor = start;
  return async (changes, generation, writes, moment) => {
    cursor = { ...cursor, ...changes, version: cursor.version + 1 };
    if (!(await store.commit({ table, cursor, generation, writes, moment }))) throw new Overtaken();
  };
}
