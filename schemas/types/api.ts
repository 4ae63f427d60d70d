// Generated from the JSON Schema by `npm run types`.

export interface Routes {
  /**
   * List the alerts that fire or resolved in the last 30 days
   */
  "GET /v1/alerts": {
    reply: AlertList;
  };
  /**
   * Silence an alert or a rule
   */
  "POST /v1/alerts/silences": {
    body: SilenceRequest;
    reply: SilenceResult;
  };
  /**
   * Send a test alert
   */
  "POST /v1/alerts/tests": {
    body: {
      /**
       * All receivers by default.
       */
      receiver?: string;
    };
    reply: {
      tests: ReceiverTest[];
    };
  };
  /**
   * Read a key's attributes and their version
   */
  "POST /v1/attributes/read": {
    body: AttributeKey;
    reply: {
      values: {
        [k: string]: unknown;
      };
      /**
       * The last batch with an attribute event of the key, or 0.
       */
      version: number;
    };
  };
  /**
   * Write attributes if they still have the version that was read
   */
  "POST /v1/attributes/write": {
    body: AttributeWrite;
    reply: {
      /**
       * The version after the write.
       */
      version: number;
    };
  };
  /**
   * Download a backup of the whole store
   */
  "GET /v1/backup": {};
  /**
   * Restore an uploaded backup into a store that holds no events
   */
  "POST /v1/restores": {
    body: {
      /**
       * an id from POST /v1/uploads
       */
      upload: string;
      /**
       * an id from POST /v1/uploads
       */
      erasures?: string;
      without_erasures?: boolean;
    };
    progress: true;
    reply: RestoreReport;
  };
  /**
   * Joinery's time, the machine's, and any jump
   */
  "GET /v1/clock": {
    reply: ClockStatus;
  };
  /**
   * Take the machine's clock to be right
   */
  "POST /v1/clock/acceptances": {
    reply: ClockStatus;
  };
  /**
   * List datasets and versions
   */
  "GET /v1/datasets": {
    reply: {
      datasets: VersionListing[];
    };
  };
  /**
   * List the manifests of a version's revisions, newest first
   */
  "GET /v1/datasets/:dataset/revisions": {
    params: {dataset: string};
    query?: {
      /**
       * a number up to 9999
       */
      limit?: string;
    };
    reply: {
      revisions: Manifest[];
    };
  };
  /**
   * Compare a configuration's datasets with the versions that are built
   */
  "POST /v1/datasets/checks": {
    body: {
      config: TextFile;
    };
    reply: {
      /**
       * A message for each built version that the configuration changes.
       */
      conflicts: string[];
    };
  };
  /**
   * Build a revision
   */
  "POST /v1/datasets/:dataset/revisions": {
    params: {dataset: string};
    query?: {
      as_of?: string;
      /**
       * a whole number
       */
      position?: string;
    };
    body: {
      config?: TextFile;
    };
    progress: true;
    reply: Manifest;
  };
  /**
   * Get a revision's manifest
   */
  "GET /v1/datasets/:dataset/revisions/:revision": {
    params: {dataset: string; revision: string};
    reply: Manifest;
  };
  /**
   * Label rates by day and by position
   */
  "GET /v1/datasets/:dataset/revisions/:revision/rates": {
    params: {dataset: string; revision: string};
    query?: {
      /**
       * A date or an RFC 3339 time. Included.
       */
      from?: string;
      /**
       * A date or an RFC 3339 time. Not included.
       */
      to?: string;
    };
    reply: LabelRates;
  };
  /**
   * How long each label's outcomes take
   */
  "GET /v1/datasets/:dataset/delays": {
    params: {dataset: string};
    query?: {
      /**
       * A date or an RFC 3339 time. Included.
       */
      from?: string;
      /**
       * A date or an RFC 3339 time. Not included.
       */
      to?: string;
    };
    reply: DelayReport;
  };
  /**
   * Get a ticket with which a browser can download for a minute
   */
  "POST /v1/datasets/:dataset/revisions/:revision/tickets": {
    params: {dataset: string; revision: string};
    reply: {
      ticket: string;
    };
  };
  /**
   * Download a revision's examples
   */
  "GET /v1/datasets/:dataset/revisions/:revision/examples": {
    params: {dataset: string; revision: string};
    query?: {
      format?: "parquet" | "csv" | "ndjson";
      sample?: "true" | "false";
      ticket?: string;
      /**
       * A date or an RFC 3339 time. Included.
       */
      from?: string;
      /**
       * A date or an RFC 3339 time. Not included.
       */
      to?: string;
    };
  };
  /**
   * Post events
   */
  "POST /v1/events": {
    query?: {
      /**
       * A client key, for sendBeacon.
       */
      key?: string;
    };
    body:
      | (
          | import("./impression.ts").Impression
          | import("./prediction.ts").Prediction
          | import("./outcome.ts").Outcome
          | import("./attribute.ts").Attribute
        )
      | (
          | import("./impression.ts").Impression
          | import("./prediction.ts").Prediction
          | import("./outcome.ts").Outcome
          | import("./attribute.ts").Attribute
        )[]
      | (import("./batch.ts").Batch & {
          events?: (
            | import("./impression.ts").Impression
            | import("./prediction.ts").Prediction
            | import("./outcome.ts").Outcome
            | import("./attribute.ts").Attribute
          )[];
        });
    /**
     * The accepted events are durable, and the rejected ones are in quarantine.
     */
    reply: EventReceipt;
  };
  /**
   * Read features, each with its age and status
   */
  "POST /v1/features/read": {
    body: FeatureRead;
    reply: FeatureRows;
  };
  /**
   * Freshness and parity, as last checked
   */
  "GET /v1/features": {
    reply: FeatureReport;
  };
  /**
   * Check freshness and parity now
   */
  "POST /v1/features/runs": {
    progress: true;
    reply: FeatureReport;
  };
  /**
   * Have every online store load itself again
   */
  "POST /v1/features/reloads": {
    reply: {
      /**
       * The batch that records the request.
       */
      position: number;
    };
  };
  /**
   * Label rates of requests that fell back, beside comparable ones
   */
  "GET /v1/features/worth": {
    query: {
      dataset: string;
    };
    reply: {
      comparisons: Comparison[];
    };
  };
  /**
   * Counts and match rates, in total and by the UTC day or hour received
   */
  "GET /v1/health": {
    query?: {
      /**
       * A date or an RFC 3339 time. Included.
       */
      from?: string;
      /**
       * A date or an RFC 3339 time. Not included.
       */
      to?: string;
      /**
       * One of app_version, platform, surface, model_version, action, schema_version, producer.
       */
      by?: string;
      /**
       * A value of `by` to list first, with its history.
       */
      show?: string;
      hours?: "true" | "false";
      /**
       * Only events with this value, or with (none) those that have none.
       */
      app_version?: string;
      /**
       * Only events with this value, or with (none) those that have none.
       */
      platform?: string;
      /**
       * Only events with this value, or with (none) those that have none.
       */
      surface?: string;
      /**
       * Only events with this value, or with (none) those that have none.
       */
      model_version?: string;
      /**
       * Only events with this value, or with (none) those that have none.
       */
      action?: string;
      /**
       * Only events with this value, or with (none) those that have none.
       */
      schema_version?: string;
      /**
       * Only events with this value, or with (none) those that have none.
       */
      producer?: string;
    };
    progress: true;
    reply: HealthReport;
  };
  /**
   * Missing values and drift by field, arrival delay and clock skew
   */
  "GET /v1/health/fields": {
    query?: {
      /**
       * A date or an RFC 3339 time. Included.
       */
      from?: string;
      /**
       * A date or an RFC 3339 time. Not included.
       */
      to?: string;
      /**
       * One of app_version, platform, day, hour.
       */
      by?: string;
    };
    progress: true;
    reply: FieldReport;
  };
  /**
   * Run the health job now, and list the alerts
   */
  "POST /v1/health/runs": {
    body: {
      notify?: boolean;
    };
    progress: true;
    reply: AlertList;
  };
  /**
   * Upload a file to import or restore
   */
  "POST /v1/uploads": {
    reply: {
      /**
       * an id from POST /v1/uploads
       */
      upload: string;
    };
  };
  /**
   * List imports, newest first
   */
  "GET /v1/imports": {
    reply: {
      imports: ImportListing[];
    };
  };
  /**
   * Withdraw imports from later revisions
   */
  "POST /v1/imports/undo": {
    body: UndoRequest;
    progress: true;
    reply: {
      imports: ImportListing[];
    };
  };
  /**
   * Import uploaded files, all at once or not at all
   */
  "POST /v1/imports": {
    body: {
      /**
       * @minItems 1
       */
      files: {
        name: string;
        table?: string;
        /**
         * an id from POST /v1/uploads
         */
        upload: string;
      }[];
      mapping?: TextFile;
      format?: string;
      /**
       * The files hold every outcome of their impressions.
       */
      complete?: boolean;
      /**
       * The time up to which the files hold every outcome. By default, that of their latest impression or outcome.
       */
      ends_at?: string;
      /**
       * Events that look like those of an earlier import, under other ids, are different events.
       */
      allow_lookalikes?: boolean;
      dry_run?: boolean;
    };
    progress: true;
    reply: ImportReport;
  };
  /**
   * List the keys' names and roles
   */
  "GET /v1/keys": {
    reply: {
      keys: (KeyListing & {
        /**
         * A hash of the key.
         */
        digest: string;
      })[];
    };
  };
  /**
   * Add a key
   */
  "POST /v1/keys/:name": {
    params: {name: string};
    body: {
      role: "client" | "server" | "reader" | "admin";
    };
    reply: KeyListing & {
      key: string;
    };
  };
  /**
   * Revoke a key
   */
  "POST /v1/keys/:name/revocation": {
    params: {name: string};
    reply: KeyListing;
  };
  /**
   * Pulls and admin actions, newest first
   */
  "GET /v1/audit": {
    query?: {
      /**
       * a number up to 9999
       */
      limit?: string;
    };
    reply: {
      entries: AuditEntry[];
    };
  };
  /**
   * Snapshots and vectors, with their latest versions and runs
   */
  "GET /v1/loads": {
    reply: {
      sources: ManagedSourceListing[];
    };
  };
  /**
   * Load a snapshot now
   */
  "POST /v1/snapshots/:name/loads": {
    params: {name: string};
    body: {
      file?: {
        name: string;
        /**
         * an id from POST /v1/uploads
         */
        upload: string;
        /**
         * when the file was last changed
         */
        modified?: string;
      };
      /**
       * The time that the values reflect.
       */
      as_of?: string;
      /**
       * Loads the snapshot as history, which training sees from this time on.
       */
      known_at?: string;
      /**
       * Take the snapshot even if it has shrunk, is older, or was rolled back.
       */
      force?: boolean;
    };
    progress: true;
    reply: LoadReport;
  };
  /**
   * Serve an earlier version of a snapshot again
   */
  "POST /v1/snapshots/:name/rollbacks": {
    params: {name: string};
    body: {
      version?: number;
    };
    progress: true;
    reply: LoadReport;
  };
  /**
   * Compute every vector now, or those whose inputs changed
   */
  "POST /v1/vectors/:name/runs": {
    params: {name: string};
    body: {
      partial?: boolean;
    };
    progress: true;
    reply: LoadReport;
  };
  /**
   * Erase people
   */
  "POST /v1/erasures": {
    body: {
      /**
       * @minItems 1
       * @maxItems 5000
       */
      user_ids: (string | number)[];
      wait?: boolean;
    };
    progress: true;
    reply: Receipt;
  };
  /**
   * Apply the pending erasures now
   */
  "POST /v1/erasures/runs": {
    progress: true;
    reply: {
      pending: number;
    };
  };
  /**
   * Receipts of erasures, newest first
   */
  "GET /v1/erasures": {
    query?: {
      /**
       * a number up to 9999
       */
      limit?: string;
    };
    reply: {
      erasures: Receipt[];
    };
  };
  /**
   * The receipt of an erasure
   */
  "GET /v1/erasures/:id": {
    params: {id: string};
    reply: Receipt;
  };
  /**
   * Download the erasure ledger, for a restore
   */
  "GET /v1/erasures/ledger": {};
  /**
   * Download all that is held about a person
   */
  "POST /v1/access": {
    body: {
      /**
       * The app's own id of the user.
       */
      user_id: string | number;
    };
  };
  /**
   * Rejected events, grouped and the newest
   */
  "GET /v1/quarantine": {
    query?: {
      /**
       * A date or an RFC 3339 time. Included.
       */
      from?: string;
      /**
       * A date or an RFC 3339 time. Not included.
       */
      to?: string;
      reason?: string;
      field?: string;
      producer?: string;
      owner?: string;
      type?: string;
      app_version?: string;
      platform?: string;
      /**
       * a number up to 200
       */
      limit?: string;
    };
    reply: QuarantineReport;
  };
  /**
   * Store the rejected events that now pass the team schemas
   */
  "POST /v1/quarantine/replays": {
    body: {
      /**
       * A date or an RFC 3339 time. Included.
       */
      from?: string;
      /**
       * A date or an RFC 3339 time. Not included.
       */
      to?: string;
      reason?: string;
      field?: string;
      producer?: string;
      owner?: string;
      type?: string;
      app_version?: string;
      platform?: string;
      dry_run?: boolean;
    };
    progress: true;
    reply: ReplayReport;
  };
  /**
   * The periods, and what is past them
   */
  "GET /v1/retention": {
    reply: RetentionPlan;
  };
  /**
   * Remove what is past its period now
   */
  "POST /v1/retention/runs": {
    body: {
      accept_shorter?: boolean;
    };
    progress: true;
    reply: RetentionPlan;
  };
  /**
   * Bytes by table and by event, and in a year
   */
  "GET /v1/storage": {
    reply: StorageReport;
  };
  /**
   * How to run commands on this server's machine
   */
  "GET /v1/command": {
    reply: CommandLine;
  };
  /**
   * The process is alive
   */
  "GET /healthz": {
    reply: {
      status: "ok";
      /**
       * Changes with each start of the server.
       */
      instance: string;
    };
  };
  /**
   * Every role of the process, or the one that is named, can do its work
   */
  "GET /readyz": {
    query?: {
      role?: "collector" | "sink" | "api" | "jobs";
    };
    reply: {
      status: "ready";
    };
  };
  /**
   * Metrics for Prometheus
   */
  "GET /metrics": {};
  /**
   * This document
   */
  "GET /openapi.json": {
    reply: {
      [k: string]: unknown;
    };
  };
  /**
   * What the model saw, what happened next, and why each dataset labels it so
   */
  "GET /v1/trace": {
    query: {
      impression_id: string;
    };
    reply: Trace;
  };
  /**
   * The latest events, accepted or not
   */
  "GET /v1/tail": {
    query?: {
      /**
       * a whole number
       */
      after?: string;
      status?: "rejected" | "duplicate" | "accepted";
      type?: string;
      app_version?: string;
      user_id?: string;
    };
    reply: Tail;
  };
}

