import type { ConfigFile, FeatureEntry, SourceEntry, VectorEntry } from "../../schemas/types/config.ts";
import type { Columns } from "../store/loads.ts";
import { type AttributeSource, expandGroups, type ServedFeature } from "./definition.ts";

/** Attributes that Joinery loads by itself, and that nobody posts: a snapshot's columns, or a vector. */
export interface ManagedSource extends Columns {
  name: string;
  owner: string;
}

export interface SnapshotSource extends ManagedSource, SourceEntry {
  lease: string;
  max_shrink: number;
  /** The folder that a relative file path is resolved against. */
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

/** Special values of `as_of`: the time at which the file was last changed, and the moment of the load. */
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

/** Expands each vector into its three attribute features and a group of them. Declared features keep their order. */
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
          // Only the vector itself can go stale, not the attributes that describe it.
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
  config: ManagedSources,
  { entity, attribute }: AttributeSource,
): ManagedSource | undefined =>
  managedSourcesOf(config).find((source) => source.entity === entity && source.attributes.includes(attribute));

/** The features that the user declared, without those that `withVectorParts` added. */
export const declaredFeatures = ({
  features,
  vectors,
}: ManagedSources & { features: ServedFeature[] }): ServedFeature[] =>
  features.filter(({ name }) => !vectors.some(({ attributes }) => attributes.indexOf(name) > 0));
