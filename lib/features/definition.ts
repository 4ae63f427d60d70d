import { createHash } from "node:crypto";
import type { ConfigFile, FeatureEntry, FeatureType, Where } from "../../schemas/types/config.ts";
import type { Scalar } from "../events/where.ts";
import type { ValueType } from "../events/where-sql.ts";
import { canonicalJson } from "../json/canonical.ts";
import { canonicalDuration, DAY, formatDuration, HOUR, MINUTE, parseDuration, SECOND } from "../time/duration.ts";
import { findAggregateField, namesImpression, withoutPrefix } from "./inheritance.ts";

export interface AttributeSource {
  entity: string;
  attribute: string;
}

/** A field of an event, or an attribute of its item, user or session. */
export type KeyPart = string | AttributeSource;

export interface AggregateSource {
  from: "impression" | "outcome" | "attribute";
  where: Where;
  by: KeyPart[];
  aggregate: NonNullable<FeatureEntry["aggregate"]> | "approximate_distinct";
  of: string | null;
  /** What `of` is read as. An event without such a value is skipped. */
  as: "number" | "text";
  window: "all" | { fixed: string } | { sliding: string; step: string };
  half_life: string | null;
  /** How many values are kept. */
  limit: number;
  /** The snapshot column that holds the aggregate of all events before the snapshot's time. */
  baseline?: AttributeSource;
  /** Events before this time are skipped. It is set internally, to the time of the baseline's snapshot being read. */
  since?: number;
}

/** What is computed for every key. Features that differ only in how they are served share one source. */
export type Source = AttributeSource | AggregateSource;

/** Everything that decides a feature's values in a dataset. */
export interface Feature {
  source: Source;
  /** The fields of an impression, or of an entity in an online read, that make up the key to look up. */
  key: KeyPart[];
  delay: string;
  /** The age at which a value is stale. Null if freshness is judged by pipeline lag, which datasets do not know. */
  stale_after: string | null;
  fallback: "keep" | "drop" | { constant: Scalar } | { substitute: Feature };
}

export interface ServedFeature extends Feature {
  name: string;
  /** Undefined for an attribute that takes the type of its values. */
  type?: ValueType;
  entry: FeatureEntry;
}

const BUILT_IN_ENTITIES = ["item", "user", "session"];
const DEFAULT_LIMIT = 20;

export const isAttribute = (source: Source | KeyPart): source is AttributeSource =>
  typeof source === "object" && "attribute" in source;

/** The attribute whose loads affect a source: the source itself, or its baseline column. */
export const loadedAttributeOf = (source: Source): AttributeSource | undefined =>
  isAttribute(source) ? source : source.baseline;

/** A short fingerprint of a value. Stored names contain it, so neither it nor the shape of a `Source` may change. */
export const idOf = (described: object): string =>
  createHash("sha256").update(canonicalJson(described)).digest("hex").slice(0, 16);

/**
 * Raise it when an unchanged source comes to give other values. Checkpoints and online tables carry it in their names, so
 * those that were made under earlier rules are made again.
 */
export const FEATURE_RULES_VERSION = 2;

/** The event field that a key part reads. For an attribute, that is the id of its entity. */
export const fieldOf = (part: KeyPart): string => (isAttribute(part) ? `${part.entity}_id` : part);

/** The fields that an aggregate reads, in its key, its value and its conditions. */
export const fieldsOf = ({ by, of, where }: AggregateSource): string[] => [
  ...by.map(fieldOf),
  ...(of === null ? [] : [of]),
  ...Object.keys(where),
];

export function keyPartOf(name: string): KeyPart {
  if (namesImpression(name)) return BUILT_IN_ENTITIES.includes(withoutPrefix(name)) ? `${name}_id` : name;
  const [head = "", ...rest] = name.split(".");
  if (!BUILT_IN_ENTITIES.includes(head)) return name;
  return rest.length ? { entity: head, attribute: rest.join(".") } : `${head}_id`;
}

/** A key part as it is named on an impression, or in an online read: without the prefix `impression.`. */
export const asImpressionKeyPart = (part: KeyPart): KeyPart => (isAttribute(part) ? part : withoutPrefix(part));