/**
 * A name under `alerts.rules` in the configuration.
 */
export type RuleName = keyof NonNullable<NonNullable<import("./config.ts").ConfigFile["alerts"]>["rules"]>;

/**
 * Which events, such as `{"app_version": "5.2.0"}`. Empty text stands for events without the field.
 */
export interface Slice {
  [k: string]: string;
}

/**
 * An alert as people and receivers get it.
 */
export interface AlertView {
  id: string;
  rule: RuleName | "test";
  title: string;
  status: "firing" | "resolved";
  severity: "page" | "warning";
  summary: string;
  slice: Slice;
  /**
   * When the fault seems to have begun.
   */
  from: string;
  fired_at: string;
  resolved_at: string | null;
  /**
   * Why the alert resolved.
   */
  resolution: string | null;
  silenced_until: string | null;
  owners: string[];
  /**
   * The datasets whose examples may be affected.
   */
  datasets: string[];
  /**
   * The first and last UTC day of the examples in doubt.
   */
  days: {
    from: string;
    to: string;
  };
  /**
   * An entry for a dataset's `exclude`, as YAML.
   */
  exclude: string | null;
  /**
   * Set if that entry leaves out every example of its time range.
   */
  exclude_warning: string | null;
  console_url: string;
  runbook_url: string;
}

