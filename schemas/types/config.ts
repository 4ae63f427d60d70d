// Generated from the JSON Schema by `npm run types`.

/**
 * a duration such as 500ms, 30s, 15m, 6h or 7d
 */
export type Duration = string;
/**
 * a name of up to 64 letters, digits, _ and -, starting with a letter
 */
export type Name = string;
export type Version = number;
export type Condition =
  | string
  | number
  | boolean
  | {
      in?: (string | number | boolean)[];
      not?: string | number | boolean | (string | number | boolean)[];
      gt?: string | number;
      gte?: string | number;
      lt?: string | number;
      lte?: string | number;
      exists?: boolean;
    };
/**
 * a name of up to 64 letters, digits and _, starting with a letter
 */
export type Column = string;
export type FeatureType = "number" | "text" | "boolean" | "list";
export type ValueRule = "sum" | "max" | "min" | "first" | "last" | "count";
export type ScalarType = "number" | "text" | "boolean";
export type ScalarType1 = "number" | "text" | "boolean";
export type Severity = "page" | "warning";
export type Severity1 = "page" | "warning";
/**
 * a number of days, such as 30d
 */
export type Days = string;

/**
 * joinery.yaml
 */
export interface ConfigFile {
  default_consent?: boolean;
  user_ids?: "hashed" | "as_sent";
  session_max?: Duration;
  session_gap?: Duration;
  cors_origins?: string[];
  trusted_proxies?: string[];
  limits?: {
    body_bytes?: number;
    batch_events?: number;
    event_bytes?: number;
    nesting?: number;
    name_length?: number;
    object_members?: number;
    pending_bytes?: number;
    quarantine_bytes?: number;
    read_entities?: number;
    online_bytes?: number;
    events_per_second?: number;
    bytes_per_second?: number;
    client_bytes_per_second?: number;
    load_jobs?: number;
    load_rows_per_second?: number;
  };
  schemas?: TeamSchemaEntry[];
  features?: FeatureEntry[];
  datasets?: DatasetEntry[];
  alerts?: {
    console_url?: string;
    heartbeat_url?: string;
    rules?: {
      match_rate_fell?: RuleEntry;
      predictions_missing?: RuleEntry;
      duplicates_rose?: RuleEntry;
      conflicts_rose?: RuleEntry;
      rejections_rose?: RuleEntry;
      source_silent?: RuleEntry;
      outcomes_fell?: RuleEntry;
      field_vanished?: RuleEntry;
      field_drifted?: RuleEntry;
      job_failed?: RuleEntry;
      job_overdue?: RuleEntry;
      sink_lagging?: RuleEntry;
      clock_jumped?: RuleEntry;
      feature_stale?: RuleEntry;
      parity_broken?: RuleEntry;
      load_failed?: RuleEntry;
    };
    receivers?: ReceiverEntry[];
  };
  feature_groups?: {
    /**
     * @minItems 1
     */
    [k: string]: string[];
  };
  sources?: SourceEntry[];
  retention?: {
    events?: Days;
    quarantine?: Days;
    revisions?: Days;
    sample?: {
      share: number;
      keep?: Days;
    };
  };
  drop_properties?: string[];
}
export interface TeamSchemaEntry {
  name: Name;
  owner: string;
  version: Version;
  type: "impression" | "prediction" | "outcome" | "attribute";
  where?: Where;
  properties?:
    | string
    | {
        [k: string]: unknown;
      };
  inputs?:
    | string
    | {
        [k: string]: unknown;
      };
  values?:
    | string
    | {
        [k: string]: unknown;
      };
}
export interface Where {
  [k: string]: Condition;
}
export interface FeatureEntry {
  name: Column;
  owner: string;
  description?: string;
  /**
   * @minItems 1
   * @maxItems 4
   */
  entity: string | string[];
  key?: string;
  attribute?: string;
  type?: FeatureType;
  /**
   * a duration such as 15m, or streaming
   */
  refresh: string;
  freshness: {
    target: Duration;
    basis?: "value" | "pipeline";
    /**
     * keep, drop, { constant: value }, { substitute: feature } or { rule: feature }
     */
    fallback?: "keep" | "drop" | {constant?: string | number | boolean; substitute?: string; rule?: string};
    variant?: string;
    coverage?: {
      window?: Duration;
      threshold?: number;
    };
  };
  from?: {
    type: "impression" | "outcome" | "attribute";
    action?: string;
    entity?: string;
    where?: Where;
  };
  aggregate?: "sum" | "count" | "max" | "min" | "avg" | "distinct" | "last" | "list";
  of?: string;
  /**
   * all, { sliding: 1h } or { fixed: 1d }
   */
  window?: "all" | {sliding?: string; step?: string; fixed?: string};
  half_life?: Duration;
  limit?: number;
  approximate?: boolean;
  delay?: Duration;
  lag?: Duration;
  baseline?: {
    source: Name;
    column: string;
  };
  vector?: VectorEntry;
}
export interface VectorEntry {
  url: string;
  dimensions: number;
  /**
   * @maxItems 50
   */
  attributes?: string[];
  /**
   * @maxItems 50
   */
  activity?: string[];
  rebuild: string;
  partial?: boolean;
  budget?: number;
  batch?: number;
  timeout?: Duration;
}
export interface DatasetEntry {
  name: Name;
  version: Version;
  owner: string;
  description?: string;
  where?: Where;
  labels: {
    [k: string]: LabelEntry;
  };
  features?: string[];
  inputs?: {
    [k: string]: ScalarType;
  };
  properties?: {
    [k: string]: ScalarType1;
  };
  visible?: {
    fraction?: number;
    ms?: number;
  };
  keep_negatives?: number;
  schedule?: string;
  exclude?: ExclusionEntry[];
}
export interface LabelEntry {
  action: string;
  where?: Where;
  /**
   * a duration such as 1h, or session
   */
  window: string;
  grace?: Duration;
  value?: ValueRule;
  attribution?: "impression_id" | "last_touch";
}
export interface ExclusionEntry {
  from?: string;
  to?: string;
  where?: Where;
  reason: string;
}
export interface RuleEntry {
  enabled?: boolean;
  severity?: Severity;
  owner?: string;
  min_sample?: number;
  change?: number;
  after?: Duration;
  ignore?: {
    [k: string]: string;
  }[];
}
export interface ReceiverEntry {
  name: Name;
  type: "webhook" | "slack" | "pagerduty" | "alertmanager";
  url?: string;
  secret?: string;
  routing_key?: string;
  /**
   * @minItems 1
   */
  severities?: Severity1[];
  /**
   * @minItems 1
   */
  owners?: string[];
}
export interface SourceEntry {
  name: Name;
  owner: string;
  description?: string;
  entity: string;
  from: string;
  table?: string;
  key: string;
  columns: {
    [k: string]: "number" | "text" | "boolean" | "list";
  };
  schedule?: string;
  as_of?: string;
  consent?: boolean | string;
  lease?: Duration;
  max_shrink?: number;
  format?: "csv" | "tsv" | "ndjson" | "parquet";
  mapping?: {
    timezone?: string;
    time_format?: string;
    header?: boolean;
    escape?: string;
    quotes?: boolean;
    delimiter?: string;
    decimal?: "." | ",";
    encoding?: string;
    null_values?: (string | number | null)[];
  };
}
