import { groupBy } from "../../groups.ts";
import { DAY, parseDuration } from "../../time/duration.ts";
import { FAR_FUTURE } from "../../time/instant.ts";
import type { ServedFeature } from "../definition.ts";
import { FEATURE_RULES_VERSION, idOf, isAttribute, type Source } from "../definition.ts";
import type { ManagedSources } from "../managed-sources.ts";
import { managedSourceOf } from "../managed-sources.ts";
import { expiryOf, type Span, spanOf } from "../span.ts";
import {
  type Aggregator,
  aggregatorOf,
  type Entry,
  latestOf,
  type Members,
  type Row,
  withoutOverruled,
  writeEntry,
} from "./entry.ts";
import { type Cursor, type Found, LINGER, type OnlineStore, type Write } from "./store.ts";

/** The online values of one source at one delay. */
export interface Table {
  name: string;
  source: Source;
  delay: number;
  span: Span;
  aggregator: Aggregator;
  /** The name of its `TableGroup` in the online store, and the prefix that sets its keys apart within the group. */
  groupName: string;
  prefix: string;
}

/**
 * Tables that share one cursor. The columns of a snapshot or a vector form a group, so that they switch to a new load
 * together. Every other table is a group of its own.
 */
export interface TableGroup {
  name: string;
  delay: number;
  tables: Table[];
}

/** Commits are small, because reads wait while one is prepared. */
export const KEYS_PER_COMMIT = 250;

export const tableName = (source: Source, delay = "0s"): string =>
  idOf({ source, delay: parseDuration(delay), rules: FEATURE_RULES_VERSION });

/** The online tables that the configured features need, in their groups. */
export function layOut(config: ManagedSources & { features: ServedFeature[] }): {
  tableGroups: TableGroup[];
  tableOf(source: Source, delay?: string): Table;
} {
  const needed = config.features.flatMap(({ source, delay, key }) => [
    ...key.filter(isAttribute).map((part) => ({ source: part as Source, delay: "0s" })),
    { source, delay },
  ]);
  const all = needed.map(({ source, delay }) => ({
    name: tableName(source, delay),
    source,
    delay: parseDuration(delay),
    managedSource: isAttribute(source) ? managedSourceOf(config, source) : undefined,
  }));
  const distinct = [...new Map(all.map((table) => [table.name, table])).values()];
  const groups = groupBy(distinct, ({ name, delay, managedSource }) =>
    managedSource ? `${managedSource.name} ${delay}` : name,
  );
  const tableGroups = [...groups.values()].map((members): TableGroup => {
    const [{ name: first, delay, managedSource }] = members as [(typeof all)[number]];
    const names = members.map(({ name }) => name).sort();
    const groupName = managedSource ? idOf(names) : first;
    const tables = members.map(({ name, source }) => ({
      ...{ name, source, delay, span: spanOf(source), aggregator: aggregatorOf(source) },
      ...{ groupName, prefix: managedSource ? `${names.indexOf(name)}:` : "" },
    }));
    return { name: groupName, delay, tables };
  });
  const byName = new Map(tableGroups.flatMap(({ tables }) => tables.map((table) => [table.name, table])));
  return { tableGroups, tableOf: (source, delay) => byName.get(tableName(source, delay)) as Table };
}

/**
 * Picks an entry's version as of `step`. While a step is applied to a snapshot's columns, each entry has its previous
 * version on a second line.
 */
function asOfStep(text: string | undefined, step: number): string | undefined {
  const [entry, before] = text?.split("\n") ?? [];
  return before !== undefined && Number.parseInt(text?.slice(1) ?? "", 10) > step ? before : entry;
}

/** Reads entries as they are served. The updater passes `step` to get them as that step left them. */
export async function readServed(
  store: OnlineStore,
  requests: { table: Table; keys: string[] }[],
  step?: number,
): Promise<Found[]> {
  const found = await store.read(
    requests.map(({ table: { groupName, prefix }, keys }) => ({
      table: groupName,
      keys: prefix ? keys.map((key) => prefix + key) : keys,
    })),
  );
  return requests.map(({ table: { name, source, prefix } }, index) => {
    const one = found[index] as Found;
    const served = one.cursor?.served;
    const load = step === undefined && isAttribute(source) ? served?.loads?.[name] : undefined;
    let { entries } = one;
    if (prefix) entries = entries.map((text) => asOfStep(text, step ?? served?.step ?? 0));
    if (load) entries = entries.map((text) => text && withoutOverruled(text, load));
    return { ...one, entries };
  });
}

/** Adds `rows` to an entry that was read at `moment`, and returns the write that stores it. */
export function toWrite(
  { span, aggregator, prefix }: Table,
  key: string,
  entry: Entry,
  rows: Row[],
  members: Members,
  moment: number,
): Write {
  for (const row of rows) if (expiryOf(span, row[0]) > moment) aggregator.add(entry.cells, row, members);
  const expiry = entry.cells.length ? expiryOf(span, latestOf(entry.cells)) : moment + DAY;
  return {
    key: prefix + key,
    entry: writeEntry(entry),
    members,
    lifetime: expiry < FAR_FUTURE ? expiry - moment + LINGER : undefined,
  };
}

/** Another process has written to the table, or has removed events. The next update starts from what it finds. */
export class Overtaken extends Error {}

export type Committer = (
  changes: Omit<Cursor, "version">,
  generation: number,
  writes: Write[],
  moment: number,
) => Promise<void>;

/** Returns a function that makes successive commits to a group, each from the cursor that the last one left. */
export function createCommitter(
  store: OnlineStore,
  { name: table }: TableGroup,
  start: Cursor = { version: 0 },
): Committer {
  let cursor = start;
  return async (changes, generation, writes, moment) => {
    cursor = { ...cursor, ...changes, version: cursor.version + 1 };
    if (!(await store.commit({ table, cursor, generation, writes, moment }))) throw new Overtaken();
  };
}