export type ListedAlert = AlertView & {
  /**
   * The silences that keep the alert from the receivers: its own, and wider ones.
   */
  silenced_by: SilenceView[];
  undelivered: {
    receiver: string;
    error: string;
  }[];
};

export interface AlertList {
  alerts: ListedAlert[];
  silences: SilenceView[];
  /**
   * The names of the configured receivers.
   */
  receivers: string[];
}

export interface SilenceRequest {
  /**
   * A rule's name, or the id of an alert or a silence.
   */
  alert: string;
  /**
   * A duration. 0s lifts a silence.
   */
  for: string;
  reason?: string;
}

export interface SilenceView {
  id: string;
  rule: RuleName;
  slice: Slice;
  until: string;
  reason: string;
}

export type SilenceResult = SilenceView & {
  /**
   * `absent`: there was no silence of exactly this rule and slice to lift.
   */
  state: "silenced" | "lifted" | "absent";
  /**
   * Other silences that cover the same alerts.
   */
  wider: SilenceView[];
};

export interface ReceiverTest {
  receiver: string;
  /**
   * Null if the test was delivered.
   */
  error: string | null;
}

export interface AttributeKey {
  entity: string;
  key: string | number;
}

export interface AttributeWrite {
  entity: string;
  key: string | number;
  values: {
    [k: string]: unknown;
  };
  /**
   * The version that was read.
   */
  version: number;
  id?: string;
  consent?: boolean;
}

