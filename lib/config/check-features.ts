import type { EventType } from "../../schemas/index.ts";
import type { ConfigFile, FeatureEntry } from "../../schemas/types/config.ts";
import { fieldNames, findField } from "../events/fields.ts";
import { checkWhere, testsOf } from "../events/where.ts";
import {
  asImpressionKeyPart,
  fieldOf,
  isAttribute,
  type KeyPart,
  keyPartOf,
  typeOfEntry,
} from "../features/definition.ts";
import { findAggregateField, holderOf, withoutPrefix } from "../features/inheritance.ts";
import { show, type Violation } from "../json/schema-errors.ts";
import { parseDuration } from "../time/duration.ts";

/**
 * A broken rule, or a falsy value for one that holds, so that a list of rules can be written as `isBroken && [...]`.
 */
export type Fault = [setting: string, rule: string] | false | undefined | "";

export const violationsAt = (at: string[], faults: Fault[]): Violation[] =>
  faults.flatMap((fault) => (fault ? { path: [...at, ...fault[0].split(".")], rule: fault[1] } : []));

const AGGREGATE_SETTINGS = [
  "from",
  "aggregate",
  "of",
  "window",
  "half_life",
  "limit",
  "approximate",
  "baseline",
] as const;
const MAX_BUCKETS = 2000;

const isImpressionField = (part: KeyPart): boolean => Boolean(findField("impression", fieldOf(part)));

function unknownField(from: EventType, name: string): string {
  const holder = holderOf(from, name);
  const known = [...fieldNames(holder), ...(holder === "outcome" ? ["impression.<field>"] : [])];
  return `is not a field of ${holder}s (known: ${known.join(", ")})`;
}

/** Each condition is checked against the event that it is read from. */
const checkFrom = ({ type, where = {} }: NonNullable<FeatureEntry["from"]>, at: string[]): Violation[] =>
  Object.entries(where).flatMap(([name, condition]) => {
    const path = [...at, "from", "where", name];
    if (!findAggregateField(type, name)) return { path, rule: unknownField(type, name) };
    return checkWhere(holderOf(type, name), { [withoutPrefix(name)]: condition }, []).map((one) => ({ ...one, path }));
  });

function attributeFaults(entry: FeatureEntry): Fault[] {
  const { entity } = entry;
  if (typeof entity !== "string") return [["entity", "must be one entity for an attribute"]];
  const key = keyPartOf(entry.key ?? entity);
  return [
    ...AGGREGATE_SETTINGS.map((name): Fault => name in entry && [name, "is for aggregates, and this is an attribute"]),
    !entry.key &&
      (!isImpressionField(key) || isAttribute(key)) && [
        "key",
        "is required: the impression's field that names the entity",
      ],
    entry.key && !isImpressionField(key) && ["key", `must be a field of impressions, got ${entry.key}`],
    (entity === "user") !== (key === "user_id") && [
      "key",
      "must be user_id for the entity user and for no other: only those are hashed",
    ],
  ];
}

function windowFaults({ window }: FeatureEntry): Fault[] {
  if (typeof window !== "object") return [];
  const [length = 0, step] = [window.sliding ?? window.fixed, window.step].map((text) =>
    text ? parseDuration(text) : undefined,
  );
  return [
    Boolean(window.sliding) === Boolean(window.fixed) && ["window", "must have either sliding or fixed"],
    (length === 0 || step === 0) && ["window", "must be longer than 0s"],
    window.fixed && step !== undefined && ["window", "has a step only when it is sliding"],
    Boolean(step) && length / Number(step) > MAX_BUCKETS && ["window", `may have at most ${MAX_BUCKETS} steps`],
  ];
}

