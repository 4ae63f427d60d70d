import { isIP } from "node:net";
import { eventSchemas } from "../../schemas/index.ts";
import type { ConfigFile, DatasetEntry, ExclusionEntry, TeamSchemaEntry } from "../../schemas/types/config.ts";
import { checkAlerts } from "../alerts/settings.ts";
import { compilePart, SCHEMA_PARTS } from "../events/team-schemas.ts";
import { checkWhere } from "../events/where.ts";
import { withVectorParts } from "../features/managed-sources.ts";
import type { Violation } from "../json/schema-errors.ts";
import { parseTimeRange } from "../time/instant.ts";
import { nextRun } from "../time/schedule.ts";
import { messageOf } from "../user-error.ts";
import { checkFeatureNames, checkFeatures } from "./check-features.ts";
import { checkManagedSources } from "./check-managed-sources.ts";
import { columnsOf } from "./columns.ts";
import { datasetKey, defineDataset } from "./dataset.ts";
import { checkRetention } from "./retention.ts";

/** Turns what `attempt` throws into a violation. */
export function violationOf(path: string[], rule: string, attempt: () => unknown): Violation[] {
  try {
    attempt();
    return [];
  } catch (error) {
    return [{ path, rule: `${rule}: ${messageOf(error)}` }];
  }
}

const checkSchedule = (schedule: string | undefined, at: string[]): Violation[] =>
  schedule ? violationOf(at, "must be an interval such as 1h, or a cron line", () => nextRun(schedule, 0)) : [];

function checkProxy(range: string, index: number): Violation[] {
  const [, address = "", prefix = "1"] = /^([^/]+)(?:\/([1-9]\d*))?$/.exec(range) ?? [];
  const bits = { 4: 32, 6: 128 }[isIP(address)] ?? 0;
  return Number(prefix) <= bits
    ? []
    : [{ path: ["trusted_proxies", String(index)], rule: "must be an IP address, or a range such as 10.0.0.0/8" }];
}

function checkUnique(section: string, keys: string[]): Violation[] {
  return keys.flatMap((key, index) =>
    keys.indexOf(key) < index
      ? { path: [...section.split("."), String(index), "name"], rule: `declares ${key} a second time` }
      : [],
  );
}

function checkSchema(entry: TeamSchemaEntry, at: string[], configPath: string): Violation[] {
  const parts = SCHEMA_PARTS.filter((part) => entry[part]);
  if (parts.length === 0) return [{ path: at, rule: "needs a JSON Schema under properties, inputs or values" }];
  return [
    ...checkWhere(entry.type, entry.where, [...at, "where"]),
    ...parts.flatMap((part) =>
      Object.hasOwn(eventSchemas[entry.type].properties as object, part)
        ? violationOf([...at, part], "is not a usable JSON Schema", () => compilePart(entry[part] ?? {}, configPath))
        : { path: [...at, part], rule: `is not a field of ${entry.type}s` },
    ),
  ];
}

function checkExclusion(entry: ExclusionEntry, at: string[]): Violation[] {
  if (!entry.from && !entry.to && !entry.where) return [{ path: at, rule: "needs from, to or where" }];
  return [
    ...violationOf(at, "has a bad range", () => parseTimeRange(entry)),
    ...checkWhere("impression", entry.where, [...at, "where"]),
  ];
}

function checkDataset(entry: DatasetEntry, at: string[], config: ConfigFile): Violation[] {
  // Compared without case, as DuckDB and Spark compare column names.
  const columns = columnsOf(defineDataset(entry, config).definition).map(({ name }) => name.toLowerCase());
  return [
    ...checkWhere("impression", entry.where, [...at, "where"]),
    ...Object.entries(entry.labels).flatMap(([name, label]) =>
      checkWhere("outcome", label.where, [...at, "labels", name, "where"]),
    ),
    ...checkFeatureNames(
      entry.features ?? [],
      [...at, "features"],
      [...(config.features ?? []).map(({ name }) => name), ...Object.keys(config.feature_groups ?? {})],
    ),
    ...columns
      .filter((name, index) => columns.indexOf(name) < index)
      .map((name) => ({ path: at, rule: `would have two columns named ${name}: rename the label or feature` })),
    ...checkSchedule(entry.schedule, [...at, "schedule"]),
    ...(entry.exclude ?? []).flatMap((exclusion, index) =>
      checkExclusion(exclusion, [...at, "exclude", String(index)]),
    ),
  ];
}

/** The rules that the JSON Schema cannot state. */
export function checkConfig(written: ConfigFile, configPath: string): Violation[] {
  const config = withVectorParts(written);
  const { schemas = [], features = [], datasets = [], sources = [] } = config;
  const featureFaults = checkFeatures({ ...written, features });
  const scheduleFaults = [
    ...sources.flatMap(({ schedule }, index) => checkSchedule(schedule, ["sources", String(index), "schedule"])),
    ...features.flatMap(({ vector }, index) =>
      checkSchedule(vector?.rebuild, ["features", String(index), "vector", "rebuild"]),
    ),
  ];
  return [
    ...checkUnique("schemas", schemas.map(datasetKey)),
    ...checkUnique(
      "features",
      features.map(({ name }) => name),
    ),
    ...checkUnique("datasets", datasets.map(datasetKey)),
    ...checkUnique(
      "alerts.receivers",
      (config.alerts?.receivers ?? []).map(({ name }) => name),
    ),
    ...checkAlerts(config.alerts ?? {}),
    ...schemas.flatMap((entry, index) => checkSchema(entry, ["schemas", String(index)], configPath)),
    ...featureFaults,
    ...checkRetention(written),
    ...(written.trusted_proxies ?? []).flatMap(checkProxy),
    ...checkUnique(
      "sources",
      sources.map(({ name }) => name),
    ),
    ...(scheduleFaults.length ? scheduleFaults : checkManagedSources(written)),
    // Checking a dataset means defining it, which needs valid features.
    ...(featureFaults.length ? [] : datasets).flatMap((entry, index) =>
      checkDataset(entry, ["datasets", String(index)], config),
    ),
  ];
}