export interface RestoreReport {
  backed_up_at: string;
  /**
   * When the erasure ledger that was applied had been saved.
   */
  erasures_as_of: string | null;
  events: number;
  revisions: number;
}

export interface ClockStatus {
  /**
   * Joinery's time.
   */
  time: string;
  /**
   * The machine's time.
   */
  wall_clock: string;
  /**
   * Why retention removes nothing for now.
   */
  retention_waits: string | null;
  /**
   * Why builds take in nothing new for now.
   */
  builds_wait: string | null;
  /**
   * Describes a jump in the last hour on any machine, or a clock that still disagrees.
   */
  jumped: string | null;
}

export interface TextFile {
  name: string;
  text: string;
}

export interface Progress {
  step: string;
  done: number;
  total: number;
}

export interface ErrorBody {
  error:
    | "invalid"
    | "unauthorized"
    | "forbidden"
    | "not_found"
    | "conflict"
    | "too_large"
    | "busy"
    | "failed"
    | "unavailable";
  message: string;
}

export interface VersionListing {
  name: string;
  version: number;
  owner: string;
  /**
   * The version is in the configuration, and so can be built again.
   */
  configured: boolean;
  latest: Manifest | null;
}

export interface Rates {
  examples: number;
  /**
   * By label. They are weighted, so sampling does not change them.
   */
  rates: {
    [k: string]: number;
  };
}

export interface LabelRates {
  /**
   * The first and last `shown_at` of the examples, or null if the range holds none.
   */
  span: {
    from: string;
    to: string;
  } | null;
  examples: number;
  days: (Rates & {
    day: string;
  })[];
  /**
   * Only for a span of up to three days.
   */
  hours?: (Rates & {
    hour: string;
  })[];
  /**
   * One for each position, except that the 1,000th pools the rest, up to `last_position`.
   */
  positions: (Rates & {
    position: number;
    last_position: number;
  })[];
}

export interface Lateness {
  /**
   * Outcomes that make the label positive.
   */
  outcomes: number;
  /**
   * How many of those arrived after the grace.
   */
  after_grace: number;
}

export type LabelDelays = Lateness & {
  window: string;
  grace: string;
  /**
   * Impressions with a matching outcome, however late.
   */
  positives: number;
  /**
   * The share of the positives that each window would catch. It ends where no impression is old enough to tell.
   */
  curve: {
    window: string;
    share: number;
  }[];
  /**
   * By the day shown.
   */
  days: (Lateness & {
    day: string;
  })[];
};

export interface DelayReport {
  /**
   * The start of the period that the impressions were sampled from.
   */
  from: string;
  /**
   * Its end, which is not included.
   */
  to: string;
  /**
   * How many impressions were looked at.
   */
  sampled: number;
  labels: {
    [k: string]: LabelDelays;
  };
}

export interface EventReceipt {
  accepted: number;
  /**
   * Events whose id was seen lately. They are not counted as accepted.
   */
  duplicates: number;
  received_at: string;
  rejected: {
    /**
     * The event's position in the request, from 0.
     */
    index: number;
    id: string | null;
    /**
     * The field at fault.
     */
    field: string | null;
    message: string;
  }[];
}

/**
 * Asks for features, or groups of them, for each of some entities.
 */
export interface FeatureRead {
  /**
   * @minItems 1
   * @maxItems 1000
   */
  features: string[];
  entities: {
    user_id?: string | number | null;
    item_id?: string | number | null;
    session_id?: string | number | null;
    request_id?: string | number | null;
    model_version?: string | number | null;
    position?: number | null;
    context?: {
      app_version?: string | number | null;
      platform?: string | number | null;
      surface?: string | number | null;
      locale?: string | number | null;
      region?: string | number | null;
    } | null;
    properties?: {
      [k: string]: unknown;
    } | null;
    inputs?: {
      [k: string]: unknown;
    } | null;
    /**
     * Experiment name to group.
     */
    experiments?: {
      [k: string]: string | number | boolean | null;
    } | null;
  }[];
  request_id?: string | number | null;
}

export interface FeatureRows {
  /**
   * In the order of the entities, by feature.
   */
  rows: {
    [k: string]: ServedValue;
  }[];
  /**
   * For each rule that a fallback names: the entities' items, the best first.
   */
  rankings?: {
    [k: string]: (string | number)[];
  };
}

