import type { ConfigFile, FeatureEntry, SourceEntry, VectorEntry } from "../../schemas/types/config.ts";
import type { Columns } from "../store/loads.ts";
import { type AttributeSource, expandGroups, type ServedFeature } from "./definition.ts";

/** What Joinery loads by itself: a snapshot, or a vector. */
export interface ManagedSource extends Columns {
  name: string;
  owner: string;
}

export interface SnapshotSource extends ManagedSource, SourceEntry {
  lease: string;
  max_shrink: number;
  /** A file's path starts from here. */
  folder: string;
}

export interface Vector extends ManagedSource {
  feature: ServedFeature;
  settings: Required<VectorEntry>;
  activity: ServedFeature[];
}

export interface ManagedSources {
  sources: SnapshotSource[];
  vectors: Vector[];
}

/** As `as_of`, they stand for the time at which a file was last changed, and for the moment of the load. */
export const [MODIFIED, LOADED] = ["$modified", "$loaded"];

/** The column that holds a snapshot's time, if one does. */
export const timeColumnOf = ({ as_of }: SourceEntry): string | undefined =>
  as_of === MODIFIED || as_of === LOADED ? undefined : as_of;

/** A vector is three attributes, which are always asked for together. */
export const partsOf = (name: string): [vector: string, model: string, contentOnly: string] => [
  name,
  `${name}_model_version`,
  `${name}_content_only`,
];

/** Writes each vector out as those attributes. The features that were declared keep their places. */
export function withVectorParts(config: ConfigFile): ConfigFile {
  const { features = [], feature_groups = {} } = config;
  const vectors = features.filter(({ vector }) => vector);
  const parts = Object.fromEntries(vectors.map(({ name }) => [name, partsOf(name)]));
  const companions = vectors.flatMap(({ name: vector, owner, entity, key, refresh, delay }) =>
    partsOf(vector)
      .slice(1)
      .map(
        (name, index): FeatureEntry => ({
          ...{ name, owner, entity, key, refresh, delay, attribute: name, type: index === 0 ? "text" : "boolean" },
          // It is the vector that goes stale.
          freshness: { target: "36500d" },
        }),
      ),
  );
  const own = features.map(
    (entry): FeatureEntry => (entry.vector ? { ...entry, attribute: entry.name, type: "list" } : entry),
  );
  const groups = Object.entries(feature_groups).map(([group, members]) => [group, expandGroups(members, parts)]);
  return { ...config, features: [...own, ...companions], feature_groups: { ...Object.fromEntries(groups), ...parts } };
}

export const defineSource = (entry: SourceEntry, folder: string): SnapshotSource => ({
  lease: "7d",
  max_shrink: 0.5,
  ...entry,
  attributes: Object.keys(entry.columns),
  folder,
});

export function defineVector(feature: ServedFeature, features: ServedFeature[]): Vector | undefined {
  const { name, owner, entity, vector } = feature.entry;
  if (!vector) return undefined;
  const settings = {
    attributes: [],
    activity: [],
    partial: true,
    budget: 10_000,
    batch: 100,
    timeout: "30s",
    ...vector,
  };
  const activity = features.filter((other) => vector.activity?.includes(other.name));
  return { name, owner, entity: String(entity), attributes: partsOf(name), feature, settings, activity };
}

export const managedSourcesOf = ({ sources, vectors }: ManagedSources): ManagedSource[] => [...sources, ...vectors];

export const managedSourceOf = (
  feeds: ManagedSources,
  { entity, attribute }: AttributeSource,
): ManagedSource | undefined =>
  managedSourcesOf(feeds).find((feed) => feed.entity === entity && feed.attributes.includes(attribute));

/** Without those that only go with a vector. */
export const declaredFeatures = ({
  features,
  vectors,
}: ManagedSources & { features: ServedFeature[] }): ServedFeature[] =>
  features.filter(({ name }) => !vectors.some(({ attributes }) => attributes.indexOf(name) > 0));