function windowOf({ window = "all" }: FeatureEntry): AggregateSource["window"] {
  if (window === "all") return window;
  if (window.fixed) return { fixed: canonicalDuration(window.fixed) };
  const length = parseDuration(window.sliding ?? "1s");
  const step = [DAY, HOUR, MINUTE].find((unit) => 24 * unit <= length) ?? SECOND;
  return { sliding: formatDuration(length), step: window.step ? canonicalDuration(window.step) : formatDuration(step) };
}

function sourceOf(entry: FeatureEntry): Source {
  const { attribute, aggregate = "count", from = { type: "outcome" }, of } = entry;
  if (attribute !== undefined) return { entity: String(entry.entity), attribute };
  const { type, where, ...kind } = from;
  const isText = of && (findAggregateField(type, of)?.kind === "text" || entry.type === "text");
  const keepsText =
    aggregate === "count" || aggregate === "distinct" || (isText && ["last", "list"].includes(aggregate));
  return {
    from: type,
    where: { ...kind, ...where },
    by: [entry.entity].flat().map(keyPartOf),
    aggregate: entry.approximate ? "approximate_distinct" : aggregate,
    of: of ?? null,
    as: keepsText ? "text" : "number",
    window: windowOf(entry),
    half_life: entry.half_life ? canonicalDuration(entry.half_life) : null,
    limit: aggregate === "list" ? (entry.limit ?? DEFAULT_LIMIT) : 1,
    ...(entry.baseline && { baseline: { entity: String(entry.entity), attribute: entry.baseline.column } }),
  };
}

function typeOf(source: Source, declared?: FeatureType): ValueType | undefined {
  if (isAttribute(source)) return declared;
  if (source.aggregate === "list") return source.as === "text" ? "text_list" : "list";
  return source.aggregate === "last" ? source.as : "number";
}

const judgesByAge = ({ freshness, attribute }: FeatureEntry): boolean =>
  (freshness.basis ?? (attribute === undefined ? "pipeline" : "value")) === "value";

/** `config` has been checked, so every substitute exists and substitutes form no cycle. */
export function defineFeature(entry: FeatureEntry, config: ConfigFile): Feature {
  const source = sourceOf(entry);
  const { target, fallback = "keep" } = entry.freshness;
  const { constant, substitute } = typeof fallback === "object" ? fallback : {};
  const substituteEntry = config.features?.find(({ name }) => name === substitute);
  return {
    source,
    key: isAttribute(source) ? [keyPartOf(entry.key ?? source.entity)] : source.by.map(asImpressionKeyPart),
    delay: canonicalDuration(entry.delay ?? "0s"),
    stale_after: judgesByAge(entry) ? canonicalDuration(target) : null,
    fallback: substituteEntry
      ? { substitute: defineFeature(substituteEntry, config) }
      : constant !== undefined
        ? { constant }
        : fallback === "keep"
          ? "keep"
          : "drop",
  };
}

export const typeOfEntry = (entry: FeatureEntry): ValueType | undefined => typeOf(sourceOf(entry), entry.type);

export const serveFeature = (entry: FeatureEntry, config: ConfigFile): ServedFeature => ({
  ...defineFeature(entry, config),
  name: entry.name,
  type: typeOfEntry(entry),
  entry,
});

/** Replaces the names of groups by those of their features, each once. */
export const expandGroups = (names: readonly string[], groups: ConfigFile["feature_groups"] = {}): string[] => [
  ...new Set(names.flatMap((name) => (Object.hasOwn(groups, name) ? (groups[name] ?? []) : name))),
];

/** A feature and the substitutes behind it. */
export const withSubstitutes = (feature: Feature): Feature[] =>
  typeof feature.fallback === "object" && "substitute" in feature.fallback
    ? [feature, ...withSubstitutes(feature.fallback.substitute)]
    : [feature];

/** Every source that must be computed for a feature, with its substitutes and the attributes in its key. */
export const sourcesOf = (feature: Feature): Source[] =>
  withSubstitutes(feature).flatMap(({ source, key }) => [source, ...key.filter(isAttribute)]);