function aggregateFaults(entry: FeatureEntry): Fault[] {
  const { from, aggregate, of, window } = entry;
  if (!from || !aggregate || !window)
    return [["aggregate", "is required, with from and window, unless there is an attribute"]];
  // An attribute event of an item names it by its key.
  const hasField = (name: string): boolean =>
    Boolean(findAggregateField(from.type, name)) || (from.type === "attribute" && name === "item_id");
  const invalidName = [entry.entity]
    .flat()
    .find((name) => !hasField(fieldOf(keyPartOf(name))) || !isImpressionField(asImpressionKeyPart(keyPartOf(name))));
  const kind = of && findAggregateField(from.type, of)?.kind;
  const isArithmetic = ["sum", "max", "min", "avg"].includes(aggregate);
  const namesUsers = Object.entries(from.where ?? {}).some(
    ([name, condition]) =>
      withoutPrefix(name) === "user_id" && testsOf(condition).some(({ values }) => values.length > 0),
  );
  return [
    invalidName && [
      "entity",
      `must be user, item, session, an attribute such as item.category, or a field of impressions${from.type === "attribute" ? " that attributes have too" : ""}; got ${invalidName}`,
    ],
    entry.key && ["key", "is for attributes"],
    from.action !== undefined && from.type !== "outcome" && ["from", "has an action only for outcomes"],
    (from.entity !== undefined) !== (from.type === "attribute") && [
      "from",
      "has an entity for attribute events, and only for those",
    ],
    namesUsers && ["from", "cannot name users"],
    !of && aggregate !== "count" && ["of", `is required for ${aggregate}`],
    of && !kind && ["of", unknownField(from.type, of)],
    isArithmetic && (kind === "text" || kind === "boolean") && ["of", `must be a number for ${aggregate}`],
    !isArithmetic &&
      kind === "json" &&
      !entry.type &&
      ["last", "list"].includes(aggregate) && ["type", "is required: number or text"],
    entry.type && !["number", "text"].includes(entry.type) && ["type", "must be number or text for an aggregate"],
    entry.half_life && !["sum", "count"].includes(aggregate) && ["half_life", "is for sum and count"],
    entry.half_life && parseDuration(entry.half_life) === 0 && ["half_life", "must be longer than 0s"],
    entry.limit !== undefined && aggregate !== "list" && ["limit", "is for list"],
    entry.approximate && aggregate !== "distinct" && ["approximate", "is for distinct"],
    ...windowFaults(entry),
  ];
}

function fallbackFaults(entry: FeatureEntry, entries: FeatureEntry[]): Fault[] {
  const named = (name?: string): FeatureEntry | undefined => entries.find((other) => other.name === name);
  const fallbackOf = ({ freshness: { fallback } }: FeatureEntry): Exclude<typeof fallback, string | undefined> =>
    typeof fallback === "object" ? fallback : {};
  const { constant, substitute, rule } = fallbackOf(entry);
  let next = named(substitute);
  for (let steps = 0; next && steps <= entries.length; steps++) next = named(fallbackOf(next).substitute);
  const [type, substituteType, ranking] = [entry, named(substitute), named(rule)].map((one) => one && typeOfEntry(one));
  return [
    substitute &&
      !named(substitute) && ["freshness.fallback", `must name a feature as its substitute, got ${show(substitute)}`],
    next && ["freshness.fallback", "has substitutes that go round in a circle"],
    type &&
      substituteType &&
      type !== substituteType && ["freshness.fallback", `must be a ${type}, and ${substitute} is a ${substituteType}`],
    rule &&
      (!named(rule) || (ranking ?? "number") !== "number") && [
        "freshness.fallback",
        `must name a numeric feature to rank by, got ${show(rule)}`,
      ],
    constant !== undefined &&
      type &&
      type !== "text" &&
      typeof constant !== type && ["freshness.fallback", `must be a ${type}`],
    entry.freshness.variant && entry.freshness.fallback !== "drop" && ["freshness.variant", "goes with fallback: drop"],
  ];
}

/** `names` are features or groups. */
export const checkFeatureNames = (names: string[], at: string[], known: string[]): Violation[] =>
  names.flatMap((name, index) =>
    known.includes(name)
      ? []
      : { path: [...at, String(index)], rule: "must be declared under features", got: show(name) },
  );

export function checkFeatures({ features = [], feature_groups = {} }: ConfigFile): Violation[] {
  const names = features.map(({ name }) => name);
  return [
    ...features.flatMap((entry, index) => {
      const at = ["features", String(index)];
      const faults = [
        ...(entry.attribute === undefined ? aggregateFaults : attributeFaults)(entry),
        ...fallbackFaults(entry, features),
      ];
      return [...violationsAt(at, faults), ...(entry.from ? checkFrom(entry.from, at) : [])];
    }),
    ...Object.entries(feature_groups).flatMap(([group, members]) => [
      ...(names.includes(group) ? [{ path: ["feature_groups", group], rule: "has the name of a feature" }] : []),
      ...checkFeatureNames(members, ["feature_groups", group], names),
    ]),
  ];
}
