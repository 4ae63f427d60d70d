import type {
  ConfigFile,
  DatasetEntry,
  ExclusionEntry,
  LabelEntry,
  ScalarType,
  ValueRule,
  Where,
} from "../../schemas/types/config.ts";
import type { ValueType } from "../events/where-sql.ts";
import { defineFeature, expandGroups, type Feature, typeOfEntry } from "../features/definition.ts";
import { canonicalDuration, parseDuration } from "../time/duration.ts";

export interface Label {
  action: string;
  where: Where;
  /** A duration, or `session`. */
  window: string;
  grace: string;
  value: ValueRule;
  attribution: "impression_id" | "last_touch";
}

/** Everything that decides a version's rows, with defaults filled in and durations in one spelling. */
export interface Definition {
  where: Where;
  visible: { fraction: number; ms: number };
  labels: Record<string, Label>;
  session?: { max: string; gap: string };
  features: Record<string, Feature>;
  inputs: Record<string, ScalarType>;
  properties: Record<string, ScalarType>;
  keep_negatives: number;
}

export interface Dataset {
  name: string;
  version: number;
  owner: string;
  schedule?: string;
  definition: Definition;
  /** Not part of the definition: exclusions may change from one revision of a version to the next. */
  exclude: ExclusionEntry[];
  /** The project's `session_max`, in milliseconds: the longest that the impressions of one request are taken to span. */
  sessionMax: number;
  /** The declared type of each feature. A feature without one takes the type of its values. */
  declaredTypes: Record<string, ValueType | undefined>;
}

export type DatasetId = Pick<Dataset, "name" | "version">;

export const datasetKey = ({ name, version }: DatasetId): string => `${name}@${version}`;

function defineLabel(entry: LabelEntry): Label {
  return {
    action: entry.action,
    where: entry.where ?? {},
    window: entry.window === "session" ? "session" : canonicalDuration(entry.window),
    grace: canonicalDuration(entry.grace ?? "1d"),
    value: entry.value ?? "sum",
    attribution: entry.attribution ?? "impression_id",
  };
}

export const DEFAULT_SESSION_MAX = "12h";

export function defineDataset(entry: DatasetEntry, config: ConfigFile): Dataset {
  const labels = Object.entries(entry.labels);
  const features = expandGroups(entry.features ?? [], config.feature_groups).flatMap(
    (name) => config.features?.find((known) => known.name === name) ?? [],
  );
  const session = {
    max: canonicalDuration(config.session_max ?? DEFAULT_SESSION_MAX),
    gap: canonicalDuration(config.session_gap ?? "30m"),
  };
  return {
    name: entry.name,
    version: entry.version,
    owner: entry.owner,
    schedule: entry.schedule,
    exclude: entry.exclude ?? [],
    sessionMax: parseDuration(session.max),
    declaredTypes: Object.fromEntries(features.map((feature) => [feature.name, typeOfEntry(feature)])),
    definition: {
      where: entry.where ?? {},
      visible: { fraction: 0.5, ms: 1000, ...entry.visible },
      labels: Object.fromEntries(labels.map(([name, label]) => [name, defineLabel(label)])),
      ...(labels.some(([, label]) => label.window === "session") && { session }),
      features: Object.fromEntries(features.map((feature) => [feature.name, defineFeature(feature, config)])),
      inputs: entry.inputs ?? {},
      properties: entry.properties ?? {},
      keep_negatives: entry.keep_negatives ?? 1,
    },
  };
}