export interface ServedValue {
  value: unknown;
  age_ms: number | null;
  status: "fresh" | "missing" | "stale";
  /**
   * What was done about a stale value.
   */
  fallback?: "keep" | "drop" | "constant" | "substitute" | "rule";
  /**
   * With `drop`: the configured variant of the model to use.
   */
  variant?: string;
  /**
   * The feature whose value was served instead.
   */
  substitute?: string;
  /**
   * The entry of `rankings` to use instead of the model.
   */
  rule?: string;
}

export interface FeatureReport {
  features: FeatureListing[];
  groups: {
    [k: string]: string[];
  };
}

export interface FeatureStatus {
  /**
   * From the last check alone, whatever the alerts and silences.
   */
  status: "fresh" | "stale" | "no_data" | "not_checked";
  /**
   * The measurement that gives the status, as a sentence.
   */
  status_reason: string;
}

export type FeatureListing = FeatureStatus & {
  name: string;
  owner: string;
  definition: import("./config.ts").FeatureEntry;
  budget: Budget;
  /**
   * Null until the feature has been checked.
   */
  health: FeatureHealth | null;
};

/**
 * How old a value can get, against how old it may be.
 */
export interface Budget {
  refresh_ms: number;
  /**
   * The planned lag, or the measured one if that is longer.
   */
  lag_ms: number;
  lag_is: "planned" | "measured";
  target_ms: number;
  /**
   * Refresh and lag together are within the target.
   */
  met: boolean;
}

export type FeatureHealth = Freshness &
  Reads & {
    /**
     * The feature's name.
     */
    id: string;
    /**
     * Identifies the definition that was checked.
     */
    definition_id: string;
    checked_at: string;
    /**
     * How far back the sampled impressions go.
     */
    window: string;
    /**
     * How far the online store is behind. Null if the checking process had none.
     */
    behind_ms: number | null;
    parity: Parity;
  };

export interface Percentiles {
  p50: number | null;
  p95: number | null;
  p99: number | null;
}

export interface Freshness {
  /**
   * `feed`: no recent impression had this attribute's key, so the sample is of the entities that have the attribute.
   */
  sampled_from: "impressions" | "feed";
  /**
   * The size of the sample.
   */
  entities: number;
  /**
   * Sampled entities without a value.
   */
  never_known: number;
  age_ms: Percentiles;
  lag_ms: Percentiles;
  /**
   * The share of the values that are within the target. Null if there are none, or if the pipeline's delay decides freshness.
   */
  coverage: number | null;
}

export interface Reads {
  /**
   * In the last 15 minutes.
   */
  reads: number;
  stale_share: number | null;
  fallback_rate: number | null;
}

export interface Parity {
  /**
   * Served values of the last hour that were computed again offline.
   */
  checked: number;
  differing: number;
  /**
   * Among the numbers that differ.
   */
  mean_difference: number | null;
  largest_difference: number | null;
  /**
   * The Kolmogorov-Smirnov distance between the served and the offline numbers.
   */
  shift: number | null;
  /**
   * One value that differs.
   */
  example: {
    key: string;
    served: unknown;
    offline: unknown;
  } | null;
}

export interface Comparison {
  feature: string;
  label: string;
  /**
   * Examples of requests in which the feature was stale, and for which there are comparable ones.
   */
  examples: number;
  rate: number;
  comparable_examples: number;
  /**
   * Among requests in which the feature was not stale, weighted to the same mix of hour of day, platform, surface and position.
   */
  comparable_rate: number;
}

export interface MatchRates {
  /**
   * The share of outcomes that found their impression.
   */
  outcome_match_rate: number | null;
  /**
   * The share of impressions that found their prediction.
   */
  prediction_match_rate: number | null;
}

export type HealthCounts = MatchRates & {
  impressions: number;
  predictions: number;
  outcomes: number;
  attributes: number;
  duplicates: number;
  /**
   * Duplicates whose content differs from the first copy.
   */
  conflicts: number;
  /**
   * Rejections whose event is still not in the store.
   */
  rejected: number;
  /**
   * Rejections whose event has been stored since. They count as events, and not as rejected.
   */
  recovered: number;
  /**
   * Events with a placeholder, such as "undefined", for an id. They are stored without that id.
   */
  placeholder_ids: number;
  outcomes_unmatched: number;
  outcomes_without_id: number;
  /**
   * Outcomes whose impression may still arrive. They are left out of the match rate.
   */
  outcomes_waiting: number;
  impressions_without_prediction: number;
  impressions_without_request_id: number;
  impressions_with_several_models: number;
};

export interface History {
  days: (HealthCounts & {
    day: string;
  })[];
  hours?: (HealthCounts & {
    hour: string;
  })[];
}

export type HealthSlice = HealthCounts & {
  /**
   * Null for events that do not have the field.
   */
  value: string | null;
  days?: (HealthCounts & {
    day: string;
  })[];
  hours?: (HealthCounts & {
    hour: string;
  })[];
};

export type HealthReport = History & {
  totals: HealthCounts;
  by?: "app_version" | "platform" | "surface" | "model_version" | "action" | "schema_version" | "producer";
  /**
   * The value of `show`, then the busiest values, then the rest as `(other)`. They add up to the totals. Only the first few have a history.
   */
  slices?: HealthSlice[];
  /**
   * How many values the slice `(other)` stands for.
   */
  pooled_values?: number;
};

export interface Quantiles {
  p50: number | null;
  p90: number | null;
  p99: number | null;
}

export type FieldHealth = Quantiles & {
  /**
   * The type of event.
   */
  type: string;
  /**
   * An outcome's action, or an attribute's entity.
   */
  kind: string | null;
  field: string;
  /**
   * The value of `by`.
   */
  slice: string | null;
  /**
   * How many events were looked at.
   */
  sampled: number;
  /**
   * The share of them without the field.
   */
  missing: number;
  /**
   * The distance of the values from those of the week before the range, from 0 to 1.
   */
  drift: number | null;
};

