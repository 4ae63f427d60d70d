import { clearPlaceholders, isPlaceholder } from "../../lib/events/placeholders.ts";
import type { ValueType } from "../../lib/events/where-sql.ts";
import { expandGroups, fieldOf, isAttribute, type KeyPart, type ServedFeature } from "../../lib/features/definition.ts";
import { shortKey } from "../../lib/features/long-text.ts";
import { type Cell, isConfirmed, latestOf, parseEntry } from "../../lib/features/online/entry.ts";
import type { Found } from "../../lib/features/online/store.ts";
import { layOut, readServed, type Table } from "../../lib/features/online/tables.ts";
import { canonicalJson, type JsonObject, valueAt } from "../../lib/json/canonical.ts";
import type { Project } from "../../lib/project/project.ts";
import { parseDuration } from "../../lib/time/duration.ts";
import { MIN_JUMP } from "../../lib/time/leaps.ts";
import { UserError } from "../../lib/user-error.ts";
import type { FeatureRead, FeatureRows, ServedValue } from "../../schemas/types/api.ts";
import type { ReadLog } from "./read-log.ts";

/** What every read of a feature needs, computed once at the start. */
interface Plan {
  feature: ServedFeature;
  table: Table;
  target: number;
  keyName: string;
  /** The feature that its fallback needs: the substitute, or the one that the rule ranks by. */
  fallbackFeature?: string;
}

export interface Hooks {
  log: ReadLog;
  /** Called when an evicted key is read, so that it is loaded again. */
  want(table: string, key: string): void;
  onError(error: unknown): void;
}

/** Filters a key's cells down to those that may be served during an erasure. Undefined means that it cannot tell yet. */
export type CellFilter = (cells: Cell[], key: string) => Cell[] | undefined;
/** Returns the filter for a feature's values, if they need one. */
export type CellFilterOf = (feature: ServedFeature) => Promise<CellFilter | undefined>;

/** A key is empty if the entity lacks a part of it, and undefined if a part is not known just now. */
type Keys = (string | undefined)[];

/** The entities' keys, computed once for all the features that have the same key parts. */
interface Keyed {
  keys: Keys;
  distinct: string[];
  /** Where each entity's key is among the distinct ones, or -1. */
  indexes: number[];
  /** If a key part is an attribute, such as an item's category: how far behind that attribute's table is. */
  behind: number;
}

const UNKNOWN: ServedValue = { value: null, age_ms: null, status: "stale" };
const MISSING: ServedValue = { value: null, age_ms: null, status: "missing" };

const textOf = (value: unknown): string =>
  typeof value === "string"
    ? value.toWellFormed()
    : typeof value === "object" || value === undefined
      ? ""
      : canonicalJson(value);

function joinKey(parts: (string | undefined)[]): string | undefined {
  if (parts.length === 1) return parts[0];
  if (parts.includes("")) return "";
  return parts.includes(undefined)
    ? undefined
    : parts.map((part = "") => `${Buffer.byteLength(part)}:${part}`).join("");
}

function keyed(keys: Keys, behind = 0): Keyed {
  const seen = new Map<string, number>();
  const indexes = keys.map((key) => (key ? (seen.get(key) ?? seen.set(key, seen.size).size - 1) : -1));
  return { keys, distinct: [...seen.keys()], indexes, behind };
}

/** Applies the same rule as datasets: a value of another type is missing, except that any scalar can be text. */
function typed(value: unknown, type?: ValueType): unknown {
  if (!type || value === null) return value;
  if (type === "text") return typeof value === "string" ? value : textOf(value) || null;
  return (type.endsWith("list") ? Array.isArray(value) : typeof value === type) ? value : null;
}

