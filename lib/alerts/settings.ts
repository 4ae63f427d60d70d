import type { ConfigFile, ReceiverEntry, RuleEntry, Severity } from "../../schemas/types/config.ts";
import type { Violation } from "../json/schema-errors.ts";
import { UserError } from "../user-error.ts";

export type AlertSettings = NonNullable<ConfigFile["alerts"]>;
export type RuleName = keyof NonNullable<AlertSettings["rules"]>;

type Defaults = Pick<RuleEntry, "change" | "after" | "min_sample"> & { title: string; severity: Severity };

/** docs/alerts.md says what `change` and the sample are for each. */
export const RULES: Record<RuleName, Defaults> = {
  match_rate_fell: { title: "Match rate fell", severity: "page", change: 0.1, min_sample: 20 },
  predictions_missing: { title: "Predictions are missing", severity: "page", change: 0.1, min_sample: 200 },
  duplicates_rose: { title: "Duplicates rose", severity: "warning", change: 0.15, min_sample: 500 },
  conflicts_rose: { title: "Conflicts rose", severity: "page", change: 0.02, min_sample: 200 },
  rejections_rose: { title: "Rejections rose", severity: "page", change: 0.05, min_sample: 100 },
  source_silent: { title: "A source went silent", severity: "page", after: "15m", min_sample: 1000 },
  outcomes_fell: { title: "A version sends few outcomes", severity: "page", change: 0.6, min_sample: 100 },
  field_vanished: { title: "A field vanished", severity: "warning", change: 0.8, min_sample: 100 },
  field_drifted: { title: "A field drifted", severity: "warning", change: 0.3, min_sample: 100 },
  job_failed: { title: "A job is failing", severity: "page", after: "2m", min_sample: 3 },
  job_overdue: { title: "A job is overdue", severity: "page", after: "1h" },
  sink_lagging: { title: "The sinks are behind", severity: "page", after: "5m" },
  clock_jumped: { title: "The clock jumped", severity: "page" },
  feature_stale: { title: "A feature is stale", severity: "page", min_sample: 10 },
  parity_broken: { title: "Served values differ from training", severity: "page", change: 0.01, min_sample: 10 },
  load_failed: { title: "A load failed", severity: "warning" },
};

export type Tuning = Required<Omit<RuleEntry, "owner">> & Pick<RuleEntry, "owner"> & { title: string };

export const tuningOf = ({ rules }: AlertSettings, rule: RuleName): Tuning => ({
  enabled: true,
  ignore: [],
  change: 0,
  after: "0s",
  min_sample: 1,
  ...RULES[rule],
  ...rules?.[rule],
});

const VARIABLE = /\$\{(\w+)\}/g;
const NEEDED: Record<ReceiverEntry["type"], (keyof ReceiverEntry)[]> = {
  webhook: ["url", "secret"],
  slack: ["url"],
  pagerduty: ["routing_key"],
  alertmanager: ["url"],
};

const isHttp = (url: string): boolean => /^https?:\/\//.test(url) && URL.canParse(url);

/** Fills in environment variables, so that secrets can stay out of the file. */
export function expandVariables(text: string, env: NodeJS.ProcessEnv): string {
  return text.replaceAll(VARIABLE, (_, name: string) => {
    if (!env[name]) throw new UserError("invalid", `The configuration needs the variable ${name}, which is not set`);
    return env[name];
  });
}

/**
 * Checks the settings that use environment variables, so that a server fails at its start and not at its first alert.
 */
export function checkVariables(
  { receivers = [], heartbeat_url, console_url }: AlertSettings,
  env: NodeJS.ProcessEnv,
): void {
  for (const { secret = "", routing_key = "" } of receivers) expandVariables(secret + routing_key, env);
  const faulty = [heartbeat_url, console_url, ...receivers.map(({ url }) => url)].find(
    (url) => url && !isHttp(expandVariables(url, env)),
  );
  if (faulty) throw new UserError("invalid", `${faulty} must give an http or https URL`);
}

function checkUrl(path: string[], url?: string): Violation[] {
  return url === undefined || url.includes("${") || isHttp(url) ? [] : [{ path, rule: "must be an http or https URL" }];
}

export function checkAlerts({ rules = {}, receivers = [], ...urls }: AlertSettings): Violation[] {
  return [
    ...Object.entries(urls).flatMap(([name, url]) => checkUrl(["alerts", name], url)),
    ...Object.entries(rules).flatMap(([name, entry]) =>
      ["change", "after", "min_sample"]
        .filter((setting) => setting in entry && !(setting in RULES[name as RuleName]))
        .map((setting) => ({ path: ["alerts", "rules", name, setting], rule: "means nothing for this rule" })),
    ),
    ...receivers.flatMap((receiver, index) => {
      const at = ["alerts", "receivers", String(index)];
      const missing = NEEDED[receiver.type].filter((setting) => !receiver[setting]);
      return [
        ...missing.map((setting) => ({ path: [...at, setting], rule: `is required for ${receiver.type}` })),
        ...checkUrl([...at, "url"], receiver.url),
      ];
    }),
  ];
}