export type Distribution = Quantiles & {
  /**
   * The value of `by`.
   */
  slice: string | null;
  /**
   * Not cumulative. The last bin has no upper bound.
   */
  bins: {
    below_ms: number | null;
    events: number;
  }[];
};

export interface FieldReport {
  from: string;
  to: string;
  fields: FieldHealth[];
  /**
   * How many rarer fields are not listed. A field counts once for each type and kind that has it.
   */
  fields_left_out: number;
  arrival_delay: Distribution[];
  clock_skew: Distribution[];
}

export interface UndoRequest {
  /**
   * Ids, or names of files. Without any, the latest import is meant.
   */
  imports?: string[];
  dry_run?: boolean;
}

export interface ImportListing {
  /**
   * The number of the import's batch.
   */
  id: number;
  files: string[];
  imported_at: string;
  /**
   * Events that the store did not have.
   */
  events: number;
  undone: boolean;
  /**
   * Where the imported log ends. Null if it has no impressions or outcomes, or its end was not recorded.
   */
  ends_at: string | null;
}

export interface ListedRejection {
  file: string;
  line: number;
  field: string | null;
  message: string;
}

export interface ImportReport {
  /**
   * The id with which to undo the import. Null in a dry run.
   */
  id: number | null;
  dry_run: boolean;
  rows: number;
  events: {
    impression: number;
    prediction: number;
    outcome: number;
    attribute: number;
  };
  /**
   * Events that the store did not have. 0 in a dry run, as are `already_imported` and `duplicates`.
   */
  stored: number;
  already_imported: number;
  duplicates: number;
  rejected: number;
  /**
   * Where the log ends. Null without impressions and outcomes.
   */
  ends_at: string | null;
  /**
   * The first of the rejected rows.
   */
  rejections: ListedRejection[];
  warnings: string[];
  /**
   * In a dry run, the first events of each type.
   */
  samples: {
    [k: string]: unknown;
  }[];
}

export interface KeyListing {
  name: string;
  role: "client" | "server" | "reader" | "admin";
  /**
   * Null for a key of the data folder or the environment.
   */
  created_at: string | null;
  revoked_at: string | null;
}

export interface AuditEntry {
  at: string;
  /**
   * The name of the key.
   */
  actor: string;
  action: string;
}

export interface LoadReport {
  source: string;
  version: number;
  as_of: string;
  known_at: string;
  keys: number;
  /**
   * Keys that changed or are new.
   */
  changed: number;
  unchanged: number;
  removed: number;
  /**
   * Unchanged keys that were written again all the same.
   */
  renewed: number;
  /**
   * Vectors that the endpoint did not give.
   */
  failed?: number;
  /**
   * The cause of one of those failures.
   */
  failure?: string;
  /**
   * Vectors that the budget left for a later run.
   */
  waiting?: number;
  model_version?: string;
}

export interface Run {
  id: string;
  source: string;
  kind: "load" | "history" | "rollback" | "rebuild" | "partial" | "new";
  state: "running" | "loaded" | "refused" | "failed" | "interrupted";
  started_at: string;
  /**
   * The run's last heartbeat, or its end.
   */
  seen_at: string;
  progress?: Progress;
  report?: LoadReport;
  /**
   * Why the run was refused or failed.
   */
  message?: string;
}

export interface Version {
  version: number;
  kind: "load" | "history" | "rollback" | "rebuild" | "partial" | "new";
  as_of: string;
  known_at: string;
  keys: number;
  /**
   * Keys for which this version stored an event.
   */
  written: number;
  model_version: string;
}

export interface ManagedSourceListing {
  name: string;
  owner: string;
  entity: string;
  attributes: string[];
  type: "snapshot" | "vector";
  schedule: string | null;
  /**
   * Newest first. The first is the one that is served.
   */
  versions: Version[];
  runs: Run[];
}

/**
 * Describes one revision of a dataset.
 */
export interface Manifest {
  dataset: string;
  version: number;
  revision: number;
  owner: string;
  /**
   * The revision sees only the events received by then.
   */
  as_of: string;
  /**
   * The last batch of events that the revision sees.
   */
  position: number;
  built_at: string;
  rows: number;
  /**
   * By label.
   */
  positives: {
    [k: string]: number;
  };
  /**
   * Impressions that are not examples, each under the first reason that holds.
   */
  left_out: {
    no_consent: number;
    where: number;
    excluded: number;
    not_visible: number;
    expired: number;
    immature: number;
    log_cut_short: number;
    sampled: number;
  };
  /**
   * By label: examples of the previous revision whose label has changed.
   */
  labels_changed: {
    [k: string]: number;
  };
  /**
   * By feature: examples in which it is null because its value had another type.
   */
  mistyped_values: {
    [k: string]: number;
  };
  /**
   * The first and last `shown_at`.
   */
  span: {
    from: string;
    to: string;
  } | null;
  /**
   * When the next waiting impression can become an example.
   */
  next_matures_at: string | null;
  /**
   * Why there are no rows.
   */
  empty_because: string | null;
  /**
   * One for a clock that is in doubt, each label without a positive, and each feature that is null or 0 in every row.
   */
  warnings: string[];
  outcome_match_rate: number | null;
  prediction_match_rate: number | null;
  /**
   * Alerts that overlap the span.
   */
  alerts: ManifestAlert[];
  /**
   * Hours of impressions that this build computed, and that it reused from the previous revision.
   */
  hours: {
    computed: number;
    shared: number;
  };
  /**
   * Why no hour could be reused.
   */
  rebuilt_because: string | null;
  checksum: string;
  /**
   * What has removed rows since the build. The counts, the span and the checksum describe the rows that are left.
   */
  altered: Alteration[];
  /**
   * When the rows were deleted, because the revision was superseded or corrected and never pulled.
   */
  expired_at: string | null;
  definition_hash: string;
  definition: Definition;
  exclude: import("./config.ts").ExclusionEntry[];
  columns: Column[];
}

