import type { ConfigFile, FeatureEntry, SourceEntry } from "../../schemas/types/config.ts";
import { describesPerson } from "../events/row.ts";
import { LOADED, MODIFIED, partsOf, timeColumnOf } from "../features/managed-sources.ts";
import type { Violation } from "../json/schema-errors.ts";
import { formatDuration, isDuration, parseDuration, SECOND } from "../time/duration.ts";
import { gapOf } from "../time/schedule.ts";
import { type Fault, violationsAt } from "./check-features.ts";

function sourceFaults(source: SourceEntry, { sources = [], features = [], default_consent }: ConfigFile): Fault[] {
  const { name, entity, from, table, columns, consent, as_of } = source;
  const vectors = features.filter(({ vector }) => vector);
  const taken = [
    ...sources
      .slice(0, sources.indexOf(source))
      .flatMap((other) => (other.entity === entity ? Object.keys(other.columns) : [])),
    ...vectors.flatMap((vector) => (vector.entity === entity ? partsOf(vector.name) : [])),
  ].find((column) => Object.hasOwn(columns, column));
  return [
    vectors.some((vector) => vector.name === name) && ["name", "is that of a vector"],
    taken && ["columns", `has ${taken}, which another source or a vector already gives`],
    /^(postgres|postgresql|mysql):/.test(from) && !table && ["table", "is required for a database"],
    table && as_of === MODIFIED && ["as_of", `must be a column or ${LOADED} for a database`],
    describesPerson({ type: "attribute", entity }) &&
      (consent ?? default_consent) === undefined && [
        "consent",
        "is required for users and sessions: true, or the column that holds it",
      ],
  ];
}

function baselineFaults({ baseline, entity, aggregate, window }: FeatureEntry, { sources }: ConfigFile): Fault[] {
  if (!baseline) return [];
  const source = sources?.find(({ name }) => name === baseline.source);
  if (!source) return [["baseline.source", "must be declared under sources"]];
  return [
    source.columns[baseline.column] !== "number" && ["baseline.column", `must be a number column of ${source.name}`],
    !timeColumnOf(source) && ["baseline.source", "must have a column as its as_of, to say which events it has counted"],
    entity !== source.entity && ["entity", `must be ${source.entity}, as for its baseline`],
    (window !== "all" || !["sum", "count", "max", "min"].includes(String(aggregate))) && [
      "baseline",
      "is for sum, count, max and min with window: all",
    ],
  ];
}

function vectorFaults(entry: FeatureEntry, { features = [] }: ConfigFile): Fault[] {
  if (!entry.vector) return [];
  const { attributes = [], activity = [], partial = true, rebuild } = entry.vector;
  const invalidName = activity.find(
    (name) => !features.some((other) => other.name === name && other.aggregate && other.entity === entry.entity),
  );
  const [refresh, gap] = [isDuration(entry.refresh) ? parseDuration(entry.refresh) : 0, gapOf(rebuild, 0)];
  return [
    entry.attribute !== undefined && [
      "attribute",
      "is not for a vector, which lists its inputs under vector.attributes",
    ],
    attributes.length + activity.length === 0 && ["vector", "needs attributes or activity"],
    invalidName && ["vector.activity", `must name aggregates of the entity ${entry.entity}, got ${invalidName}`],
    partial && refresh < SECOND && ["refresh", "must say how often changed entities are computed again, such as 15m"],
    !partial && refresh < gap && ["refresh", `must be at least ${formatDuration(gap)}, the time between rebuilds`],
  ];
}

export const checkManagedSources = (config: ConfigFile): Violation[] => [
  ...(config.sources ?? []).flatMap((source, index) =>
    violationsAt(["sources", String(index)], sourceFaults(source, config)),
  ),
  ...(config.features ?? []).flatMap((entry, index) =>
    violationsAt(["features", String(index)], [...baselineFaults(entry, config), ...vectorFaults(entry, config)]),
  ),
];
