import { dirname } from "node:path";
import { configSchema } from "../../schemas/index.ts";
import type { ConfigFile } from "../../schemas/types/config.ts";
import type { DoorSettings } from "../events/admit.ts";
import { DEFAULT_LIMITS } from "../events/limits.ts";
import { compileTeamSchema } from "../events/team-schemas.ts";
import { type ServedFeature, serveFeature } from "../features/definition.ts";
import {
  defineSource,
  defineVector,
  type SnapshotSource,
  type Vector,
  withVectorParts,
} from "../features/managed-sources.ts";
import { createValidator } from "../json/schema-errors.ts";
import { parseYaml, type TextFile } from "../json/yaml-file.ts";
import { checkConfig } from "./check.ts";
import { type Dataset, defineDataset } from "./dataset.ts";
import { type Periods, retentionOf } from "./retention.ts";

export interface Config extends DoorSettings {
  userIds: "hashed" | "as_sent";
  corsOrigins?: string[];
  trustedProxies?: string[];
  retention: Periods;
  datasets: Dataset[];
  features: ServedFeature[];
  featureGroups: Record<string, string[]>;
  sources: SnapshotSource[];
  vectors: Vector[];
  alerts: NonNullable<ConfigFile["alerts"]>;
}

const validate = createValidator({ allErrors: true }).compile<ConfigFile>(configSchema);

const datasetsOf = (parsed: ConfigFile): Dataset[] =>
  (parsed.datasets ?? []).map((entry) => defineDataset(entry, parsed));

export function parseConfig(file: TextFile): Config {
  const parsed = withVectorParts(parseYaml(file, validate, (value) => checkConfig(value, file.name)));
  const features = (parsed.features ?? []).map((entry) => serveFeature(entry, parsed));
  return {
    defaultConsent: parsed.default_consent,
    userIds: parsed.user_ids ?? "hashed",
    corsOrigins: parsed.cors_origins,
    trustedProxies: parsed.trusted_proxies,
    dropProperties: (parsed.drop_properties ?? []).flatMap((name) =>
      name.includes(".") ? [[name], name.split(".")] : [[name]],
    ),
    retention: retentionOf(parsed),
    limits: { ...DEFAULT_LIMITS, ...parsed.limits },
    teamSchemas: (parsed.schemas ?? []).map((entry) => compileTeamSchema(entry, file.name)),
    datasets: datasetsOf(parsed),
    features,
    featureGroups: parsed.feature_groups ?? {},
    sources: (parsed.sources ?? []).map((entry) => defineSource(entry, dirname(file.name))),
    vectors: features.flatMap((feature) => defineVector(feature, features) ?? []),
    alerts: parsed.alerts ?? {},
  };
}

/** The datasets of a configuration that came over the network. It never opens a file that the configuration names. */
export function parseDatasets(file: TextFile): Dataset[] {
  return datasetsOf(
    withVectorParts(parseYaml(file, validate, (value) => checkConfig({ ...value, schemas: [] }, file.name))),
  );
}