/**
 * Why an impression is not an example.
 */
export type LeftOutReason =
  "no_consent" | "where" | "excluded" | "not_visible" | "expired" | "immature" | "log_cut_short" | "sampled";

export interface ManifestAlert {
  id: string;
  rule: string;
  summary: string;
  from: string;
  /**
   * Null if the alert was still firing.
   */
  to: string | null;
  /**
   * The dataset's `exclude` keeps the alert's impressions out.
   */
  excluded: boolean;
}

export interface Alteration {
  by: "erasure" | "retention";
  /**
   * The last time that rows were removed.
   */
  at: string;
  /**
   * In total.
   */
  rows_removed: number;
  /**
   * The id of the last erasure.
   */
  erasure?: string;
}

export interface Column {
  name: string;
  type: "number" | "text" | "boolean" | "list" | "text_list" | "integer" | "label" | "timestamp" | "json";
  nullable: boolean;
}

/**
 * Everything that decides a version's rows, with defaults filled in and durations in one spelling.
 */
export interface Definition {
  where: import("./config.ts").Where;
  visible: {
    fraction: number;
    ms: number;
  };
  labels: {
    [k: string]: Label;
  };
  session?: {
    max: string;
    gap: string;
  };
  features: {
    [k: string]: Feature;
  };
  inputs: {
    [k: string]: "number" | "text" | "boolean";
  };
  properties: {
    [k: string]: "number" | "text" | "boolean";
  };
  keep_negatives: number;
}

export interface Label {
  action: string;
  where: import("./config.ts").Where;
  /**
   * A duration, or `session`.
   */
  window: string;
  grace: string;
  value: import("./config.ts").ValueRule;
  attribution: "impression_id" | "last_touch";
}

/**
 * Everything that decides a feature's values in a dataset.
 */
export interface Feature {
  source: AttributeSource | AggregateSource;
  /**
   * Where an impression has the feature's key.
   */
  key: (string | AttributeSource)[];
  delay: string;
  /**
   * Null if the value's age does not decide whether it is stale.
   */
  stale_after: string | null;
  fallback:
    | ("keep" | "drop")
    | {
        constant: string | number | boolean;
      }
    | {
        substitute: Feature;
      };
}

export interface AttributeSource {
  entity: string;
  attribute: string;
}

export interface AggregateSource {
  from: "impression" | "outcome" | "attribute";
  where: import("./config.ts").Where;
  by: (string | AttributeSource)[];
  aggregate: ("sum" | "count" | "max" | "min" | "avg" | "distinct" | "last" | "list") | "approximate_distinct";
  /**
   * The field that is aggregated.
   */
  of: string | null;
  /**
   * What `of` is read as.
   */
  as: "number" | "text";
  window:
    | "all"
    | {
        fixed: string;
      }
    | {
        sliding: string;
        step: string;
      };
  half_life: string | null;
  /**
   * How many values are kept.
   */
  limit: number;
  /**
   * The column of a snapshot that stands for the events before the snapshot's time.
   */
  baseline?: AttributeSource;
}

/**
 * The record of one erasure request. It names nobody, and counts only the people of this request.
 */
export interface Receipt {
  id: string;
  /**
   * How many ids were given. 0 for a request that Joinery made itself, after a restore or for a late impression.
   */
  people: number;
  /**
   * How many of the ids had any row. Null until that is known, and where `people` is 0.
   */
  matched: number | null;
  requested_at: string;
  requested_by: string;
  /**
   * When a search after the erasure found none of their rows or old files. Null while it is pending.
   */
  verified_at: string | null;
  /**
   * Rows, by table.
   */
  removed: {
    [k: string]: number;
  };
  /**
   * The revisions that lost rows or ids, such as `feed@1/3`.
   */
  revisions: string[];
  /**
   * Copies that Joinery cannot erase, whose holders should be told.
   */
  downloads: Download[];
  backups: {
    at: string;
    actor: string;
  }[];
  warnings: string[];
}

export interface Download {
  dataset: string;
  revision: number;
  /**
   * The long-term sample was pulled with it.
   */
  sample: boolean;
  /**
   * The names of the keys.
   */
  pulled_by: string[];
  last_pulled_at: string | null;
  /**
   * False if the revision only may have held them: rows have expired from it since, or its pulls were not recorded.
   */
  held_them: boolean;
}

export interface RejectionCause {
  /**
   * A code, such as team_schema, schema, consent or time.
   */
  reason: string;
  /**
   * The field at fault.
   */
  field: string;
  message: string;
  /**
   * The name of the key that sent the event.
   */
  producer: string;
  /**
   * The owner of the schema that it broke.
   */
  owner: string;
  type: string;
}

export type RejectedEvent = RejectionCause & {
  received_at: string;
  id: string;
  app_version: string;
  /**
   * Something was removed from the payload.
   */
  stripped: boolean;
  /**
   * `stored` if the id has since been accepted, by a replay or from the sender.
   */
  state: "replayable" | "stored" | "final";
  payload: unknown;
};

export interface RejectionCounts {
  /**
   * Rejections, so an event that was sent twice counts twice.
   */
  events: number;
  /**
   * Rejections whose event has been stored since.
   */
  recovered: number;
  /**
   * Rejections that are not recovered, and that a replay would check again.
   */
  replayable: number;
}