function valueWithStatus(
  { feature, table, target }: Plan,
  { cursor, isPartial }: Found,
  text: string | undefined,
  now: number,
  groupsBehind: number,
  filter = (cells: Cell[]): Cell[] | undefined => cells,
): ServedValue {
  if (!cursor?.served || (isPartial && text === undefined)) return UNKNOWN;
  const moment = now - table.delay;
  const cells = filter(parseEntry(text, table.span, moment).cells);
  if (!cells) return UNKNOWN;
  const value = typed(table.aggregator.value(cells, moment), feature.type);
  const confirmedAt = isConfirmed(cells[0]) ? cursor.served.loads?.[table.name]?.asOf : undefined;
  const age_ms = value === null || cells.length === 0 ? null : Math.max(0, now - (confirmedAt ?? latestOf(cells)));
  const behind = feature.stale_after === null ? now - cursor.served.wholeUpTo : Number(age_ms) - table.delay;
  const { wholeUpTo } = cursor.served;
  // A table is reloaded, and stale meanwhile, if it was filled while the clock ran ahead or Redis expired its keys early.
  const needsReload = wholeUpTo > now + MIN_JUMP || (wholeUpTo === 0 && !isAttribute(table.source));
  const isStale = needsReload || Math.max(behind, groupsBehind) > target;
  return { value, age_ms, status: isStale ? "stale" : value === null ? "missing" : "fresh" };
}