export interface QuarantineReport {
  /**
   * Of all that match, including the groups that are not listed.
   */
  totals: RejectionCounts & {
    groups: number;
  };
  /**
   * Ordered by how many are still rejected, the most first.
   */
  groups: (RejectionCause &
    RejectionCounts & {
      last_received_at: string;
    })[];
  /**
   * The newest first.
   */
  events: RejectedEvent[];
}

/**
 * Every figure but `duplicates` counts distinct events, however often each was sent.
 */
export interface ReplayReport {
  /**
   * The import that holds the replayed events, which can be undone. Null if nothing was stored.
   */
  id: number | null;
  replayed: number;
  /**
   * Further copies of the replayed events, which senders had retried.
   */
  duplicates: number;
  /**
   * Events whose id is in the store: they were replayed before, or sent again.
   */
  already_stored: number;
  still_rejected: number;
  /**
   * Why events are still rejected, by the field at fault. The most frequent first.
   */
  reasons: {
    field: string;
    message: string;
    events: number;
  }[];
  /**
   * The message of the first reason.
   */
  message: string | null;
  /**
   * Events that broke more than a team's schema, came from a file, or were stripped.
   */
  not_replayable: number;
}

export interface Periods {
  /**
   * Also the period of examples.
   */
  events: string;
  quarantine: string;
  /**
   * For revisions that were superseded and never pulled.
   */
  revisions: string;
  sample: string;
  /**
   * The share of users whose examples are in the long-term sample.
   */
  sample_share: number;
}

/**
 * How many of each are past their period. Events that are still referenced may be kept.
 */
export interface Due {
  events: number;
  examples: number;
  quarantine: number;
  revisions: number;
  sample: number;
}

export interface RetentionPlan {
  in_force: Periods;
  /**
   * What the next run removes.
   */
  due: Due;
  /**
   * Set if the configuration has a shorter period, which waits until it is accepted.
   */
  shorter: {
    periods: Periods;
    would_go: Due;
  } | null;
  /**
   * Why nothing is removed for now, after a jump of the clock.
   */
  waits: string | null;
}

export interface StorageReport {
  /**
   * The largest first.
   */
  tables: {
    table: string;
    rows: number;
    bytes: number;
    bytes_per_event: number | null;
  }[];
  events: number;
  bytes: number;
  bytes_per_event: number | null;
  /**
   * Over the last week, or since the first event if that is later. Null without any.
   */
  events_per_day: number | null;
  /**
   * At that rate, less what retention will have removed.
   */
  bytes_in_a_year: number | null;
}

/**
 * How a command reaches this server's store, from the folder in which the server was started.
 */
export interface CommandLine {
  /**
   * Quoted for a shell.
   */
  program: string;
  /**
   * The data folder.
   */
  data: string;
}

/**
 * A stored event: its three times, and whichever fields of its event schema it has.
 */
export interface EventView {
  type: string;
  id: string;
  /**
   * When it happened, after correcting the device's clock.
   */
  event_time: string;
  /**
   * When it happened, as it was sent.
   */
  device_time: string;
  received_at: string;
  impression_id?: string;
  inputs?: {
    [k: string]: unknown;
  };
  /**
   * Of a prediction: only the candidates that concern the impression.
   */
  candidates?: {
    item_id?: string;
    score?: number;
    propensity?: number;
    inputs?: {
      [k: string]: unknown;
    };
  }[];
  [k: string]: unknown;
}

export interface Trace {
  /**
   * Null if only its outcomes, or rejected copies of it, have come.
   */
  impression: EventView | null;
  /**
   * The prediction that the impression is joined to.
   */
  prediction: EventView | null;
  /**
   * The other predictions of its request.
   */
  other_predictions: EventView[];
  /**
   * Outcomes that name the impression, and those that last touch attributes to it.
   */
  outcomes: EventView[];
  /**
   * Further deliveries of the impression and its outcomes.
   */
  copies: (EventView & {
    conflict: boolean;
  })[];
  rejected: RejectedEvent[];
  /**
   * A list has reached its limit of 200 events, and may lack the latest. The labels use every outcome.
   */
  truncated: boolean;
  datasets: DatasetTrace[];
}

/**
 * What a build would make of one impression now.
 */
export interface DatasetTrace {
  dataset: string;
  is_example: boolean;
  left_out: LeftOutReason | null;
  reason: string;
  /**
   * For an impression that is not an example, what they would be.
   */
  labels: {
    [k: string]: {
      label: number;
      value: number | null;
      delay_ms: number | null;
      reason: string;
    };
  };
  /**
   * The features are as they were known just before this.
   */
  moment: string;
  features: {
    [k: string]: {
      value: unknown;
      age_ms: number | null;
      stale: boolean;
    };
  };
  /**
   * The latest revision, and the impression's labels in it if it is there.
   */
  published: {
    revision: number;
    labels: {
      [k: string]: number;
    } | null;
  } | null;
}

export type TailEntry =
  | {
      status: "accepted" | "duplicate";
      event: EventView;
    }
  | {
      status: "rejected";
      event: RejectedEvent;
    };

export interface Tail {
  /**
   * The last batch that was looked at.
   */
  position: number;
  /**
   * How many events match, whether or not they are among the entries.
   */
  counts: {
    rejected: number;
    duplicate: number;
    accepted: number;
  };
  /**
   * When the earliest of them was received.
   */
  since: string | null;
  /**
   * So many batches came since `after` that some were not looked at.
   */
  skipped: boolean;
  /**
   * The newest 100 of each status, newest first.
   */
  entries: TailEntry[];
}