export function createFeatureReader(
  { config, online, hashUser, clock }: Project,
  hooks: Hooks,
): (read: FeatureRead, filterOf?: CellFilterOf) => Promise<FeatureRows> {
  const { tableOf } = layOut(config);
  const plans = new Map(
    config.features.map((feature): [string, Plan] => {
      const { target, fallback } = feature.entry.freshness;
      const fallbackFeature = typeof fallback === "object" ? (fallback.substitute ?? fallback.rule) : undefined;
      const table = tableOf(feature.source, feature.delay);
      return [
        feature.name,
        { feature, table, fallbackFeature, target: parseDuration(target), keyName: canonicalJson(feature.key) },
      ];
    }),
  );
  const groupings = new Map(
    config.features.flatMap(({ key }) => key.filter(isAttribute).map((part) => [part, tableOf(part)] as const)),
  );

  function planOf(name: string): Plan {
    const plan = plans.get(name);
    if (plan) return plan;
    const known = [...plans.keys(), ...Object.keys(config.featureGroups)].join(", ") || "none is declared";
    throw new UserError("not_found", `There is no feature or group ${JSON.stringify(name)} (known: ${known})`);
  }

  /** Reads the keys from each table. If the online store fails, every table counts as absent, so every value falls back. */
  async function fetch(requests: { table: Table; keys: string[] }[]): Promise<Found[]> {
    const answers = await readServed(online, requests).catch((error) => hooks.onError(error));
    return requests.map(({ table, keys }, index) => {
      const found = answers?.[index] ?? { entries: [], isPartial: false };
      if (found.isPartial)
        for (const [keyIndex, key] of keys.entries())
          if (found.entries[keyIndex] === undefined) hooks.want(table.name, key);
      return found;
    });
  }

  async function keysOf(parts: KeyPart[], entities: JsonObject[], now: number): Promise<Keyed> {
    let behind = 0;
    const columns: Keys[] = [];
    for (const part of parts) {
      const path = fieldOf(part).split(".");
      const ids = entities.map((entity) => shortKey(textOf(valueAt(entity, path))));
      const table = isAttribute(part) ? groupings.get(part) : undefined;
      if (!table) {
        columns.push(ids);
        continue;
      }
      const [{ cursor, isPartial, entries }] = (await fetch([{ table, keys: ids }])) as [Found];
      behind = Math.max(behind, Math.abs(now - (cursor?.served?.wholeUpTo ?? now)));
      const groupOf = (text?: string): string | undefined =>
        !cursor?.served || (isPartial && text === undefined)
          ? undefined
          : shortKey(textOf(table.aggregator.value(parseEntry(text, table.span, now).cells, now)));
      columns.push(ids.map((id, row) => id && groupOf(entries[row])));
    }
    return keyed(
      entities.map((_, row) => joinKey(columns.map((column) => column[row]))),
      behind,
    );
  }

  return async ({ features, entities: sent, request_id }, filterOf) => {
    const asked = expandGroups(features, config.featureGroups).map(planOf);
    const needed = new Set(asked);
    for (const { fallbackFeature } of needed) if (fallbackFeature) needed.add(planOf(fallbackFeature));
    const filters = filterOf && (await Promise.all([...needed].map(({ feature }) => filterOf(feature))));
    const now = clock();
    for (const entity of sent) clearPlaceholders(entity as JsonObject);
    const entities = sent.map((entity) => ({
      ...entity,
      user_id: textOf(entity.user_id) && hashUser(entity.user_id ?? ""),
    }));

    const byName = new Map<string, Keyed>();
    for (const { feature, keyName } of needed)
      if (!byName.has(keyName)) byName.set(keyName, await keysOf(feature.key, entities, now));
    const keysFor = ({ keyName }: Plan): Keyed => byName.get(keyName) as Keyed;
    const answers = await fetch([...needed].map((plan) => ({ table: plan.table, keys: keysFor(plan).distinct })));
    const beforeFallback = new Map(
      [...needed].map((plan, index) => {
        const [found, { keys, distinct, indexes, behind }] = [answers[index] as Found, keysFor(plan)];
        const absent = valueWithStatus(plan, found, undefined, now, behind);
        const filter = filters?.[index];
        const values = found.entries.map((text, keyIndex) =>
          text === undefined
            ? absent
            : valueWithStatus(
                plan,
                found,
                text,
                now,
                behind,
                filter && ((cells) => filter(cells, distinct[keyIndex] ?? "")),
              ),
        );
        // No sample is taken during an erasure: it would log the stored value, including the cells that were filtered out.
        if (!filter) hooks.log.sample(plan.table, found, distinct, (key) => entities[keys.indexOf(key)]?.user_id ?? "");
        return [
          plan,
          indexes.map((keyIndex, row) =>
            keys[row] === "" ? MISSING : keyIndex < 0 ? UNKNOWN : (values[keyIndex] ?? absent),
          ),
        ];
      }),
    );

    const rules = new Set<string>();
    function withFallback(plan: Plan, row: number): ServedValue {
      const cell = beforeFallback.get(plan)?.[row] ?? UNKNOWN;
      if (cell.status !== "stale") return cell;
      const { fallback = "keep", variant } = plan.feature.entry.freshness;
      if (fallback === "keep") return { ...cell, fallback };
      if (fallback === "drop") return { ...cell, value: null, fallback, variant };
      const { constant, substitute, rule } = fallback;
      if (rule) rules.add(rule);
      if (rule) return { ...cell, value: null, fallback: "rule", rule };
      const value = typed(substitute ? withFallback(planOf(substitute), row).value : constant, plan.feature.type);
      return { ...cell, value, fallback: substitute ? "substitute" : "constant", substitute };
    }

    const rows = entities.map((): FeatureRows["rows"][number] => ({}));
    const columns = asked.map((plan) => {
      const values = rows.map((cells, row) => (cells[plan.feature.name] = withFallback(plan, row)));
      return { feature: plan.feature.name, keys: keysFor(plan).keys, values };
    });
    hooks.log.record(
      isPlaceholder(request_id) ? "" : textOf(request_id),
      entities.map(({ user_id }) => user_id),
      columns,
    );
    if (rules.size === 0) return { rows };

    const rankingBy = (rule: string): (string | number)[] => {
      const scored = sent.map(({ item_id }, row) => ({
        item_id,
        score: Number(beforeFallback.get(planOf(rule))?.[row]?.value ?? -Number.MAX_VALUE),
      }));
      return [...new Set(scored.sort((a, b) => b.score - a.score).flatMap(({ item_id }) => item_id ?? []))];
    };
    return { rows, rankings: Object.fromEntries([...rules].map((rule) => [rule, rankingBy(rule)])) };
  };
}
